"""All that measuring the noise needs of a plane, drawn from it whole or tile by tile."""

from collections.abc import Sequence
from typing import NamedTuple, Self

import numpy as np

from napari_intrinsic.engine.bad_pixels import interpolate_bad_pixels
from napari_intrinsic.noise.patches import LARGE, SMALL, Census, Drawn, draw_patches, draw_pixels
from napari_intrinsic.stacks.tiling import WHOLE, Tile

_PIXELS = 2**15  # Over which σ is averaged.


class Sample(NamedTuple):
    """Small and large patches (n, C, size, size), pixels (n, C), and the first valid pixels."""

    small: np.ndarray
    large: np.ndarray
    pixels: np.ndarray
    first: np.ndarray

    @classmethod
    def of(cls, plane: np.ndarray, valid: np.ndarray) -> Self:
        """Draw the sample of a whole plane (C, H, W)."""
        return cls.joined([draw(plane, valid)])

    @classmethod
    def joined(cls, tiles: Sequence[Sequence[Drawn]]) -> Self:
        """Join what `draw` gave for each tile of a plane."""
        return cls(*map(Drawn.joined, zip(*tiles, strict=True)))


def count(plane: np.ndarray, valid: np.ndarray, tile: Tile) -> Census:
    """Return a tile's part of the census that `draw` needs."""
    return Census.of(*interpolate_bad_pixels(plane, valid), tile)


def draw(
    plane: np.ndarray,
    valid: np.ndarray,
    census: Census | None = None,
    tile: Tile = WHOLE,
    shape: tuple[int, ...] | None = None,
) -> list[Drawn]:
    """Draw a tile's part of the `Sample`, given the census and shape of its plane."""
    # A bad pixel would cost every patch around it, which in a small plane sways the estimate.
    plane, valid = interpolate_bad_pixels(plane, valid)
    census, shape = census or Census.of(plane, valid), shape or valid.shape
    own = valid[tile.inner]
    row, column = (
        np.array([at])[: int(own.any())] for at in divmod(int(own.argmax()), own.shape[1])
    )
    place = (tile.own[0].start + row) * shape[1] + tile.own[1].start + column
    return [
        *(draw_patches(plane, valid, n, census, tile, shape) for n in (SMALL, LARGE)),
        draw_pixels(plane, valid, census.valid // _PIXELS | 1, tile, shape[1]),
        Drawn(plane[:, *tile.inner][:, row, column].T, place),
    ]
