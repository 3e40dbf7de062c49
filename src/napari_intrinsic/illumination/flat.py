"""A field that the user brings: one that was estimated earlier, or a measured flat field."""

from collections.abc import Iterator
from functools import partial
from itertools import combinations

import numpy as np

from napari_intrinsic.errors import InputError
from napari_intrinsic.files.image import ImageFile
from napari_intrinsic.stacks.arrays import ArrayLike, in_memory, real_array
from napari_intrinsic.stacks.axes import COLOUR, GREY, Index, Layout, Role, letter_of, without
from napari_intrinsic.stacks.driver import Driver
from napari_intrinsic.stacks.planes import Planes
from napari_intrinsic.stacks.stack import Piece, Stack
from napari_intrinsic.stacks.tiling import Tiling

_RELATIVE = 10.0  # A mean within this factor of 1 marks a field that has no unit.


def matched(field: ArrayLike | ImageFile, layout: Layout, pooled: Index) -> Planes:
    """Find which of the image's axes a field has: by their names, or else by their lengths."""
    array = real_array(field.data if isinstance(field, ImageFile) else field, "field")
    for roles in (
        _by_name(field, layout, pooled)
        if isinstance(field, ImageFile)
        else _by_shape(layout, pooled)
    ):
        planes = Planes(array, roles)
        if (
            len(roles) == len(array.shape)
            and tuple(map(planes.length, "YX")) == layout.plane_shape
            and planes.length("S") in (1, 3, 4)
            and all(
                size == 1 or (role >= 0 and size == layout.stack_shape[role])
                for role, size in zip(roles, array.shape, strict=True)
                if isinstance(role, int)
            )
        ):
            return planes
    wanted = dict.fromkeys(
        [layout.plane_shape, without(pooled, layout.stack_shape) + layout.plane_shape]
    )
    raise InputError(
        f"The field has the shape {tuple(array.shape)}, but images of the shape "
        f"{layout.shape(COLOUR)} need {' or '.join(map(str, wanted))}."
    )


def _kept_axes(layout: Layout, pooled: Index) -> Iterator[Index]:
    """Yield the stack axes that a field may have, the likeliest first."""
    every = tuple(range(len(layout.stack_shape)))
    yield without(pooled, every)
    yield every
    # Between unnamed axes of one length the later wins, as in broadcasting.
    free = [a for a in every if a not in pooled or letter_of(layout.names[a]) == "Q"]
    for count in range(len(free) + 1):
        yield from reversed(list(combinations(free, count)))


def _by_shape(layout: Layout, pooled: Index) -> Iterator[tuple[Role, ...]]:
    for kept in _kept_axes(layout, pooled):
        for output in (GREY, COLOUR):
            yield tuple(r for r in layout.roles_of(output) if isinstance(r, str) or r in kept)


def _by_name(field: ImageFile, layout: Layout, pooled: Index) -> Iterator[tuple[Role, ...]]:
    own, plane = field.geometry.stack_axes, field.axes[len(field.geometry.stack_axes) :]
    long = [axis for axis, size in enumerate(field.stack_shape) if size > 1]
    letters = "".join(map(letter_of, layout.names))
    named = tuple(letters.rfind(letter_of(own[axis])) for axis in long)
    unnamed = "Q" in map(letter_of, (own[axis] for axis in long)) or set(letters) == {"Q"}
    for kept in _kept_axes(layout, pooled) if unnamed else [named]:
        if len(kept) == len(long):
            roles = dict(zip(long, kept, strict=True))
            yield (*(roles.get(axis, -1) for axis in range(len(own))), *plane)


def survey_flat(stack: Stack, flat: Planes, *, lazy: bool) -> Planes:
    """Return for each colour of each plane the mean of a measured flat field above the dark level.

    That is NaN for a field without a unit, which is used as it is.
    """
    alone = stack.only(flat=flat, dark=stack.sources["dark"])
    driver = Driver(alone, {}, tiling=Tiling(), out=None if lazy else in_memory)
    return driver.survey(partial(_sums, stack.layout.colours), _scales)


def divisor(piece: Piece, colours: int) -> np.ndarray:
    """Return what to divide a piece by. It is 1 where the field is not positive and finite."""
    flat, scales = _flat(piece, colours), piece.blocks["scales"][:, None, None]
    if not np.isnan(scales).all():
        flat = np.where(np.isnan(scales), flat, _above_dark(flat, piece) / scales)
    return flat if (good := _positive(flat)).all() else np.where(good, flat, np.float32(1))


def _flat(piece: Piece, colours: int) -> np.ndarray:
    flat = np.asarray(piece.blocks["flat"][:3], np.float32)
    return flat if len(flat) <= colours else flat.mean(axis=0, keepdims=True)


def _above_dark(flat: np.ndarray, piece: Piece) -> np.ndarray:
    return flat - np.asarray(piece.blocks["dark"], np.float32)


def _positive(field: np.ndarray) -> np.ndarray:
    return (field > 0) & (field < np.inf)


def _sums(colours: int, piece: Piece) -> np.ndarray:
    """Sum and count each colour's positive pixels, with and without the dark level."""
    fields = np.broadcast_arrays(flat := _flat(piece, colours), _above_dark(flat, piece))
    return np.array(
        [
            [field.sum((1, 2), np.float64, where=good), np.count_nonzero(good, axis=(1, 2))]
            for field, good in zip(fields, map(_positive, fields), strict=True)
        ]
    )


def _scales(sums: np.ndarray) -> np.ndarray:
    level, scale = (sums[:, 0] / np.maximum(sums[:, 1], 1)).astype(np.float32)
    scale[(level > 1 / _RELATIVE) & (level < _RELATIVE)] = np.nan
    if not scale.all():
        raise InputError("The field is nowhere above the dark level, so it cannot divide.")
    return scale
