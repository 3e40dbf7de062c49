"""The planes around a plane, each of which is read and prepared once on a walk along a stack."""

from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import product
from typing import Any

from napari_intrinsic.progress import span
from napari_intrinsic.stacks.axes import Index, without
from napari_intrinsic.stacks.stack import Piece, Stack
from napari_intrinsic.stacks.tiling import Tile


@dataclass(frozen=True)
class Neighbourhood:
    """What a piece gets as its `neighbours`.

    Attributes
    ----------
    reach : mapping of int to int
        For some stack axes, how many planes to either side.
    prepare : callable
        Turns a neighbour's piece into what the others need of it.
    """

    reach: Mapping[int, int]
    prepare: Callable[[Piece], Any]

    def around(self, index: Index, shape: Index) -> dict[Index, Index]:
        """Return the index of each neighbour that there is, by its offset."""
        found = {}
        for axis, far in self.reach.items():
            before, at, after = index[:axis], index[axis], index[axis + 1 :]
            for place in range(max(at - far, 0), min(at + far + 1, shape[axis])):
                if place != at:
                    offset = (*[0] * len(before), place - at, *[0] * len(after))
                    found[offset] = (*before, place, *after)
        return found

    def walk(self, indices: Sequence[Index], tiles: Sequence[Tile]) -> list[tuple[Index, Tile]]:
        """List all pieces so that each tile runs along the axis with the longest reach."""
        axis = max(self.reach, key=self.reach.__getitem__)
        indices = sorted(indices, key=lambda index: without((axis,), index))
        return [(index, tile) for tile, index in product(tiles, indices)]

    def pieces(self, stack: Stack, places: Sequence[tuple[Index, Tile]]) -> Iterator[Piece]:
        """Read each piece with its neighbours, and keep only what the next may need."""
        prepared: dict[Index, Any] = {}
        ahead: dict[Index, Piece] = {}
        last = None
        for index, tile in places:
            others = self.around(index, stack.layout.stack_shape)
            wanted = [index, *others.values()]
            prepared = {at: prepared[at] for at in wanted if at in prepared and tile == last}
            ahead, last = {at: ahead[at] for at in prepared if at in ahead}, tile
            for at in (at for at in wanted if at not in prepared):
                ahead[at] = stack.piece(at, tile)
                with span(0, 0):
                    prepared[at] = self.prepare(ahead[at])
            near = {offset: prepared[at] for offset, at in others.items()}
            piece = ahead.pop(index) if index in ahead else stack.piece(index, tile)
            yield replace(piece, neighbours=near)
