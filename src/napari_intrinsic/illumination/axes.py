"""Which planes of a stack share a field."""

import numbers
from collections.abc import Iterable, Sequence

from napari_intrinsic.errors import InputError, InputTypeError

Index = tuple[int, ...]
PoolAxes = int | Iterable[int] | None

_CHANNEL_NAMES = {"c", "ch", "channel", "channels", "wavelength", "lambda"}
_FRAME_NAMES = {"t", "time", "frame", "z", "depth", "slice", "p", "position", "tile"}
_MOST_CHANNELS = 8


def checked_axes(pool_axes: PoolAxes, stack_shape: Index) -> Index:
    """Return `pool_axes` as a sorted tuple of stack axes."""
    given = () if pool_axes is None else pool_axes
    given = tuple(given) if isinstance(given, Iterable) else (given,)
    if any(isinstance(axis, bool) or not isinstance(axis, numbers.Integral) for axis in given):
        raise InputTypeError(f"pool_axes must be an axis or a tuple of axes, not {pool_axes!r}.")
    if not stack_shape and given == (0,):
        return ()
    axes = {int(axis) + (len(stack_shape) + 2) * (axis < 0) for axis in given}
    if not axes <= set(range(len(stack_shape))):
        raise InputError(
            f"pool_axes={pool_axes} must be among the axes before the plane, which have the "
            f"shape {stack_shape}. Pass () for a field for each plane."
        )
    return tuple(sorted(axes))


def axes_by_name(names: Sequence[str], stack_shape: Index) -> Index:
    """Choose the stack axes to pool from their names: all but that of the channels.

    If none of several axes is named so, the shortest unnamed one is taken for it, unless it
    is too long. A field too many does far less harm than one shared by two channels.
    """
    lowered = [name.strip().lower() for name in names]
    channels = [axis for axis, name in enumerate(lowered) if name in _CHANNEL_NAMES]
    if not channels and sum(size > 1 for size in stack_shape) > 1:
        short = [
            axis
            for axis, name in enumerate(lowered)
            if name not in _FRAME_NAMES and 1 < stack_shape[axis] <= _MOST_CHANNELS
        ]
        channels = sorted(short, key=lambda axis: (stack_shape[axis], -axis))[:1]
    return tuple(axis for axis in range(len(names)) if axis not in channels)


def without(axes: Index, entries: Sequence) -> tuple:
    """Drop the pooled axes from a shape, an index or a list of names."""
    return tuple(entry for axis, entry in enumerate(entries) if axis not in axes)


def axis_name(*labels: str) -> str:
    """Return the first of an axis's labels that is a name, or else call it by its number."""
    unnamed = [label.removeprefix("axis ").lstrip("-").isdigit() for label in labels]
    if all(unnamed):
        return f"axis {labels[-1].removeprefix('axis ')}"
    return labels[unnamed.index(False)]
