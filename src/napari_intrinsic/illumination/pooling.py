"""The survey that estimates the fields of a stack, and the fields as an array."""

import math
from collections.abc import Collection
from dataclasses import replace
from functools import partial

import numpy as np

from napari_intrinsic.errors import InputError, logger
from napari_intrinsic.illumination.field import Evidence, view_count
from napari_intrinsic.illumination.offset import block_levels, chosen_frames
from napari_intrinsic.illumination.thumbnail import sampling
from napari_intrinsic.models import Model
from napari_intrinsic.progress import tracked
from napari_intrinsic.stacks.arrays import Sink
from napari_intrinsic.stacks.axes import GREY, Index, Layout, Output, StackAxes, without
from napari_intrinsic.stacks.driver import Driver
from napari_intrinsic.stacks.planes import Planes
from napari_intrinsic.stacks.stack import Piece, Stack
from napari_intrinsic.stacks.tiling import Tiling

BYTES_PER_PIXEL = 32

_VIEWS_AT_ONCE = 4  # One alone takes less time in the kernels than in calling them.
_PIXELS_AT_ONCE = 2**21


def pooled_axes(layout: Layout, pool_axes: StackAxes) -> Index:
    """Return the axes along which planes share a field, with a warning where that is a guess."""
    if isinstance(pool_axes, str) and pool_axes == "auto" and layout.doubtful_axes:
        logger.warning(doubt(layout))
    return layout.chosen_axes(pool_axes, "pool_axes")


def doubt(layout: Layout) -> str:
    """Say which axes were not pooled because they may be channels."""
    short = " and ".join(
        f"{layout.called(a)} has {layout.stack_shape[a]}" for a in layout.doubtful_axes
    )
    return (
        f"Planes that may be channels do not share a field: {short}, and no name says what they "
        "are. If they are frames or slices, name the axes or choose those to pool."
    )


def survey_fields(driver: Driver, axes: Index, model: Model, *, offset: bool = False) -> Planes:
    """Return the `Field` of each group of planes, and with `offset` look for the camera's too."""
    frames = math.prod(driver.stack.layout.stack_shape[axis] for axis in axes)
    chosen = chosen_frames(range(frames)) if offset else ()
    return _survey(driver, axes, model, frames, chosen, partial(Evidence.solve, model=model))


def _survey(
    driver: Driver,
    axes: Index,
    model: Model,
    frames: int,
    chosen: Collection[int],
    solve: partial | None,
) -> Planes:
    layout = driver.stack.layout
    most = min(_VIEWS_AT_ONCE // view_count(frames), -(-math.prod(layout.stack_shape) // 2))
    lengths = {axis: layout.stack_shape[axis] for axis in axes}
    return driver.survey(
        partial(_evidence, model=model, frames=frames, lengths=lengths, chosen=chosen),
        solve,
        over=axes,
        window=sampling(layout.plane_shape),
        batch=max(min(most, _PIXELS_AT_ONCE // math.prod(layout.plane_shape)), 1),
    )


def _evidence(
    pieces: list[Piece], model: Model, frames: int, lengths: dict[int, int], chosen: Collection[int]
) -> list[Evidence]:
    planes = [piece.pixels() for piece in pieces]
    found = Evidence.of(planes, model=model, frames=frames)
    for at, piece in enumerate(pieces):
        frame = np.ravel_multi_index(
            [0, *(piece.index[a] for a in lengths)], [1, *lengths.values()]
        )
        if int(frame) in chosen:
            found[at] = replace(found[at], levels=(block_levels(*planes[at]),))
    return found


def field_driver(stack: Stack, axes: Index, out: Sink | None) -> Driver:
    """Return the driver whose `map` of `enlarged` gives the fields, without the pooled axes."""
    shape = tuple(1 if a in axes else size for a, size in enumerate(stack.layout.stack_shape))
    bare = Stack(replace(stack.layout, stack_shape=shape), {}, stack.chunks)
    outputs = {"field": Output("grey", dropped=axes)}
    return Driver(bare, outputs, bytes_per_pixel=8, tiling=Tiling(), out=out)


def enlarged(piece: Piece) -> dict[str, np.ndarray]:
    """Return the part of its surveyed field that a piece covers."""
    return {"field": piece.blocks["field"].enlarged(piece.plane_shape, *piece.tile.outer)}


def suggested_dark(fields: Planes) -> float | None:
    """Return the camera's offset that the fields agree on, if any of them determines it."""
    found = [field.offset for field in fields.array.flat if field.offset is not None]
    return float(np.median(found)) if found else None


class SharedFields:
    """Pools the planes of about `count` stacks, such as the files of a plate."""

    def __init__(self, model: Model, count: int) -> None:
        self._model, self._count, self._frames, self._seen = model, count, 0, 0
        self.first: tuple[Stack, Index] | None = None
        """The first stack that was added, and its pooled axes. The fields have its other axes."""
        self._evidence = np.empty(0, object)

    def add(self, stack: Stack, axes: Index) -> None:
        """Read a stack. It must need fields of the same shape as the others."""
        needed = [
            without(a, s.layout.shape(GREY))
            for s, a in (self.first or (stack, axes), (stack, axes))
        ]
        if needed[0] != needed[1]:
            raise InputError(
                f"It needs a field of the shape {needed[1]}, and those before it one of "
                f"{needed[0]}. Correct them in separate runs."
            )
        own = math.prod(stack.layout.stack_shape[axis] for axis in axes)
        self._frames = self._frames or self._count * own
        chosen = [number - self._seen for number in chosen_frames(range(self._frames))]
        driver = Driver(stack, {}, tiling=Tiling())
        found = _survey(driver, axes, self._model, self._frames, chosen, None).array
        if self.first is None:
            self.first, self._evidence = (stack, axes), found
        else:
            self._evidence += found.reshape(self._evidence.shape)
        self._seen += own

    def solve(self, out: Sink) -> float | None:
        """Write the fields, and return the `suggested_dark`."""
        assert self.first is not None
        solved = [evidence.solve(self._model) for evidence in tracked(list(self._evidence.flat))]
        array = np.array(solved, object).reshape(self._evidence.shape)
        fields = Planes(array, tuple(range(array.ndim)))
        field_driver(*self.first, out).map(enlarged, field=fields)
        return suggested_dark(fields)


def describe(layout: Layout, axes: Index, dark: float | None, *, over: str = "") -> str:
    """Say which planes share a field, and offer a dark level."""
    called = [layout.called(axis) for axis in range(len(layout.stack_shape))]
    over, kept = over or " and ".join(called[axis] for axis in axes), without(axes, called)
    if not over:
        return "Each plane has its own field." * bool(called)
    each = f" for each {' and '.join(kept)}" * bool(kept)
    offer = f" The frames suggest a dark level of {dark:.4g}." if dark else ""
    return f"One field{each}, pooled over {over}.{offer}"
