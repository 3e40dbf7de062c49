"""A field that the user brings: one that was estimated earlier, or a measured flat field."""

from typing import Any

import numpy as np

from napari_intrinsic.errors import InputError, InputTypeError
from napari_intrinsic.illumination.axes import Index, without
from napari_intrinsic.stacks import COLOUR, GREY, Stack, is_lazy
from napari_intrinsic.stacks.stack import Source

_RELATIVE = 10.0  # A mean within this factor of 1 marks a field that has no unit.


def in_image_axes(field: Any, stack: Stack, axes: Index) -> Any:
    """Give a field every axis of the image, with length 1 where it does not vary."""
    layout, colour = stack.layout, stack.layout.channel_axis
    grey = layout.shape(GREY)
    leading = tuple(range(len(layout.stack_shape)))
    for dropped in (axes, leading, ()):
        shape = [1 if axis in dropped else size for axis, size in enumerate(grey)]
        if field.shape == without(dropped, grey):
            field = field.reshape(shape)
            return field if colour is None else np.moveaxis(field[np.newaxis], 0, colour)
        if colour is not None:
            shape.insert(colour, samples := stack.sources["image"].array.shape[colour])
            if field.shape == without(tuple(a + (a >= colour) for a in dropped), shape):
                return field.reshape(shape)[(slice(None),) * colour + (slice(min(samples, 3)),)]
    wanted = " or ".join(map(str, dict.fromkeys([layout.plane_shape, without(axes, grey)])))
    raise InputError(
        f"The field has the shape {field.shape}, but images of the shape "
        f"{layout.shape(COLOUR)} need {wanted}."
    )


def given_field(field: Any, stack: Stack, axes: Index) -> Any:
    """Return what to divide by, in the image's axes.

    A measured flat field loses the dark level and is scaled to mean 1. Pixels at which the
    field is not positive and finite are left as they are.
    """
    field = field if is_lazy(field) and stack.lazy else np.asarray(field)
    if field.dtype.kind not in "iuf":
        raise InputTypeError(
            f"field must be an array of numbers, but its dtype is {field.dtype}. "
            "If it is a file's name, pass read_image(name).data."
        )
    field = in_image_axes(field, stack, axes).astype(np.float32, copy=False)
    dark = stack.sources["dark"]
    level = _positive_mean(field, dark)
    relative = (level > 1 / _RELATIVE) & (level < _RELATIVE)
    if is_lazy(field) or not relative.all():
        scale = np.where(relative, np.float32(1), _positive_mean(field - dark.array, dark))
        if is_lazy(field):
            from napari_intrinsic.illumination.lazy import afresh

            field = afresh(field, after=scale) if field.npartitions > level.npartitions else field
        elif not scale.all():
            raise InputError("The field is nowhere above the dark level, so it cannot divide.")
        field = np.where(relative, field, field - dark.array) / np.where(scale > 0, scale, 1)
    return np.where(_positive(field), field, np.float32(1))


def _positive(field: Any) -> Any:
    return (field > 0) & (field < np.inf)


def _positive_mean(field: Any, like: Source) -> Any:
    """Return each plane's mean over its positive pixels, or 0 if it has none."""
    plane = tuple(axis for axis in range(field.ndim) if axis != like.channel_axis)[-2:]
    good = _positive(field)
    total = np.where(good, field, np.float32(0)).sum(plane, np.float64, keepdims=True)
    return (total / np.maximum(good.sum(plane, keepdims=True), 1)).astype(np.float32)
