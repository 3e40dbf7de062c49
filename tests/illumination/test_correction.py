import tracemalloc

import numpy as np
import pytest
import zarr
from numpy.testing import assert_allclose, assert_array_equal
from uneven_light import SHAPE, cells, error, frames, light

import napari_intrinsic as ni


@pytest.fixture(scope="module")
def image():
    return np.rint(cells() * light())


@pytest.fixture(scope="module")
def field(image):
    return ni.estimate_illumination(image)


def test_the_field_has_mean_one_and_is_all_that_is_divided_out(image, field):
    assert (field.dtype, field.shape) == (np.float32, SHAPE)
    assert field.mean() == pytest.approx(1, abs=1e-5)
    assert error(field, light()) < 0.02
    assert_allclose(ni.correct_illumination(image + 100, dark=100), image / field, rtol=1e-5)


@pytest.mark.parametrize(
    "convert",
    [
        lambda image: image.astype(">u2"),
        lambda image: image.astype(np.int16, order="F"),
        lambda image: image.astype(np.float16),
        lambda image: image * 1e-6,
        lambda image: image * 1e30,
        lambda image: np.broadcast_to(image, image.shape),
    ],
)
def test_dtype_gain_and_memory_order_change_nothing(image, field, convert):
    assert_allclose(ni.estimate_illumination(convert(image)), field, rtol=1e-4)


def test_turning_the_image_turns_the_field():
    image = cells(shape=(128, 256)) * light((128, 256))
    turned = ni.estimate_illumination(image.T[::-1])
    assert_allclose(turned, ni.estimate_illumination(image).T[::-1], rtol=1e-3)


def test_the_thread_count_changes_nothing(image, field):
    assert_array_equal(ni.estimate_illumination(image, workers=1), field)


@pytest.mark.parametrize("value", [0, -5, np.nan, np.inf])
def test_a_bad_pixel_does_not_spread(image, field, value):
    spoilt = image.copy()
    spoilt[70, 90] = value
    assert_allclose(ni.estimate_illumination(spoilt), field, rtol=2e-3)
    assert np.isfinite(ni.correct_illumination(spoilt)).sum() == np.isfinite(spoilt).sum()


def test_noise_about_zero_counts_as_black_but_a_negative_patch_spoils_nothing_else(image):
    mask = np.indices(SHAPE)[1] > 60
    noise = np.random.default_rng(0).normal(0, 3, SHAPE)
    expected = ni.estimate_illumination(image, mask=mask)
    for outside in (noise, -9999):
        assert error(ni.estimate_illumination(np.where(mask, image, outside)), expected) < 1e-4


def test_a_saturated_patch_counts_as_masked(image, field):
    clipped = image.copy()
    clipped[40:70, 50:90] = 4095
    found = ni.estimate_illumination(clipped)
    assert error(found, ni.estimate_illumination(image, mask=clipped < 4095)) < 1e-5
    assert error(found, field) < 0.01


@pytest.mark.parametrize(
    "blank", [np.zeros((9, 9)), np.full((40, 50), 7), [[3]], [[1, 5, 2]], np.full((8, 8), np.nan)]
)
def test_an_image_that_shows_no_field_gets_an_even_one(blank):
    assert_array_equal(ni.estimate_illumination(blank), np.ones(np.shape(blank)))


def test_masked_pixels_have_no_say_and_islands_share_one_field(image):
    mask = np.ones(SHAPE, bool)
    mask[:, 80:110] = False
    found = ni.estimate_illumination(image, mask=mask)
    assert_array_equal(ni.estimate_illumination(np.where(mask, image, 9e4), mask=mask), found)
    assert found[mask].mean() == pytest.approx(1, abs=1e-5)
    assert error(found, light()) < 0.03


def test_colour_shares_one_field_and_loses_its_alpha(image, field):
    rgba = image[..., None] * [1, 0.8, 0.5, 1]
    corrected = ni.correct_illumination(rgba, channel_axis=-1)
    assert_allclose(corrected, rgba[..., :3] / field[..., None], rtol=1e-4)
    first = ni.correct_illumination(np.moveaxis(rgba, -1, 0), channel_axis=0)
    assert_allclose(first, np.moveaxis(corrected, -1, 0), rtol=1e-5)


def test_a_stack_shares_one_field_so_bleaching_survives():
    stack = frames(5) * 0.8 ** np.arange(5)[:, None, None]
    gains = ni.correct_illumination(stack, axes="TYX") / stack
    assert_allclose(gains, np.broadcast_to(gains[0], gains.shape), rtol=1e-5)
    assert error(1 / gains[0], light()) < 0.015


def test_axes_that_are_not_pooled_keep_their_own_fields():
    lights = [light(), light(centre=(-0.4, 0.4))]
    stack = np.stack([frames(3, each) for each in lights], axis=1)
    found = ni.estimate_illumination(stack, axes="TCYX")
    assert found.shape == (2, *SHAPE)
    assert max(map(error, found, lights)) < 0.02
    assert_array_equal(ni.estimate_illumination(stack.swapaxes(0, 1), pool_axes=-3), found)
    swapped = ni.correct_illumination(stack.swapaxes(0, 1), field=found, pool_axes=1)
    assert_allclose(swapped.swapaxes(0, 1), stack / found, rtol=1e-5)
    assert ni.estimate_illumination(stack, pool_axes=(0, 1)).shape == SHAPE
    each = ni.estimate_illumination(stack[0], pool_axes=())
    assert_array_equal(each[1], ni.estimate_illumination(stack[0, 1]))


def test_blank_frames_do_not_dilute_the_field():
    stack = np.concatenate([frames(2), np.zeros((1, *SHAPE)), np.full((1, *SHAPE), 9)])
    assert_allclose(
        *(ni.estimate_illumination(one, pool_axes=0) for one in (stack, frames(2))), rtol=1e-5
    )


def test_a_measured_flat_field_loses_the_dark_frame_and_keeps_the_units():
    dark = np.random.default_rng(0).uniform(90, 110, SHAPE)
    flat = dark + 3000 * light()
    corrected = ni.correct_illumination(dark + frames(2), field=flat, dark=dark)
    assert_allclose(corrected, frames(2, 1), rtol=1e-4)


def test_a_colour_flat_field_corrects_each_colour():
    lights = np.stack([light(strength=strength) for strength in (0.1, 0.3, 0.5)], axis=-1)
    photograph = cells()[..., None] * lights
    corrected = ni.correct_illumination(photograph, field=200 * lights, channel_axis=-1)
    assert_allclose(corrected, cells()[..., None].repeat(3, axis=-1), rtol=1e-4)


def test_a_dead_pixel_in_the_flat_field_leaves_that_pixel_as_it_is(image):
    flat = 3000 * light()
    flat[3, 4], flat[5, 6] = 0, np.nan
    corrected = ni.correct_illumination(image, field=flat)
    assert_array_equal(corrected[[3, 5], [4, 6]], image[[3, 5], [4, 6]])
    assert_allclose(corrected[10:], (image / light())[10:], rtol=1e-3)


def test_a_saved_field_gives_the_same_result_later(image, field, tmp_path):
    ni.write_image(tmp_path / "field.tif", field)
    saved = ni.read_image(tmp_path / "field.tif").data
    later = ni.correct_illumination(image + 50, field=saved, dark=50)
    assert_array_equal(later, ni.correct_illumination(image))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"field": np.ones((150, 191))}, r"\(150, 191\).*\(2, 150, 190\)"),
        ({"field": np.zeros(SHAPE)}, "nowhere above"),
        ({"field": np.full(SHAPE, 90), "dark": 100}, "nowhere above"),
        ({"field": "flat.tif"}, "read_image"),
        ({"pool_axes": 1}, "before the plane"),
        ({"pool_axes": "T"}, "before the plane"),
        ({"model": "surface"}, "illumination model"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises((ValueError, TypeError), match=message):
        ni.correct_illumination(np.ones((2, *SHAPE)), **options)


def test_a_result_too_big_for_memory_is_refused_at_once():
    with pytest.raises(ValueError, match="dask"):
        ni.correct_illumination(np.broadcast_to(1, (10**6, 10**6)))


def test_large_planes_on_disk_are_sampled_like_those_in_memory():
    image = np.tile(cells(), (1, 12)) * light((150, 2280))
    dark = np.linspace(0, 30, 2280) * np.ones((150, 1))
    found = ni.estimate_illumination(zarr.array(image + dark), dark=dark, mask=image > 0)
    assert_allclose(found, ni.estimate_illumination(image), rtol=1e-3)
    assert found.mean() == pytest.approx(1, abs=1e-4)


def test_memory_does_not_grow_with_the_length_of_a_stack(image):
    peaks = []  # On several threads, a peak would depend on how their work happens to overlap.
    for count in (13, 60):
        tracemalloc.start()
        ni.estimate_illumination(np.broadcast_to(image, (count, *SHAPE)), workers=1)
        peaks.append(tracemalloc.get_traced_memory()[1])
        tracemalloc.stop()
    assert peaks[1] < 1.2 * peaks[0]


def test_progress_rises_to_one():
    shares = []
    ni.correct_illumination(frames(2), progress=shares.append)
    assert np.diff(shares).min() > -1e-9
    assert (shares[0], shares[-1]) == (0, 1)


def test_decompose_gives_the_same_field_and_three_layers_that_add_up(image, field):
    layers = ni.decompose(image, model="illumination", noise=4)
    assert_allclose(layers.shading, field, rtol=1e-5)
    assert_allclose(layers.shading * layers.albedo + layers.noise, image, rtol=1e-5)
    assert layers.noise.std() > 2
    with pytest.raises(ValueError, match="for surfaces"):
        ni.decompose(image, model="illumination", same_albedo=np.ones(SHAPE, int))


@pytest.mark.parametrize("offset", [0, 100])
def test_frames_that_bleach_give_away_the_camera_offset(offset):
    stack = offset + frames(8) * 0.9 ** np.arange(8)[:, None, None]
    assert ni.estimate_dark(stack) == pytest.approx(offset, abs=4)


@pytest.mark.parametrize("case", ["steady", "even", "few"])
def test_other_stacks_do_not(case):
    fading = 0.9 ** np.arange(8)[:, None, None]
    stacks = {"steady": frames(8), "even": frames(8, fading), "few": frames(3) * fading[::3]}
    with pytest.raises(ValueError, match="do not determine"):
        ni.estimate_dark(100 + stacks[case])


@pytest.mark.parametrize(("shape", "own"), [((2, 3), (3,)), ((2, 2), (2,)), ((9, 12), (12,))])
def test_a_field_for_each_channel_fits_an_unnamed_stack(shape, own):
    field = np.random.default_rng(0).uniform(0.5, 2, (*own, 5, 6))
    assert_allclose(
        ni.correct_illumination(np.ones((*shape, 5, 6)), field=field)[1], 1 / field, 1e-6
    )


def test_but_is_never_spread_over_time():
    with pytest.raises(ValueError, match="The field has the shape"):
        ni.correct_illumination(np.ones((2, 3, 5, 6)), field=np.ones((2, 5, 6)), axes="TCYX")


def test_a_large_flat_field_is_scaled_as_a_whole(small_tiles):
    small_tiles()
    flat = 100 + 3000 * light((300, 280))
    assert_allclose(ni.correct_illumination(flat, field=zarr.array(flat), dark=100), 3000, 1e-5)
