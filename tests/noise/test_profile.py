import json

import numpy as np
import pytest
from scipy import ndimage
from skimage import data
from uneven_light import cells, light

import napari_intrinsic as ni
from napari_intrinsic.noise.clipping import find_limits
from napari_intrinsic.noise.curve import NoiseCurve
from napari_intrinsic.noise.estimate import OUTPUTS, Law, sample_evidence
from napari_intrinsic.noise.sample import Sample

CAMERA = data.camera().astype(np.float32)
OWN_GRAIN = 1.26  # By restoration.estimate_sigma.


@pytest.mark.parametrize("sigma", [8, 25, 50])
def test_white_noise_is_found_even_and_white(sigma):
    profile = ni.estimate_noise(np.random.default_rng(0).normal(CAMERA, sigma))
    assert profile.sigma == pytest.approx(np.hypot(sigma, OWN_GRAIN), rel=0.06)
    assert profile.curves[0].even
    assert not profile.correlated


def test_the_line_of_poisson_gaussian_noise_is_found_despite_an_offset():
    rng, photons = np.random.default_rng(0), ndimage.gaussian_filter(CAMERA, 1) / 3
    (curve,) = ni.estimate_noise(rng.normal(100 + 4 * rng.poisson(photons), 3)).curves
    levels = np.array([140, 250, 380])
    np.testing.assert_allclose(curve.variance(levels), 4 * (levels - 100) + 9, rtol=0.15)


@pytest.mark.parametrize("blur", [(0.7, 0.7), (0, 0.8)])
def test_correlated_noise_is_measured_in_full(blur):
    noise = ndimage.gaussian_filter(np.random.default_rng(0).normal(size=CAMERA.shape), blur)
    profile = ni.estimate_noise(CAMERA + 15 * noise / noise.std())
    assert profile.sigma == pytest.approx(15, rel=0.15)
    assert profile.correlated


def test_clipping_is_found_and_does_not_shrink_the_estimate():
    profile = ni.estimate_noise(np.random.default_rng(0).normal(CAMERA, 35).clip(0, 255).round())
    assert profile.limits == (0, 255)
    assert profile.sigma == pytest.approx(35, rel=0.06)


def test_like_frames_agree():
    frames = np.random.default_rng(0).poisson(CAMERA[100:356, 100:356] / 8 + 1, (8, 256, 256))
    sigmas = [profile.sigma for profile in ni.estimate_noise(frames)]
    assert max(sigmas) < 1.05 * min(sigmas)


def test_stripes_and_blank_margins_are_not_mistaken_for_noise_or_its_absence():
    stripes = (
        100 + 60 * (np.arange(128) // 8 % 2) + np.random.default_rng(0).normal(0, 4, (128, 128))
    )
    assert ni.estimate_noise(np.pad(stripes, 100)).sigma == pytest.approx(4, rel=0.25)


def test_small_sharp_cells_on_uneven_light_are_not_mistaken_for_noise():
    assert ni.estimate_noise(np.rint(cells() * light())).sigma == pytest.approx(4, rel=0.25)


def test_each_colour_has_its_own_level():
    noise = np.random.default_rng(0).normal(0, [20, 3, 0], (256, 256, 3))
    profile = ni.estimate_noise(50 + noise, channel_axis=-1)
    found = [np.sqrt(curve.variance(50)) for curve in profile.curves[:2]]
    np.testing.assert_allclose(found, [20, 3], rtol=0.06)
    assert not any(profile.bands[2])


@pytest.mark.parametrize(
    "curve",
    [NoiseCurve((5,), (9,)), NoiseCurve((4, 900), (4, 900)), NoiseCurve((0, 80, 250), (20, 90, 9))],
)
def test_stabilising_evens_out_the_noise_and_can_be_undone(curve):
    rng = np.random.default_rng(0)
    for level in (20, 120, 200):
        values = rng.normal(level, np.sqrt(curve.variance(level)), 20_000).astype(np.float32)
        assert curve.stabilise(values).std() == pytest.approx(1, abs=0.05)
    values = np.linspace(-2e4, 2e4, 9999, dtype=np.float32)
    np.testing.assert_allclose(curve.restore(curve.stabilise(values)), values, 1e-6, 1e-3)


@pytest.fixture
def counts():
    return 100 + np.random.default_rng(0).poisson(CAMERA[100:356, 100:356] / 8, (2, 256, 256))


def test_a_saved_profile_serves_other_images_too_small_to_measure(counts, tmp_path):
    (profile := ni.estimate_noise(counts[0])).save(path := tmp_path / "camera.json")
    assert ni.NoiseProfile.load(path) == profile
    np.testing.assert_array_equal(ni.denoise(counts[0], sigma=path), ni.denoise(counts[0]))
    strip = counts[1, 30:40, :60]
    assert (
        np.std(ni.denoise(strip, sigma=profile) - CAMERA[130:140, 100:160] / 8)
        < 0.6 * profile.sigma
    )
    with pytest.raises(ni.InputError, match="a grey image, but this is a colour"):
        ni.denoise(data.coffee(), channel_axis=-1, sigma=profile)


def test_a_profile_holds_whatever_the_dark_level(counts):
    layers = ni.decompose(
        counts[1], model="illumination", dark=99.5, noise=ni.estimate_noise(counts[0])
    )
    expected = ni.denoise(counts[1], sigma=ni.estimate_noise(counts[0]))
    assert np.abs(counts[1] - layers.noise - expected).mean() < 0.01


@pytest.mark.parametrize(
    "change",
    [
        {"version": 2},
        {"bands": [[1]]},
        {"sigma": -1},
        {"curves": 3},
        {"joint": True},
        {"limits": []},
    ],
)
def test_a_damaged_profile_is_refused(counts, tmp_path, change):
    ni.estimate_noise(counts[0]).save(path := tmp_path / "a.json")
    path.write_text(json.dumps(json.loads(path.read_text()) | change))
    with pytest.raises(ni.InputError, match="Cannot read a noise profile"):
        ni.NoiseProfile.load(path)


def test_wild_outputs_of_the_estimator_give_a_bounded_law():
    noisy = np.random.default_rng(0).normal(size=(1, 64, 64)).astype(np.float32)
    [evidence], _ = sample_evidence(Sample.of(noisy, np.ones((64, 64), bool)))
    law = Law.of(evidence, np.full((OUTPUTS, 8), 400, np.float32))
    assert law.variances.max() < 1e5
    assert np.isfinite([*law.skewness, *law.bands]).all()


def test_a_lowest_value_is_a_limit_only_if_pixels_pile_up_on_it():
    counts = np.random.default_rng(0).poisson(2, 10_000)
    assert find_limits(counts) == (None, None)
    assert (
        find_limits(np.maximum(np.random.default_rng(0).normal(5, 20, 10_000).round(), 0))[0] == 0
    )
