import numpy as np
import pytest
from driving import drive

from napari_intrinsic import UserError
from napari_intrinsic.progress import job, report
from napari_intrinsic.stacks.axes import COLOUR, GREY, RECORD, Output
from napari_intrinsic.stacks.stack import Stack

OUTPUTS = (COLOUR, GREY, RECORD, Output("maps", 2))


def describe(plane, valid):
    assert plane.dtype == np.float32
    assert plane.flags.c_contiguous
    return plane, valid, (float(plane.max()), "peak"), np.stack([plane[0], -plane[0]])


def picture(*shape):
    return np.random.default_rng(0).integers(1, 100, shape).astype(np.uint8)


@pytest.mark.parametrize(
    ("shape", "axis"),
    [
        ((5, 6), None),
        ((1, 1), None),
        ((2, 1, 5, 3), None),
        ((5, 6, 3), -1),
        ((3, 5, 6), 0),
        ((5, 3, 6), 1),
        ((5, 6, 1), 2),
        ((2, 5, 6, 3), 3),
        ((3, 2, 4, 5, 6), 0),
        ((2, 3, 4, 5, 6), 1),
    ],
)
def test_outputs_lie_in_the_callers_axes(shape, axis):
    image = picture(*shape)
    colour, grey, records, maps = drive(describe, image, OUTPUTS, channel_axis=axis)
    first = image if axis is None else image.take(0, axis)
    peaks = (image if axis is None else image.max(axis)).max(axis=(-2, -1))
    np.testing.assert_array_equal(colour, image.astype(np.float32), strict=True)
    np.testing.assert_array_equal(grey, np.ones(first.shape, np.float32), strict=True)
    np.testing.assert_array_equal(maps, np.stack([first, -1.0 * first], axis=-3))
    for index in np.ndindex(peaks.shape):
        assert (records[index] if index else records) == (peaks[index], "peak")


@pytest.mark.parametrize("dtype", ["u1", "<u2", ">u2", "i2", "f2", ">f4", "f8", "i8", "?"])
def test_any_real_dtype_keeps_its_values_and_the_input_is_untouched(dtype):
    image = np.asfortranarray(picture(5, 6).astype(dtype))
    image.flags.writeable = False
    plane, valid = Stack.of(image, dark=200).piece().pixels()
    np.testing.assert_array_equal(plane[0], image.astype(float) - 200)
    assert valid.all()
    assert plane.flags.writeable


def test_the_plane_is_never_the_callers_memory():
    image = np.ones((4, 4), np.float32)
    assert not np.shares_memory(Stack.of(image).piece().pixels()[0], image)


def test_bad_masked_and_transparent_pixels_are_invalid_but_keep_their_values():
    image = np.ma.masked_array(np.ones((1, 8, 4)))
    image[0, 0, 1], image[0, 1, 2], image[0, 2, 3], image[0, 3, 0] = np.nan, np.inf, 0, np.ma.masked
    image[0, 5, :3], image[0, 6, 0], image[0, 7, 3] = 0, -5, 0.01
    plane, valid = Stack.of(image, channel_axis=-1, mask=np.arange(8)[None] != 4).piece().pixels()
    assert valid.tolist() == [[False] * 5 + [True] * 3]
    np.testing.assert_array_equal(plane, np.moveaxis(image.data[..., :3], -1, 0))


@pytest.mark.parametrize("shape", [(), (3,), (5, 6), (5, 6, 3), (2, 5, 6), (2, 1, 1, 1)])
def test_dark_is_a_number_a_colour_or_a_frame(shape):
    image, dark = picture(2, 5, 6, 3), np.random.default_rng(1).random(shape)
    result = drive(describe, image, OUTPUTS, channel_axis=-1, dark=dark)[0]
    expected = image - (dark[..., None] if shape[-2:] == (5, 6) else dark)
    np.testing.assert_allclose(result, expected, atol=1e-5)


@pytest.mark.parametrize("shape", [(5, 6), (3, 5, 6), (2, 1, 5, 6), (2, 3, 5, 6)])
def test_masks_and_companions_broadcast_over_the_stack(shape):
    labels = picture(*shape) % 3
    got_labels, got_valid = drive(
        lambda plane, valid, labels: (labels, valid),
        picture(2, 3, 5, 6),
        (GREY, GREY),
        mask=labels,
        labels=labels,
        absent=None,
    )
    np.testing.assert_array_equal(got_labels, np.broadcast_to(labels, (2, 3, 5, 6)))
    np.testing.assert_array_equal(got_valid, got_labels != 0)


HUGE = np.broadcast_to(np.uint8(1), (10**6, 10**6))


@pytest.mark.parametrize(
    ("image", "options", "error", "message"),
    [
        (picture(5, 6, 3), {}, ValueError, "channel_axis=-1"),
        (picture(2, 5, 6, 4), {}, ValueError, "channel_axis=None"),
        (picture(2, 5, 6), {"channel_axis": 0}, ValueError, "fluorescence"),
        (picture(5, 6), {"channel_axis": 2}, ValueError, "not an axis"),
        (picture(5, 3), {"channel_axis": 1}, ValueError, "two axes"),
        (picture(5, 6, 3), {"channel_axis": True}, TypeError, "whole number"),
        (picture(5), {}, ValueError, "two axes"),
        (picture(0, 5), {}, ValueError, "empty"),
        (picture(5, 6) * 1j, {}, TypeError, "complex"),
        (picture(5, 6).astype(object), {}, TypeError, "object"),
        ("cells.tif", {}, TypeError, "read the file"),
        (picture(5, 6) * 1e300, {}, ValueError, "float32"),
        (picture(5, 6), {"mask": np.zeros((5, 6))}, ValueError, "mask is empty"),
        (picture(5, 6), {"mask": np.ones((6, 5))}, ValueError, r"mask.*\(6, 5\).*\(5, 6\)"),
        (picture(5, 6), {"mask": np.ones((1, 6))}, ValueError, r"mask.*\(1, 6\).*\(5, 6\)"),
        (picture(5, 6), {"dark": np.ones((6, 5))}, ValueError, r"dark.*\(6, 5\).*\(5, 6\)"),
        (picture(5, 6), {"dark": np.nan}, ValueError, "dark must be finite"),
        (HUGE, {}, ValueError, "too big.*Crop"),
        (HUGE.reshape(10**6, 1000, 1000), {}, ValueError, "too big.*dask"),
    ],
)
def test_unusable_input_is_refused_with_its_cause(image, options, error, message):
    with pytest.raises(error, match=message) as caught:
        drive(describe, image, OUTPUTS, **options)
    assert isinstance(caught.value, UserError)


def test_each_plane_has_its_own_span_of_the_progress():
    seen = []
    with job(workers=1, progress=seen.append):
        drive(lambda plane, valid: [report(0.5)], picture(2, 5, 6), [RECORD])
    assert list(dict.fromkeys(seen)) == [0, 0.25, 0.5, 0.75, 1]
