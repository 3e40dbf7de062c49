from dataclasses import replace

import dask.array as da
import numpy as np
import pytest
import zarr
from scipy import ndimage
from skimage import data, draw
from skimage.metrics import peak_signal_noise_ratio
from skimage.restoration import denoise_nl_means

import napari_intrinsic as ni
from napari_intrinsic.noise import removal
from napari_intrinsic.stacks.tiling import Tiling
from napari_intrinsic.training.denoisers import grey_denoiser

CLEAN = data.camera()[64:321, 100:401].astype(np.float32)
NOISY = np.random.default_rng(0).normal(CLEAN, 20).astype(np.float32)


def psnr(estimate, clean=CLEAN):
    return peak_signal_noise_ratio(clean, estimate, data_range=255)


@pytest.fixture(scope="module")
def blind():
    return ni.denoise(NOISY)


def test_beats_non_local_means_and_needs_no_sigma(blind):
    known = psnr(ni.denoise(NOISY, sigma=20))
    assert known > psnr(denoise_nl_means(NOISY, 5, 6, h=12, sigma=20)) + 0.7
    assert psnr(blind) > known - 0.15


def test_colours_are_better_denoised_together():
    clean = data.astronaut()[:192, 130:322].astype(np.float32)
    noisy = np.random.default_rng(0).normal(clean, 25).astype(np.float32)
    apart = ni.denoise(noisy.T, sigma=25).T
    assert psnr(ni.denoise(noisy, sigma=25, channel_axis=-1), clean) > psnr(apart, clean) + 1


@pytest.mark.parametrize(
    ("gain", "offset"), [(1e-6, 0), (1e6, 0), (1, -300), (16, 1000), (1e-25, 0)]
)
def test_units_do_not_matter(blind, gain, offset):
    found = ni.denoise(gain * NOISY.astype(float) + offset)
    assert found.dtype == np.float32
    np.testing.assert_allclose((found - offset) / gain, blind, atol=0.1)


def test_strength_sets_how_much_is_removed(blind):
    removed = [np.std(NOISY - ni.denoise(NOISY, strength=s)) for s in (0, 0.5, 1.5)]
    assert 0 == removed[0] < removed[1] < np.std(NOISY - blind) < removed[2]


def test_invalid_pixels_keep_their_values_and_affect_no_others():
    mask = np.ones(NOISY.shape, bool)
    mask[40:90, 60:200] = False
    image = np.where(mask, NOISY, 1e9)
    image[5, 5], image[200, 7] = np.nan, -np.inf
    found, valid = ni.denoise(image, mask=mask), mask & np.isfinite(image)
    np.testing.assert_array_equal(found[~valid], image[~valid])
    np.testing.assert_array_equal(found[valid], ni.denoise(NOISY, mask=valid)[valid])
    assert psnr(found[valid], CLEAN[valid]) > psnr(NOISY) + 7


@pytest.mark.parametrize("sigma", [None, 5])
@pytest.mark.parametrize("shape", [(1, 1), (1, 40), (40, 50)])
def test_a_constant_is_left_alone(shape, sigma):
    np.testing.assert_array_equal(ni.denoise(np.full(shape, 7), sigma=sigma), np.full(shape, 7))


def test_clean_pictures_are_not_harmed():
    drawing = np.full((200, 200), 30.0)
    drawing[draw.disk((80, 90), 50)] = 200
    drawing[draw.line(5, 10, 190, 150)] = 255
    for image in (drawing, data.checkerboard(), data.horse()):
        np.testing.assert_array_equal(ni.denoise(image), image)
    for image in (CLEAN, data.coins(), data.grass()):
        assert np.mean((ni.denoise(image) - image) ** 2) < 255**2 * 1e-4


def test_noise_free_renderings_are_left_alone():
    for pair in ni.rendered_pairs("ellipsoids", 3, size=512):
        np.testing.assert_allclose(ni.denoise(pair.image), pair.image, atol=1e-6)


@pytest.mark.parametrize("colours", [1, 3])
@pytest.mark.parametrize(("height", "left"), [(1.5e3, 1.2), (5e4, 3)])
def test_noise_is_removed_beside_edges_far_taller_than_it(height, left, colours):
    rng = np.random.default_rng(0)
    clean = np.kron(rng.uniform(0, height, (colours, 4, 4)), np.ones((64, 64)))
    found = ni.denoise(rng.normal(clean, 3), sigma=3, channel_axis=0)
    assert np.std(found - clean) < left


@pytest.mark.parametrize("photons", [2, 20])
def test_a_dim_region_keeps_its_mean(photons):
    counts = np.random.default_rng(0).poisson(np.repeat([photons, 150], 128), (256, 256))
    dim = ni.denoise(counts)[:, :120]
    assert dim.mean() == pytest.approx(counts[:, :120].mean(), rel=0.01)
    assert dim.std() < 0.2 * np.sqrt(photons)


def test_small_spots_keep_their_brightness():
    distance = np.hypot(*np.indices((256, 256)) % 32 - 16)
    spots = 10 * np.exp(-0.5 * (distance / 1.5) ** 2)
    found = ni.denoise(np.random.default_rng(0).normal(spots))
    assert found[distance < 5].sum() == pytest.approx(spots[distance < 5].sum(), rel=0.05)


def test_the_shift_that_clipping_causes_is_undone():
    clean = np.broadcast_to(np.repeat([8.0, 128, 247], 64), (192, 192))
    noisy = np.random.default_rng(0).normal(clean, 25).clip(0, 255).round()
    found = ni.denoise(noisy)
    assert noisy[:, :56].mean() > 14
    np.testing.assert_allclose([found[:, :56].mean(), found[:, -56:].mean()], [8, 247], atol=2)


@pytest.mark.parametrize("colour", [False, True])
def test_tiles_leave_no_seams(monkeypatch, colour):
    image = data.astronaut()[:, 100:340] if colour else data.camera()[:, 100:340]
    counts, axis = np.random.default_rng(0).poisson(image / 4), -1 if colour else None
    whole = ni.separate_noise(counts, channel_axis=axis)
    monkeypatch.setattr(
        removal, "TILING", dict.fromkeys([1, 3], Tiling(240**2, *removal.TILING[1][1:]))
    )
    tiled = ni.denoise(counts, channel_axis=axis, workers=1)
    np.testing.assert_allclose(tiled, whole.clean, atol=0.005 * whole.noise_profile.sigma)


def test_a_specimen_is_measured_wherever_it_lies_on_an_empty_slide(small_tiles):
    slide = np.zeros((3000, 3000), np.float32)
    slide[1000:1060, 2000:2060] = np.random.default_rng(0).normal(100, 5, (60, 60))
    whole = ni.estimate_noise(slide)
    assert np.sqrt(whole.curves[0].variance(100)) == pytest.approx(5, rel=0.1)
    small_tiles()
    assert ni.estimate_noise(zarr.array(slide)) == whole


def test_each_plane_of_a_lazy_stack_is_treated_on_its_own(blind):
    result = ni.separate_noise(da.from_array(np.stack([NOISY, 3 * NOISY]), chunks=100))
    clean, profiles = da.compute(result.clean, result.noise_profile)
    np.testing.assert_allclose(clean, [blind, 3 * blind], atol=0.2)
    assert profiles[1].sigma == pytest.approx(3 * profiles[0].sigma, rel=1e-3)


@pytest.mark.parametrize(
    ("options", "error", "cause"),
    [
        ({"sigma": -1}, ValueError, "sigma must be finite and not negative"),
        ({"sigma": "auto"}, TypeError, "sigma must be a number"),
        ({"strength": np.nan}, ValueError, "strength"),
        ({"model": "surface"}, ValueError, "needs a noise model"),
    ],
)
def test_wrong_options_are_named(options, error, cause):
    with pytest.raises(error, match=cause):
        ni.denoise(NOISY, **options)


def test_a_users_own_model_has_the_last_word_on_the_brightness():
    idle = grey_denoiser(np.random.default_rng(0), levels=[0])
    idle = replace(idle, stages=[replace(s, readout=0 * s.readout) for s in idle.stages])
    noisy = np.random.default_rng(0).normal(data.astronaut()[:96, :96], 20)
    found = ni.denoise(noisy, sigma=20, model=idle, channel_axis=-1)
    np.testing.assert_allclose(found.mean(axis=-1), noisy.mean(axis=-1), atol=0.01)
    assert np.std(found - noisy) > 10


def test_clean_colour_photographs_are_left_as_they_are():
    for image in (data.chelsea(), data.coffee()):
        np.testing.assert_array_equal(ni.denoise(image, channel_axis=-1), image)


def test_the_rim_of_a_mask_is_denoised_like_the_rest():
    mask = np.arange(NOISY.shape[1]) % 40 < 30 + 0 * CLEAN
    rim = mask & ~ndimage.binary_erosion(mask, border_value=1)
    masked, whole = (ni.denoise(NOISY, sigma=20, mask=given) - CLEAN for given in (mask, None))
    assert masked[rim].std() < 1.3 * whole[rim].std()
