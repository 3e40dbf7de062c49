import numpy as np
from numpy.testing import assert_allclose

from napari_intrinsic.engine.features import blocks


def test_levels_are_the_quantiles_of_each_blocks_valid_pixels():
    rng = np.random.default_rng(0)
    image, valid = rng.normal(size=(32, 48)).astype(np.float32), rng.random((32, 48)) < 0.8
    pixels = np.where(valid, image, np.nan).reshape(4, 8, 6, 8)
    expected = np.nanquantile(pixels, [0.04, 0.5, 0.96], axis=(1, 3), method="midpoint")
    features = blocks.statistics(image[None], valid)
    assert len(features) == blocks.COUNT
    assert_allclose(features[list(blocks.LEVELS[:3])], expected - expected[1].mean(), atol=1e-5)


def test_a_ramp_gives_the_same_slope_within_blocks_as_between_them():
    ramp = np.indices((32, 32), np.float32)[1:] * 0.01
    steps = blocks.statistics(ramp, np.ones((32, 32), bool))[list(blocks.DIFFERENCES), 1, 1]
    assert_allclose(steps, [np.arcsinh(blocks.DIFFERENCE_SCALE * 0.08), 0] * 4, atol=1e-5)


def test_holes_of_any_size_leave_finite_features():
    valid = np.zeros((64, 64), bool)
    for _ in range(2):
        assert np.isfinite(blocks.statistics(np.zeros((1, 64, 64), np.float32), valid)).all()
        valid[0, 0] = True
