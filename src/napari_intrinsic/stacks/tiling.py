"""Cut a large plane into overlapping tiles, so that the memory of work on it stays bounded."""

import math
from itertools import pairwise, product
from typing import NamedTuple

Window = tuple[slice, slice]
"""Rows and columns of a plane."""


class Tile(NamedTuple):
    """A part of a plane.

    Attributes
    ----------
    outer
        Its place in the plane, with its halo.
    own
        Its place in the plane, without the halo.
    inner
        The place of `own` within `outer`.
    """

    outer: Window
    own: Window
    inner: Window


WHOLE = Tile(*[(slice(0, None), slice(0, None))] * 3)
"""The tile that is all of a plane."""

LARGEST_WHOLE = 2**25
"""In pixels. A larger plane is read and worked on in tiles, where the task allows it."""


class Tiling(NamedTuple):
    """The arguments of `tiles`, for a function that looks only nearby."""

    most_pixels: int = 2**22
    halo: int = 0
    align: int = 1024  # Tiles then fill whole chunks of a Zarr result.


def tiles(shape: tuple[int, ...], most_pixels: int, halo: int, align: int) -> list[Tile]:
    """List the tiles of at most about `most_pixels` that cover a plane with least overlap.

    Each starts at a multiple of `align`, so that their pyramids coincide.
    """
    height, width = shape
    count, halo = math.ceil(height * width / most_pixels), math.ceil(halo / align) * align
    down, across = min(
        ((rows, math.ceil(count / rows)) for rows in range(1, count + 1)),
        key=lambda grid: (grid[0] - 1) * width + (grid[1] - 1) * height,
    )
    cuts = list(product(_cuts(height, down, halo, align), _cuts(width, across, halo, align)))
    return [Tile(*zip(*cut, strict=True)) for cut in cuts]


def _cuts(size: int, count: int, halo: int, align: int) -> list[tuple[slice, slice, slice]]:
    edges = {size * index // count // align * align for index in range(count)}
    cuts = []
    for start, stop in pairwise([*sorted(edges), size]):
        first = max(start - halo, 0)
        outer, inner = slice(first, min(stop + halo, size)), slice(start - first, stop - first)
        cuts.append((outer, slice(start, stop), inner))
    return cuts
