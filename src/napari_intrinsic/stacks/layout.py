"""Which axes of an array are the stack, the plane and the colour."""

import enum
import numbers
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, Self

import numpy as np

from napari_intrinsic.errors import InputError, InputTypeError


class _Unset(enum.Enum):
    UNSET = enum.auto()

    def __repr__(self) -> str:
        return "<grey>"


UNSET = _Unset.UNSET
"""The default of ``channel_axis``: grey, unless the shape looks like a forgotten RGB image."""

ChannelAxis = int | None | _Unset


@dataclass(frozen=True)
class Output:
    """What a function of one plane returns in one place of its result."""

    kind: Literal["grey", "colour", "maps", "record"]
    count: int = 1

    @classmethod
    def maps(cls, count: int) -> Self:
        """Describe ``(count, H, W)``, which is laid out as ``(*stack, count, H, W)``."""
        return cls("maps", count)


GREY = Output("grey")
"""``(H, W)``, laid out in the image's axes without the colour axis."""

COLOUR = Output("colour")
"""``(C, H, W)``, laid out in the image's axes. Alpha is left out."""

RECORD = Output("record")
"""Any small object: itself for a lone plane, else in an object array of the stack's shape."""


@dataclass(frozen=True)
class Tiling:
    """How a function that looks only nearby can run on a huge dask plane, tile by tile.

    Attributes
    ----------
    survey : callable
        ``survey(plane, valid)`` runs once, on a mosaic of samples. Its result reaches the
        function as ``surveyed``, and is the plane's `RECORD`.
    halo : int
        How far the function looks, in pixels.
    align : int
        Tiles, with their halo, start at multiples of this.
    side : int
        The side of a tile, without its halo.
    from_pixels : int
        Planes up to this size are taken whole if they fit in memory.
    """

    survey: Callable[[np.ndarray, np.ndarray], Any]
    halo: int
    align: int = 1
    side: int = 2048
    from_pixels: int = 2**26


@dataclass(frozen=True)
class Layout:
    """The roles of an image's axes.

    Attributes
    ----------
    stack_shape : tuple of int
        The axes before the plane, without the colour axis. Empty for a lone plane.
    plane_shape : tuple of int
        Height and width.
    colours : int
        1 or 3. Alpha is not a colour.
    channel_axis : int or None
        The colour axis of the image, counted from the front.
    """

    stack_shape: tuple[int, ...]
    plane_shape: tuple[int, ...]
    colours: int
    channel_axis: int | None

    @classmethod
    def of(cls, shape: tuple[int, ...], channel_axis: ChannelAxis) -> Self:
        """Give each axis its role, or say why that cannot be done."""
        if 0 in shape:
            raise InputError(f"The image is empty: its shape is {shape}.")
        axis = _colour_axis(shape, channel_axis)
        grey = tuple(size for index, size in enumerate(shape) if index != axis)
        if len(grey) < 2:
            beside = "" if axis is None else " beside its colour axis"
            raise InputError(f"An image needs two axes{beside}, but its shape is {shape}.")
        return cls(grey[:-2], grey[-2:], 1 if axis is None else min(shape[axis], 3), axis)

    def shape(self, output: Output) -> tuple[int, ...]:
        """Return the shape of an output for the whole image."""
        if output.kind == "record":
            return self.stack_shape
        shape = [*self.stack_shape, *self.plane_shape]
        if (axis := self.extra_axis(output)) is not None:
            shape.insert(axis, self.colours if output.kind == "colour" else output.count)
        return tuple(shape)

    def extra_axis(self, output: Output) -> int | None:
        """Return the axis of an output that belongs to neither the stack nor the plane."""
        return {"colour": self.channel_axis, "maps": len(self.stack_shape)}.get(output.kind)

    def block(self, output: Output, value: Any) -> np.ndarray:
        """Lay one plane's output in the image's axes, with each stack axis of length 1."""
        ones = (1,) * len(self.stack_shape)
        if output.kind == "record":
            holder = np.empty(ones, dtype=object)
            holder[(0,) * len(ones)] = value
            return holder
        value = np.asarray(value, dtype=np.float32)
        if (axis := self.extra_axis(output)) is None:
            return value.reshape(ones + self.plane_shape)
        return np.moveaxis(value.reshape((*ones, -1, *self.plane_shape)), -3, axis)


def plane_selector(
    index: tuple[int, ...], shape: tuple[int, ...], extra_axis: int | None
) -> tuple[slice, ...]:
    """Select the plane at a stack index, keeping every axis.

    `shape` may have fewer stack axes than `index`, or some of length 1. Those broadcast.
    """
    stack_axes = [axis for axis in range(len(shape)) if axis != extra_axis][:-2]
    selector = [slice(0, size) for size in shape]
    for axis, position in zip(reversed(stack_axes), reversed(index), strict=False):
        if shape[axis] > 1:
            selector[axis] = slice(position, position + 1)
    return tuple(selector)


def _colour_axis(shape: tuple[int, ...], channel_axis: ChannelAxis) -> int | None:
    if channel_axis is UNSET and len(shape) >= 3 and shape[-1] in (3, 4):
        raise InputError(
            f"An image of shape {shape} looks like colour. Pass channel_axis=-1 if it is, "
            f"or channel_axis=None for a stack of planes that are {shape[-1]} pixels wide."
        )
    if channel_axis is UNSET or channel_axis is None:
        return None
    if isinstance(channel_axis, bool) or not isinstance(channel_axis, numbers.Integral):
        raise InputTypeError(f"channel_axis must be a whole number or None, not {channel_axis!r}.")
    if not -len(shape) <= channel_axis < len(shape):
        raise InputError(f"channel_axis={channel_axis} is not an axis of the shape {shape}.")
    if shape[channel_axis] not in (1, 3, 4):
        raise InputError(
            f"channel_axis={channel_axis} must hold RGB or RGBA, but in the shape {shape} it has "
            f"{shape[channel_axis]} entries. For grey images and fluorescence channels pass "
            "channel_axis=None, with the plane as the last two axes."
        )
    return int(channel_axis) % len(shape)
