import numpy as np
import pytest
from scipy import ndimage

from napari_intrinsic.engine.constraints import NAMES, constraint_filters

IMAGE, OTHER = np.random.default_rng(0).random((2, 9, 12))


@pytest.mark.parametrize("constraint", constraint_filters(NAMES, OTHER), ids=NAMES)
def test_spread_is_the_transpose_of_respond(constraint):
    spread = np.zeros_like(IMAGE)
    constraint.spread(OTHER, spread)
    assert np.sum(spread * IMAGE) == pytest.approx(np.sum(OTHER * constraint.respond(IMAGE)))


def test_filters_match_their_references():
    dx, gaussian, steered = constraint_filters(["dx", "gaussian", "steered"], IMAGE)
    np.testing.assert_allclose(dx.respond(IMAGE)[:, :-1], np.diff(IMAGE))
    blurred = ndimage.gaussian_filter(IMAGE, 1, radius=1)
    np.testing.assert_allclose(gaussian.respond(IMAGE)[1:-1, 1:-1], blurred[1:-1, 1:-1])
    np.testing.assert_allclose(steered.respond(IMAGE), 0, atol=1e-12)
    assert np.abs(steered.respond(OTHER)).mean() > 0.1


@pytest.mark.parametrize("name", ["laplacian", "steered", [1, -1], [[0, 0]]])
def test_an_unusable_filter_is_refused(name):
    with pytest.raises(ValueError, match=r"Choose from|guide|2-D array"):
        constraint_filters([name])
