"""Blind denoising is right for what real detectors deliver."""

import logging

import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from PIL import Image, ImageDraw
from scipy import ndimage
from skimage import data, transform

import napari_intrinsic as ni


@pytest.fixture
def rng():
    return np.random.default_rng(3)


def discs(seed=0, side=256):
    """Soft cells of 1 on a background of 0."""
    centres = np.random.default_rng(seed).random((side, side)) < 6e-4
    return ndimage.gaussian_filter(1.0 * (ndimage.distance_transform_edt(~centres) < 8), 1.3)


def left(noisy, truth, **options):
    """Return the error after denoising over that before."""
    return np.sqrt(
        np.mean((ni.denoise(noisy, **options) - truth) ** 2) / np.mean((noisy - truth) ** 2)
    )


@pytest.mark.parametrize(
    ("peak", "background"), [(0.1, 0.01), (1.5, 0.05), (2, 0), (30, 0.5), (5000, 0)]
)
def test_photon_counts_are_denoised_and_keep_all_their_light(rng, peak, background):
    counts = rng.poisson(truth := peak * discs() + background).astype(np.uint16)
    assert ni.denoise(counts).mean() == pytest.approx(counts.mean(), rel=0.005)
    assert left(counts, truth) < (0.35 if peak < 5 else 0.65)


LOSES_LIGHT = pytest.mark.xfail(strict=True, reason="Narrow spots on a lit background lose 1.4%.")


@pytest.mark.parametrize("background", [0, pytest.param(10, marks=LOSES_LIGHT)])
def test_spots_keep_their_light_within_six_pixels(rng, background):
    # With few spots, the noise that is rightly removed from their sum would itself exceed 1%.
    distance = np.hypot(*np.indices((896, 896)) % 32 - 16)
    counts = rng.poisson(background + (spots := 40 * np.exp(-0.5 * (distance / 1.2) ** 2)))
    assert abs((ni.denoise(counts) - counts)[distance < 9].sum()) < 0.01 * spots.sum()


def test_spots_too_small_for_any_large_patch_are_still_denoised(rng):
    spots = 8 * np.exp(-0.5 * (np.hypot(*np.indices((256, 256)) % 32 - 15.5) / 1.1) ** 2)
    assert left(rng.poisson(spots * (spots > 0.05)), spots) < 0.7


def test_a_photomultipliers_single_pulses_are_light_and_not_hot_pixels(rng):
    rate = 0.8 * discs() + 0.02
    pulses = rng.gamma(2 * rng.poisson(rate) + 1e-9, 60) + rng.normal(0, 4, rate.shape)
    assert ni.denoise(pulses).mean() == pytest.approx(pulses.mean(), rel=0.01)
    assert left(pulses, 120 * rate) < 0.35


def test_speckle_a_ct_slice_and_an_enlarged_image_are_denoised(rng):
    scene = discs() + 0.2
    assert left(scene * rng.gamma(4, 0.25, scene.shape), scene) < 0.4
    small = 30 * scene[:128, :128]
    assert left(ndimage.zoom(1.0 * rng.poisson(small), 2), ndimage.zoom(small, 2)) < 0.65
    sinogram = transform.radon(transform.resize(data.shepp_logan_phantom(), (160, 160)))
    assert left(transform.iradon(rng.normal(sinogram, 0.7)), transform.iradon(sinogram)) < 0.6


@pytest.mark.parametrize("share", [0.001, 0.02])
def test_hot_pixels_go_into_the_noise_layer_and_stars_stay(rng, share):
    stars = np.zeros((256, 256))
    stars[16::32, 16::32] = 4000
    truth = 100 + 80 * discs() + ndimage.gaussian_filter(stars, 0.55)
    hot = (rng.random(truth.shape) < share) & (ndimage.maximum_filter(stars, 7) == 0)
    noisy = rng.poisson(truth) + hot * rng.uniform(300, 3000, truth.shape)
    layers = ni.decompose(noisy, model="illumination")
    error = noisy - layers.noise - truth
    assert np.quantile(np.abs(error[hot]), 0.9) < 15
    assert np.median(np.abs(error)) < 2
    assert_allclose((noisy - layers.noise)[stars > 0], truth[stars > 0], rtol=0.1)


def test_fine_content_is_not_taken_for_noise(rng):
    page = Image.new("L", (256, 256), 220)
    for top in range(0, 256, 10):
        ImageDraw.Draw(page).text((0, top), "".join(map(chr, rng.integers(97, 123, 70))), 30)
    wave = 1 + 0.7 * np.cos(np.tensordot([0.7, 1.5], np.indices((256, 256)), 1))
    page = np.array(page, float)
    assert left(rng.normal(page, 25), page) < 1
    assert left(rng.poisson(fringes := 200 * (discs() + 0.2) * wave), fringes) < 1


@pytest.mark.parametrize("binning", [3, 4, 5])
@pytest.mark.parametrize("texture", [data.gravel, data.grass])
def test_nor_is_a_texture_with_detail_up_to_the_last_pixel(rng, texture, binning):
    scene = transform.downscale_local_mean(texture()[:480, :480], binning)
    assert left(rng.normal(scene, 3), scene) < 1.05


@pytest.mark.parametrize("value", [np.finfo("f4").min, 1e20, 2.0**32 - 1])
@pytest.mark.parametrize("where", [np.s_[40, 50], np.s_[:30, :90]])
def test_no_data_values_stay_and_harm_no_other_pixel(rng, value, where):
    noisy = rng.normal(truth := 100 + 20 * discs(), 2).astype(np.float32)
    noisy[where] = value
    clean = ni.denoise(noisy)
    assert_array_equal(clean[where], noisy[where])
    assert np.std((clean - truth)[noisy != np.float32(value)]) < 1


def test_detail_on_a_huge_offset_is_kept_or_refused(rng):
    noisy = rng.normal(20 * discs(), 2)
    assert_allclose(ni.denoise(noisy + 1e9) - 1e9, ni.denoise(noisy), atol=0.05)
    with pytest.raises(ni.InputError, match="Subtract the offset"):
        ni.denoise(da.from_array(noisy + 1e9)).compute()


@pytest.mark.parametrize("third", [0, 15])
def test_each_dye_of_an_rgb_image_keeps_only_its_own_structure(rng, third):
    truth = np.dstack([20 + 200 * discs(0), np.full((256, 256), 20), third * (1 + discs(1))])
    noisy = rng.poisson(truth)
    assert_array_equal(ni.denoise(noisy, channel_axis=-1), ni.denoise(noisy, axes="YXC"))
    assert left(noisy, truth, channel_axis=-1) < 0.6


def test_a_bayer_mosaic_keeps_its_pattern(rng):
    truth = (20 + 100 * discs()) * np.tile([[0.5, 1], [1, 0.3]], (128, 128))
    assert left(rng.poisson(truth), truth) < 0.6


def test_a_plane_too_small_to_measure_says_so(rng, caplog):
    result = ni.separate_noise(image := rng.normal(50, 5, (12, 12)).astype("f4"))
    assert_array_equal(result.clean, image)
    assert "could not be measured" in result.noise_profile.reason
    assert [record.levelno for record in caplog.records] == [logging.WARNING]
    assert ni.estimate_noise(data.checkerboard()).reason == "No noise was found."


def striped(rng, shape):
    lines, (first, last) = (
        np.arange(shape[0])[:, None],
        np.sort(rng.integers(shape[0], size=(2, shape[1])), 0),
    )
    return rng.normal(0, 16, shape[1]) * (
        (rng.random(shape[1]) < 0.5) | ((lines >= first) & (lines < last))
    )


@pytest.mark.parametrize("stripes", ["columns", "rows", "both"])
def test_whole_and_partial_stripes_go_into_the_noise_layer(rng, stripes):
    truth = 60 + 120 * discs()
    pattern = striped(rng, truth.shape) * (stripes != "rows") + striped(rng, truth.shape).T * (
        stripes != "columns"
    )
    noisy = rng.normal(truth + pattern, 8)
    assert left(noisy, truth, stripes=stripes) < 0.33
    layers = ni.decompose(noisy, model="illumination", stripes=stripes)
    assert_allclose(noisy - layers.noise, ni.denoise(noisy, stripes=stripes), atol=1e-3)
    assert_allclose(layers.shading * layers.albedo + layers.noise, noisy, atol=1e-3)


@pytest.mark.parametrize("offsets", [[40, -40], [15, -5, 10, -20]])
def test_so_do_the_columns_of_amplifiers_that_take_turns(rng, offsets):
    truth = 60 + 120 * discs()
    assert left(rng.normal(truth + np.resize(offsets, 256), 8), truth, stripes="columns") < 0.25


def test_asking_for_stripes_costs_little_where_there_are_none(rng):
    noisy = rng.normal(truth := data.camera()[:256, 128:384].astype(float), 10)
    assert left(noisy, truth, stripes="columns") < 1.035 * left(noisy, truth)
    with pytest.raises(ni.InputError, match="'rows', 'columns' or 'both'"):
        ni.denoise(noisy, stripes="vertical")


def test_a_model_for_even_noise_keeps_dim_light_and_tall_edges(rng):
    pairs = [ni.noisy_pair(100 * discs(seed, 96), 20, seed=seed) for seed in (1, 2)]
    model = ni.train(pairs, task="noise", method=ni.Thesis(n_experts=8, learn=()))
    counts = rng.poisson(2 * discs() + 0.3)
    assert ni.denoise(counts, model=model).mean() == pytest.approx(counts.mean(), rel=0.02)
    steps = np.kron(rng.uniform(0, 1e4, (8, 8)), np.ones((16, 16)))
    assert left(rng.normal(steps), steps, sigma=1, model=model) < 1.5


def test_a_channel_without_noise_stays_as_it_is_under_a_given_sigma(rng):
    image = np.dstack([rng.normal(50, 5, (2, 64, 64)).T, np.full((64, 64), 7.0)])
    assert_array_equal(ni.denoise(image, sigma=5, channel_axis=-1)[..., 2], 7)


def test_many_hot_pixels_do_not_raise_the_estimate(rng):
    noisy = rng.normal(100 + 50 * discs(), 5)
    hot = (rng.random(noisy.shape) < 0.02) * rng.uniform(60, 3000, noisy.shape)
    assert ni.estimate_noise(noisy + hot).sigma == pytest.approx(5, rel=0.08)


def test_zero_counts_are_not_taken_for_clipping(rng):
    rate = np.linspace(2.5, 12, 256) * np.ones((256, 1))
    pulses = rng.gamma(2 * rng.poisson(rate) + 1e-9, 30).round()
    assert ni.estimate_noise(pulses).limits == (None, None)


def test_a_dye_with_far_less_noise_is_measured_by_itself(rng):
    noisy = rng.normal(100 * discs()[..., None], [20, 20, 1])
    assert np.std(ni.denoise(noisy, channel_axis=-1)[..., 2] - 100 * discs()) < 1


def test_colours_go_together_if_they_share_their_finest_detail_or_show_only_noise(rng):
    dyes = 100 * np.dstack([discs(seed) for seed in range(3)])
    assert ni.estimate_noise(dyes + rng.normal(0, 5, (256, 256, 1)), channel_axis=-1).joint
    for noise in rng.normal(100, 5, (4, 256, 256, 3)):
        assert ni.estimate_noise(noise, channel_axis=-1).joint


def test_scattered_bad_pixels_do_not_hinder_the_estimate(rng):
    noisy = rng.normal(100 * discs(), 5)
    noisy[2::6, 2::6] = np.nan
    assert ni.estimate_noise(noisy).sigma == pytest.approx(5, rel=0.1)
