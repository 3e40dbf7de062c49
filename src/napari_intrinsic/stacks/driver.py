"""The one walk over a stack: from any source, through functions of a piece, into any sink."""

import math
from collections import Counter
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import closing
from functools import cached_property, partial
from itertools import chain, product
from typing import Any, TypeAlias

import numpy as np

from napari_intrinsic.errors import InputError, InputTypeError
from napari_intrinsic.parallel import in_order
from napari_intrinsic.stacks import tiling as tiled
from napari_intrinsic.stacks.arrays import Sink
from napari_intrinsic.stacks.axes import RECORD, Index, Layout, Output, without
from napari_intrinsic.stacks.memory import memory_limit, require_memory
from napari_intrinsic.stacks.neighbourhood import Neighbourhood
from napari_intrinsic.stacks.planes import Planes, laid_out
from napari_intrinsic.stacks.stack import Piece, Stack
from napari_intrinsic.stacks.tiling import WHOLE, Tile, Tiling, Window

Function: TypeAlias = Callable[[Piece], Mapping[str, Any]]


class Driver:
    """Runs one job on a stack: any number of surveys, and then a function of each piece.

    For a dask image with no sink it builds a graph. Otherwise it works at once, and holds only
    the pieces that are under way. Work that cannot fit is refused before a pixel is read.

    Functions report progress from 0 to 1. For a cluster they must be picklable, as a
    `functools.partial` of a module's function is.

    Parameters
    ----------
    stack : Stack
    outputs : mapping of str to Output
        What `map` returns.
    bytes_per_pixel : int
        The memory that the job needs.
    tiling : Tiling, optional
        Lets a large plane run in tiles.
    out : callable, optional
        The sink, which gives the array to fill for each output that is not a record.
    only : tuple of int, optional
        The stack index of the one plane that is wanted, at once. The outputs then have no stack.
    """

    def __init__(
        self,
        stack: Stack,
        outputs: Mapping[str, Output],
        *,
        bytes_per_pixel: int = 100,
        tiling: Tiling | None = None,
        out: Sink | None = None,
        only: Index | None = None,
    ) -> None:
        if out is not None and not callable(out):
            raise InputTypeError("out must be a function of a name, a shape and axes.")
        self.stack, self.outputs, self._only = stack, outputs, only
        self._layout = layout = stack.layout if only is None else stack.layout.of_a_plane()
        self.lazy = stack.chunks is not None and out is None and only is None
        height, width = layout.plane_shape
        working = height * width * bytes_per_pixel
        large = height * width > tiled.LARGEST_WHOLE or working > memory_limit() / 2
        self.tiling = tiling if large else None
        if self.tiling is None:
            advice = "Crop it, or take a coarser resolution."
            require_memory(working, f"A plane of {height} × {width} pixels", advice)
        images = {name: output for name, output in outputs.items() if output != RECORD}
        self._targets = {n: _opened(out, n, layout, output) for n, output in images.items()}
        if not self.lazy and (layout.stack_shape or self.tiling):
            held = [layout.shape(images[n]) for n, array in self._targets.items() if array is None]
            require_memory(
                4 * sum(map(math.prod, held)) + (0 if self.tiling else working),
                f"The result for an image of shape {layout.stack_shape + layout.plane_shape}",
                "Pass a dask array, which is processed piece by piece.",
            )

    @cached_property
    def tiles(self) -> list[Tile]:
        """The parts in which each plane is done."""
        return tiled.tiles(self.stack.layout.plane_shape, *self.tiling) if self.tiling else [WHOLE]

    def survey(
        self,
        look: Callable[[Any], Any],
        conclude: Callable[[Any], Any] | None = None,
        *,
        over: Index = (),
        among: Collection[Index] | None = None,
        window: Window | None = None,
        batch: int | None = None,
        **findings: Planes | None,
    ) -> Planes:
        """Find something out about each plane, or each group of planes, in a pass of its own.

        Parameters
        ----------
        look : callable
            Gives the evidence of a piece. That of all tiles and planes of a group is added up.
        conclude : callable, optional
            Turns that sum into the group's finding.
        over : tuple of int
            The stack axes along which planes form a group.
        among : collection of tuple, optional
            Look only at the planes with these places along `over`.
        window : pair of slice, optional
            Look only at these rows and columns of each plane, in one piece.
        batch : int, optional
            With it, `look` takes a list of up to so many pieces, and returns a list.
        **findings
            Those of earlier surveys, which each piece then has among its blocks.
        """
        stack = self.stack.adding(**findings)
        tiles = self.tiles if window is None else [WHOLE._replace(outer=window)]
        lengths = stack.layout.stack_shape
        shape = tuple(1 if axis in over else size for axis, size in enumerate(lengths))
        indices = [
            index
            for index in stack.indices()
            if (among is None or tuple(index[axis] for axis in over) in among)
            and (self._only is None or without(over, index) == without(over, self._only))
        ]
        members = len(tiles) * len(indices) // len({without(over, index) for index in indices})
        # A lone piece is concluded where it was looked at, and so in parallel.
        early, conclude = (conclude, None) if members == 1 else (None, conclude)
        function = partial(_looked, look, batch is not None, early)
        if self.lazy:
            from napari_intrinsic.stacks import graph

            array = graph.surveyed(stack, indices, tiles, function, conclude, shape)
            return Planes(array, stack.layout.roles_of(RECORD))
        found = Planes(np.empty(shape, object), stack.layout.roles_of(RECORD))
        places, size = list(product(indices, tiles)), batch or 1
        batches = [places[first : first + size] for first in range(0, len(places), size)]
        pieces = ([stack.piece(*place) for place in some] for some in batches)
        seen: Counter = Counter()
        results = chain.from_iterable(in_order(function, pieces, len(batches), pixels=0))
        for (index, _), evidence in zip(places, results, strict=True):
            key = found.key(index)
            total = found.array[key] + evidence if seen[key] else evidence
            seen[key] += 1
            found.array[key] = conclude(total) if conclude and seen[key] == members else total
        return found

    def map(
        self,
        function: Function,
        *,
        neighbours: Neighbourhood | None = None,
        **findings: Planes | None,
    ) -> dict[str, Any]:
        """Call a function on each piece, and return the outputs by name.

        Parameters
        ----------
        function : callable
            Returns each output for a piece, halo included. All tiles of a plane must give the
            same records.
        neighbours : Neighbourhood, optional
            What a piece gets of the planes around it.
        **findings
            Those of surveys, which each piece then has among its blocks.

        Returns
        -------
        dict
            Float32 arrays in the image's axes, and records. If lazy, all are dask arrays that
            share one computation for each piece.
        """
        stack, layout = self.stack.adding(**findings), self.stack.layout
        function = partial(_cropped, function, self.outputs)
        if self.lazy:
            from napari_intrinsic.stacks import graph

            return graph.mapped(stack, self.tiles, function, self.outputs, neighbours)
        indices = stack.indices() if self._only is None else [self._only]
        places = list(product(indices, self.tiles))
        pieces: Iterator[Piece] = (stack.piece(*place) for place in places)
        if neighbours:
            places = neighbours.walk(indices, self.tiles)
            pieces = neighbours.pieces(stack, places)
        results = in_order(function, pieces, len(places), math.prod(layout.plane_shape))
        arrays = dict(self._targets)
        with closing(results):
            for index, tile in places:
                self._write(arrays, index, tile, next(results), alone=len(places) == 1)
        return {name: array if array.shape else array[()] for name, array in arrays.items()}

    def _write(
        self, arrays: dict, index: Index, tile: Tile, values: Mapping[str, Any], *, alone: bool
    ) -> None:
        layout = self._layout
        for name, output in self.outputs.items():
            roles = layout.roles_of(output)
            if arrays.get(name) is None:
                if alone and output != RECORD:
                    arrays[name] = laid_out(values[name], roles)
                    continue
                dtype = object if output == RECORD else np.float32
                arrays[name] = np.empty(layout.shape(output), dtype)
            Planes(arrays[name], roles).write(index, tile.own, values[name])


def _opened(out: Sink | None, name: str, layout: Layout, output: Output) -> Any:
    shape = layout.shape(output)
    array = None if out is None else out(name, shape, layout.axes_of(output))
    if array is not None and (tuple(array.shape) != shape or array.dtype.kind != "f"):
        raise InputError(
            f"out must give floats of the shape {shape} for {name}, "
            f"not {array.dtype} of the shape {array.shape}."
        )
    return array


def _looked(
    look: Callable, batched: bool, conclude: Callable | None, pieces: list[Piece]
) -> list[Any]:
    evidence = look(pieces) if batched else map(look, pieces)
    return list(map(conclude, evidence) if conclude else evidence)


def _cropped(function: Function, outputs: Mapping[str, Output], piece: Piece) -> dict[str, Any]:
    """Return the outputs of a piece without its halo, as float32 ``(samples, H, W)``."""
    values = function(piece)
    return {
        name: values[name]
        if output == RECORD
        else np.array(values[name], np.float32, copy=None, ndmin=3)[:, *piece.tile.inner]
        for name, output in outputs.items()
    }
