import numpy as np
import pytest
from numpy.testing import assert_array_equal
from scipy import special
from skimage import data, transform

from napari_intrinsic.noise.curve import NoiseCurve
from napari_intrinsic.noise.hot_pixels import without_hot_pixels


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def changed(scene, rng):
    """Return where the search changes a scene with unit noise."""
    noisy = rng.normal(scene).astype(np.float32)
    return without_hot_pixels(noisy, NoiseCurve()) != noisy


def test_lone_ones_pairs_and_those_hidden_by_others_are_found(rng):
    hot = np.zeros((40, 40))
    hot[0, 0] = hot[20, 39] = hot[10, 10] = 20
    hot[30, 10:12] = 900, 40
    hot[20, 20], hot[19, 19], hot[21, 21] = 30, 300, 900
    assert_array_equal(changed(hot, rng), hot > 0)


@pytest.mark.parametrize(("width", "light"), [(0.33, 3000), (0.5, 60)])
def test_stars_that_spill_into_their_neighbours_stay(rng, width, light):
    rows, columns = (
        np.diff(special.ndtr((np.arange(9) - rng.uniform(4, 5, (16, 16, 1))) / width))
        for _ in range(2)
    )
    stars = light * np.einsum("ijy,ijx->iyjx", rows, columns).reshape(128, 128)
    assert changed(stars, rng).sum() <= 0.03 * 16**2


def test_a_textures_own_specks_stay(rng):
    assert not changed(transform.downscale_local_mean(data.gravel(), 5), rng)[2:-2, 2:-2].any()


def test_single_photons_stay(rng):
    counts = (rng.random((64, 64)) < 0.01) * rng.gamma(2, 0.5, (64, 64)).astype(np.float32)
    assert_array_equal(without_hot_pixels(counts, NoiseCurve((0,), (0.01,), gain=1)), counts)


def test_most_stars_of_an_undersampled_sky_stay(rng):
    sky = transform.downscale_local_mean(data.hubble_deep_field().mean(axis=-1), 2) / 2
    assert changed(sky, rng).mean() < 0.0018
