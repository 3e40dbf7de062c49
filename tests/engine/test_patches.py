import numpy as np

from napari_intrinsic.engine.features.patches import multiscale


def test_three_scales_add_up_to_the_image_and_reach_four_pixels():
    image = np.zeros((1, 15, 15), np.float32)
    image[0, 7, 7] = 1
    levels = multiscale(image, np.ones((15, 15), bool))
    np.testing.assert_allclose(levels.sum(axis=0), image[0], atol=1e-7)
    assert levels[0, 7, 7] == 1 - (6 / 16) ** 2
    assert np.count_nonzero(levels[2]) == 9 * 9


def test_a_masks_outline_is_no_edge():
    valid = np.indices((12, 12)).sum(axis=0) < 10
    levels = multiscale(np.where(valid, np.float32(-2), 0)[None], valid)
    np.testing.assert_allclose(levels[:2], 0, atol=1e-6)
