"""Denoising with the neighbouring planes."""

import dask.array as da
import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage
from skimage import data

import napari_intrinsic as ni
from napari_intrinsic.noise import removal

CAMERA = data.camera().astype(np.float32)


def movie(count=12, speed=(0, 0), side=96, picture=CAMERA):
    corners = ((100 + int(speed[0] * t), 160 + int(speed[1] * t)) for t in range(count))
    return np.array([picture[y : y + side, x : x + side] for y, x in corners], np.float32)


def noisy(truth, sigma=20, seed=0):
    return np.float32(truth + sigma * np.random.default_rng(seed).standard_normal(truth.shape))


def error(estimate, truth):
    return np.mean(np.square(estimate - truth), dtype=float)


def gain(stack, truth, **options):
    """In decibels, over the planes alone."""
    alone = ni.denoise(stack, **options | {"along": None})
    return 10 * np.log10(error(alone, truth) / error(ni.denoise(stack, **options), truth))


def sigmas(stack, **options):
    return np.vectorize(lambda profile: profile.sigma)(ni.estimate_noise(stack, **options))


def spots(width):
    line = np.exp(-0.5 * np.square((np.arange(128) % 32 - 16) / width))
    return np.outer(line, line)


def light(planes, shapes):
    inside, outside = shapes > 0.02, shapes < 1e-4
    return (planes[:, inside].mean(axis=1) - planes[:, outside].mean(axis=1)) / shapes[
        inside
    ].mean()


@pytest.mark.parametrize(("speed", "least"), [((0, 0), 4.5), ((0.5, 1), 3.5), ((2, -5), 1.8)])
def test_neighbours_help_whether_the_scene_rests_or_drifts(speed, least):
    truth = movie(speed=speed)
    assert gain(noisy(truth), truth) > least


@pytest.mark.parametrize("count", [2, 3])
def test_two_or_three_planes_help_each_other(count):
    truth = movie(count)
    assert gain(noisy(truth), truth, axes="ZYX") > 0.5 * count


def test_the_two_ends_gain_too():
    truth = movie(14)
    errors = np.square(ni.denoise(noisy(truth)) - truth).mean(axis=(1, 2))
    assert errors.max() < 1.2 * errors.min()


def test_colour_gains_in_brightness_and_in_chroma():
    truth = movie(speed=(0.5, 1), picture=data.astronaut())
    stack = noisy(truth)
    errors = [ni.denoise(stack, along=along, channel_axis=-1) - truth for along in (None, 0)]
    for weights in ([1, 1, 1], [1, 0, -1]):
        alone, together = (np.square(one @ weights).mean() for one in errors)
        assert together < 0.8 * alone


def test_time_and_depth_both_help():
    truth = movie(9, side=64).reshape(3, 3, 64, 64)
    stack = noisy(truth)
    both, *single = (gain(stack, truth, axes="TZYX", along=a) for a in ("auto", "T", "Z"))
    assert both > max(single) + 0.5


@pytest.mark.parametrize(
    ("shape", "axes", "used"),
    [
        ((9,), None, True),
        ((8,), None, False),
        ((3,), "TYX", True),
        ((9,), "CYX", False),
        ((9,), "PYX", False),
    ],
)
def test_the_axes_decide_what_is_a_neighbour(shape, axes, used):
    stack = noisy(movie(*shape, side=32))
    assert np.array_equal(ni.denoise(stack, axes=axes)[1], ni.denoise(stack[1])) != used


def test_channels_have_no_effect_on_each_other():
    stack = np.stack([noisy(movie(9, side=48), sigma) for sigma in (5, 30)], axis=1)
    assert_array_equal(ni.denoise(stack, axes="TCYX")[:, 1], ni.denoise(stack[:, 1]))


@pytest.mark.parametrize("along", [1, "Z", "sideways", 0.5])
def test_an_axis_that_is_not_there_is_named(along):
    with pytest.raises((ValueError, TypeError), match="along"):
        ni.denoise(np.zeros((9, 16, 16)), along=along)


@pytest.mark.parametrize("sigma", [5, 25, np.linspace(0, 40, 10)[:, None, None]])
def test_unrelated_pictures_lose_little(sigma):
    names = ("camera", "coins", "moon", "text", "clock")
    truth = np.array([getattr(data, n)()[40:168, x : x + 128] for n in names for x in (60, 220)])
    assert gain(noisy(truth, sigma), truth) > -0.15


def test_copies_of_one_plane_are_each_denoised():
    plane = noisy(movie(1)[0])
    assert error(ni.denoise([plane] * 10)[4], movie(1)[0]) < 1.1 * error(
        ni.denoise(plane), movie(1)[0]
    )


def test_noise_that_was_interpolated_between_planes_is_not_taken_for_detail():
    truth = movie(16)
    stack = truth + ndimage.gaussian_filter1d(noisy(0 * truth, 30), 0.9, axis=0, mode="wrap")
    assert_allclose(sigmas(stack), np.std(stack - truth), rtol=0.1)
    assert gain(stack, truth) > 2


def test_a_spot_that_lasts_one_plane_stays_in_it():
    truth = 6 * spots(1.5) * (np.arange(13) == 6)[:, None, None]
    kept = light(ni.denoise(noisy(truth, 1)), spots(1.5)) / 6
    assert kept[6] > 0.85
    assert np.abs(kept[[5, 7]]).max() < 0.07


def test_dim_spots_that_stay_keep_their_light():
    assert light(ni.denoise(noisy(np.array([1.5 * spots(1.5)] * 21), 1)), spots(1.5)).mean() > 1.2


def test_a_calcium_transient_keeps_its_peak_and_onset():
    times, cells = np.arange(24), spots(5) > np.exp(-0.5)
    trace = np.exp((10 - times) / 6) * (times >= 10)
    counts = np.random.default_rng(0).poisson(3 + cells * (3 + 6 * trace[:, None, None]))
    found = ni.denoise(counts)[:, cells].mean(axis=1)
    rise = (found - found[:8].mean()) / 6
    assert rise.max() == pytest.approx(1, abs=0.1)
    assert rise.argmax() == np.argmax(rise > 0.2) == 10


@pytest.mark.parametrize("photons", [0.2, 3])
def test_dim_frames_keep_their_light_and_hardly_flicker(photons):
    counts = np.random.default_rng(0).poisson(movie() * photons / 255)
    clean = ni.denoise(counts)
    assert_allclose(clean.mean(axis=(1, 2)), counts.mean(axis=(1, 2)), rtol=0.01)
    assert (
        np.diff(clean, axis=0).std() < 0.5 * np.diff(ni.denoise(counts, along=None), axis=0).std()
    )


def test_bleaching_and_flicker_stay_in_the_result():
    levels = 0.9 ** np.arange(12) * np.resize([1, 0.8], 12)
    truth = movie() * levels[:, None, None]
    stack = noisy(truth, 8)
    assert_allclose(ni.denoise(stack).mean(axis=(1, 2)), truth.mean(axis=(1, 2)), rtol=0.01)
    assert gain(stack, truth) > 1.5


def test_blank_masked_and_no_data_planes_stay_and_do_no_harm():
    truth = movie()
    stack, rest = noisy(truth), [0, 1, 3, 4, 6, 7, 9, 10, 11]
    stack[2], stack[5], stack[8] = 0, np.nan, -3.4e38
    clean = ni.denoise(stack)
    assert_array_equal(clean[[2, 5, 8]], stack[[2, 5, 8]])
    assert error(clean[rest], truth[rest]) < 1.15 * error(ni.denoise(stack[rest]), truth[rest])


def test_masked_pixels_have_no_effect_on_any_plane():
    stack, mask = noisy(movie(9, side=64)), np.ones((9, 64, 64), bool)
    mask[:, :20, :10] = mask[4, 30:50] = False
    first, second = (ni.denoise(np.where(mask, stack, value), mask=mask) for value in (0, 999))
    assert_array_equal(first[mask], second[mask])
    assert (second[~mask] == 999).all()


def test_one_law_serves_the_planes_and_texture_does_not_fool_it():
    gravel = data.gravel().reshape(256, 2, 256, 2).mean(axis=(1, 3))
    truth = movie(picture=gravel)
    assert_allclose(sigmas(stack := noisy(truth, 4)), 4, rtol=0.06)
    assert len(set(ni.estimate_noise(stack))) == 1
    assert error(ni.denoise(stack), truth) < 0.25 * 4**2


def test_the_level_of_the_noise_may_drift():
    levels = np.linspace(8, 30, 16)
    stack = noisy(movie(16, (0.5, 0.5)), levels[:, None, None])
    assert_allclose(sigmas(stack), levels, rtol=0.2)
    assert_array_equal(ni.estimate_noise(stack), ni.separate_noise(stack).noise_profile)


def test_a_clean_movie_is_left_alone():
    truth = ndimage.gaussian_filter(movie(speed=(1, 2)), 1, axes=(1, 2))
    assert_array_equal(ni.denoise(truth), truth)


def test_warm_pixels_that_no_plane_shows_are_removed():
    truth, warm = 100 + 0 * movie(24), np.random.default_rng(1).random((96, 96)) < 0.003
    assert abs(np.mean(ni.denoise(noisy(truth + 40 * warm, 10))[:, warm]) - 100) < 4


def test_a_fixed_pattern_is_removed():
    truth = movie(24, (0.1, 0.1), picture=ndimage.gaussian_filter(CAMERA, 1.5))
    pattern = noisy(0 * truth[0], 8, seed=1)
    left = ni.denoise(noisy(truth, 10) + pattern) - truth
    assert np.mean(left * pattern) < 0.15 * pattern.var()


def test_decompose_finds_the_same_noise():
    stack = noisy(movie(9, side=48) + 200)
    layers = ni.decompose(stack, model="illumination")
    assert_allclose(layers.noise, stack - ni.denoise(stack), atol=1e-3)
    assert_allclose(layers.shading * layers.albedo + layers.noise, stack, rtol=1e-5)
    alone = ni.decompose(stack, along=None).noise
    assert_allclose(alone, stack - ni.denoise(stack, along=None), atol=1e-3)


def test_chunks_and_threads_change_nothing():
    stack = noisy(movie(28, (0.5, 0.5), 48)) + noisy(np.zeros((48, 48)), 15, seed=1)
    expected = ni.denoise(stack, workers=1)
    assert_array_equal(ni.denoise(stack, workers=3), expected)
    for chunks in [(1, 48, 48), (5, 20, 31)]:
        assert_array_equal(ni.denoise(da.from_array(stack, chunks)).compute(), expected)


def test_each_plane_is_denoised_alone_once(monkeypatch):
    calls, alone = [], removal._alone
    monkeypatch.setattr(removal, "_alone", lambda *given: calls.append(1) or alone(*given))
    ni.denoise(da.from_array(noisy(movie(30, side=32)), (1, 32, 32))).compute()
    assert len(calls) == 30


def test_a_lazy_plane_reads_a_bounded_set_of_others():
    reads = set()

    def read(block, block_id):
        reads.add(block_id[0])
        return noisy(block, seed=block_id[0])

    stack = da.zeros((600, 32, 32), chunks=(1, 32, 32)).map_blocks(read, meta=np.empty((0, 0, 0)))
    clean = ni.denoise(stack)
    assert not reads
    assert clean[300].compute().std() < 5
    assert reads >= set(range(288, 313))
    assert len(reads) <= 49


def test_tiles_leave_no_seams(small_tiles):
    truth = movie(3, (1, 1), 260)
    stack = noisy(truth)
    whole = ni.denoise(stack, along=0)
    small_tiles()
    tiled = ni.denoise(stack, along=0)
    assert error(tiled, whole) < 0.02 * error(whole, truth)
    assert_array_equal(ni.denoise(da.from_array(stack, (1, 100, 100)), along=0).compute(), tiled)


@pytest.mark.parametrize("shape", [(9, 1, 1), (9, 5, 40), (9, 17, 16), (2, 9, 33, 21)])
def test_any_shape_is_taken(shape):
    stack = noisy(np.zeros(shape))
    assert np.isfinite(ni.denoise(stack, channel_axis=None)).all()
    assert ni.denoise(stack, sigma=20, channel_axis=None).std() <= stack.std()
