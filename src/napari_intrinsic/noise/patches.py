"""Square patches of a plane, from which its noise is measured.

They lie on one lattice over the whole plane, so its tiles give the same patches as the plane does.
"""

import math
from collections.abc import Sequence
from functools import cache
from typing import NamedTuple, Self

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft

from napari_intrinsic.parallel import in_bands
from napari_intrinsic.progress import allow_cancel
from napari_intrinsic.stacks.tiling import WHOLE, Tile

SMALL, LARGE = 8, 16
"""The sides of the patches that are drawn."""

_MOST_PIXELS = 2**19  # Measured in a grey plane of any size, and half as many in colour.
_FEWEST_PATCHES = 1500  # Patches overlap in a small plane, to come nearer to this many.
_BLOCK = 8
_PROBED = 32  # One block in each square of this side says whether the square is padding.
_SPARSE = 8  # Times the specimen's area, from which a plane is mostly padding.


class Drawn(NamedTuple):
    """Pixels or patches, and the flat index of each in its plane."""

    values: np.ndarray
    places: np.ndarray

    @classmethod
    def joined(cls, parts: Sequence[Self]) -> np.ndarray:
        """Return the values from all tiles of a plane, in the order of their places."""
        if len(parts) == 1:
            return parts[0].values
        values, places = map(np.concatenate, zip(*parts, strict=True))
        return values[np.argsort(places)]


class Census(NamedTuple):
    """How many of a plane's pixels are valid, and about how many of them are not padding."""

    valid: int
    varied: int

    @classmethod
    def of(cls, plane: np.ndarray, valid: np.ndarray, tile: Tile = WHOLE) -> Self:
        """Count a plane (C, H, W), or a tile's own pixels."""
        plane, valid = plane[:, *tile.inner], valid[tile.inner]
        return cls(int(np.count_nonzero(valid)), int(_varied(plane, valid).sum()) * _PROBED**2)

    def __add__(self, other: Self) -> Self:  # type: ignore[override]
        return type(self)(self.valid + other.valid, self.varied + other.varied)


def _varied(plane: np.ndarray, valid: np.ndarray) -> np.ndarray:
    """Say for each square whether its first block is valid and not constant."""
    if min(valid.shape) < _BLOCK:
        return np.zeros((0, 0), bool)
    blocks = sliding_window_view(plane, (_BLOCK, _BLOCK), axis=(1, 2))[:, ::_PROBED, ::_PROBED]
    varied = (blocks != blocks[..., :1, :1]).any(axis=(0, 3, 4))
    return varied & valid[::_PROBED, ::_PROBED][: len(varied), : varied.shape[1]]


def draw_patches(
    plane: np.ndarray,
    valid: np.ndarray,
    size: int,
    census: Census,
    tile: Tile = WHOLE,
    shape: tuple[int, ...] | None = None,
) -> Drawn:
    """Return (n, C, size, size) patches of valid pixels, spread evenly over a plane or a tile.

    Patches that hold a constant block are left out. Padding and saturation have no noise,
    and say nothing of the noise elsewhere. `census` and `shape` are those of the whole plane.
    """
    allow_cancel()
    shape, area = shape or valid.shape, census.valid
    most = _MOST_PIXELS // (1 if len(plane) == 1 else 2)
    if min(valid.shape) < size:
        return Drawn(np.empty((0, len(plane), size, size), np.float32), np.empty(0, int))
    if area > most and 0 < _SPARSE * census.varied < area:
        # The lattice is for the specimen alone, which might else lie between its points.
        varied = np.pad(_varied(plane, valid), (0, 1)).repeat(_PROBED, 0).repeat(_PROBED, 1)
        valid, area = valid & varied[: len(valid), : valid.shape[1]], census.varied
    across = down = max(round(min(size, math.sqrt(area / _FEWEST_PATCHES)) / _BLOCK), 1)
    if (sparseness := area / most) > 1:
        across = round(size * math.sqrt(sparseness) / _BLOCK)
        down = round(size**2 * sparseness / _BLOCK**2 / across)
    # All patches lie alike on a JPEG's blocks, and across them: within one, noise is often lost.
    first = _BLOCK // 2 * (min(shape) >= size + _BLOCK)
    lattice = tuple(
        slice(inner.start + (first - own.start) % (_BLOCK * step), inner.stop, _BLOCK * step)
        for own, inner, step in zip(tile.own, tile.inner, (down, across), strict=True)
    )
    covered = sliding_window_view(valid, (size, size))[lattice]
    whole = covered[..., 0, 0] if valid.all() else covered.all(axis=(2, 3))
    windows = np.moveaxis(sliding_window_view(plane, (size, size), axis=(1, 2)), 0, 2)
    patches = windows[lattice][whole]
    rows, columns = (
        outer.start + line.start + line.step * points
        for outer, line, points in zip(tile.outer, lattice, np.nonzero(whole), strict=True)
    )
    drawn, count = Drawn(patches, rows * shape[1] + columns), size // _BLOCK
    blocks = patches.reshape(len(patches), len(plane), count, _BLOCK, count, _BLOCK).swapaxes(3, 4)
    # Two corners settle nearly every block, at a fraction of the cost.
    constant = (blocks[..., 0, 0] == blocks[..., -1, -1]).all(axis=1)
    doubtful = np.moveaxis(blocks, 1, 3)[constant]
    constant[constant.copy()] = (doubtful == doubtful[..., :1, :1]).all(axis=(1, 2, 3))
    return Drawn(*(part[~constant.any(axis=(1, 2))] for part in drawn)) if constant.any() else drawn


def draw_pixels(
    plane: np.ndarray, valid: np.ndarray, stride: int, tile: Tile = WHOLE, width: int | None = None
) -> Drawn:
    """Return (n, C) valid pixels: those whose flat index in the plane is a multiple of `stride`."""
    plane, valid = plane[:, *tile.inner], valid[tile.inner]
    starts = (tile.own[0].start + np.arange(len(valid))) * (width or valid.shape[1])
    starts += tile.own[1].start
    columns = (-starts % stride)[:, None] + np.arange(0, valid.shape[1], stride)
    rows, points = np.nonzero(columns < valid.shape[1])
    columns = columns[rows, points]
    if (kept := valid[rows, columns]).any():
        rows, columns = rows[kept], columns[kept]
    else:
        rows, columns = (line[::stride] for line in np.nonzero(valid))
    return Drawn(plane[:, rows, columns].T, starts[rows] + columns)


def blockiness(patches: np.ndarray) -> float:
    """Say how far differences gather on every eighth column of (n, 16, 16) patches, as in a JPEG.

    Without blocks that is 1.
    """
    if not len(patches):
        return 1.0
    differences = np.square(np.diff(patches, axis=2), dtype=np.float64).sum(axis=1)
    shares = np.mean(differences / (differences.mean(axis=1, keepdims=True) + 1e-300), axis=0)
    return float(max(*(shares[: _BLOCK - 1] + shares[_BLOCK:]) / 2, shares[_BLOCK - 1], 1))


@cache
def _cosines(size: int) -> np.ndarray:
    return fft.dct(np.eye(size, dtype=np.float32), norm="ortho")


def cosine_power(patches: np.ndarray) -> np.ndarray:
    """Return the squared cosine coefficients of (n, size, size) patches, as (n, size²).

    Each patch's mean is taken off first, so the first coefficient is zero.
    """
    size = patches.shape[-1]
    power = np.empty((len(patches), size * size), patches.dtype)

    def transform(some: slice) -> None:
        centred = patches[some] - patches[some].mean(axis=(1, 2), keepdims=True)
        cosines = _cosines(size).astype(patches.dtype)
        np.square(cosines.T @ centred @ cosines, out=power[some].reshape(centred.shape))

    in_bands(transform, power.shape)
    return power
