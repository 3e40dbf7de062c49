import numpy as np
import pytest

from napari_intrinsic.training.closed_loop import Example, estimate, fit
from napari_intrinsic.training.losses import SurfaceExample, surface_loss
from napari_intrinsic.training.surface_cascade import surface_model


@pytest.mark.parametrize("shape", [(33, 41), (12, 30), (7, 7)])
def test_the_gradient_agrees_with_finite_differences(shape):
    rng = np.random.default_rng(0)
    guess, truth, albedo, direction = rng.normal(0, 0.3, (4, *shape))
    valid, scored = rng.random((2, *shape)) > 0.1
    example = SurfaceExample(
        rng.normal(0, 0.3, (3, *shape)), truth, valid, albedo=albedo, scored=scored, gamma=2.2
    )
    up, down = (surface_loss(guess + step * direction, example)[0] for step in (1e-6, -1e-6))
    gradient = surface_loss(guess, example)[1]
    assert np.vdot(gradient, direction) == pytest.approx((up - down) / 2e-6, rel=1e-4)
    assert not gradient[~(valid & scored)].any()


def test_the_truth_is_best_at_any_scale():
    rng = np.random.default_rng(0)
    shading, albedo = rng.normal(0, 0.3, (2, 30, 30))
    example = Example((shading + albedo)[None], shading, np.ones((30, 30), bool))
    best, gradient = surface_loss(shading + 5, example)
    np.testing.assert_allclose(gradient, 0, atol=1e-10)
    assert surface_loss(shading + 0.1 * albedo, example)[0] > 2 * best


def test_a_fresh_cascade_learns_to_tell_stripes_from_a_slope():
    def draw(rng):
        y, x = np.indices((24, 24), np.float32)
        shading = x * np.float32(rng.normal(0, 0.03)) + y * np.float32(rng.normal(0, 0.03))
        albedo = np.float32(-0.7) * ((x + rng.integers(8)) // 4 % 2)
        return Example((shading + albedo)[None], shading, np.ones((24, 24), bool))

    fresh = surface_model(np.random.default_rng(0), levels=(0, 1))
    *_, last = fit(fresh, draw, steps=60, batch=2, rate=0.1, loss=surface_loss)
    unseen = draw(np.random.default_rng(99))
    before, after = (np.std(estimate(one, unseen) - unseen.truth) for one in (fresh, last.model))
    assert after < before / 4
