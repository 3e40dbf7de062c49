"""Square tiles of a plane, from which its noise is measured."""

import math
from functools import cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft

from napari_intrinsic.parallel import in_bands
from napari_intrinsic.progress import allow_cancel

_MOST_PIXELS = {1: 2**19, 3: 2**18}  # Measured in a plane of any size, by its colours.
_FEWEST_TILES = 1500  # Tiles overlap in a small plane, to come nearer to this many.
_PATCH = 8


def sample_tiles(plane: np.ndarray, valid: np.ndarray, size: int) -> np.ndarray:
    """Return (n, C, size, size) tiles of valid pixels, spread evenly over a plane.

    Tiles that hold a constant patch are left out. Padding and saturation have no noise,
    and say nothing of the noise elsewhere.
    """
    allow_cancel()
    if min(valid.shape) < size:
        return np.empty((0, len(plane), size, size), np.float32)
    area = np.count_nonzero(valid)
    across = max(round(min(size, math.sqrt(area / _FEWEST_TILES)) / _PATCH), 1)
    down = across
    if (sparseness := area / _MOST_PIXELS[len(plane)]) > 1:
        across = round(size * math.sqrt(sparseness) / _PATCH)
        down = round(size**2 * sparseness / _PATCH**2 / across)
    # All tiles lie alike on a JPEG's blocks, and across them: within one, noise is often lost.
    first = _PATCH // 2 * (min(valid.shape) >= size + _PATCH)
    stride = np.s_[first :: _PATCH * down, first :: _PATCH * across]
    covered = sliding_window_view(valid, (size, size))[stride]
    whole = covered[..., 0, 0] if area == valid.size else covered.all(axis=(2, 3))
    windows = np.moveaxis(sliding_window_view(plane, (size, size), axis=(1, 2)), 0, 2)
    tiles = windows[stride][whole]
    count = size // _PATCH
    patches = tiles.reshape(len(tiles), len(plane), count, _PATCH, count, _PATCH).swapaxes(3, 4)
    # Two corners settle nearly every patch, at a fraction of the cost.
    constant = (patches[..., 0, 0] == patches[..., -1, -1]).all(axis=1)
    doubtful = np.moveaxis(patches, 1, 3)[constant]
    constant[constant.copy()] = (doubtful == doubtful[..., :1, :1]).all(axis=(1, 2, 3))
    return tiles[~constant.any(axis=(1, 2))] if constant.any() else tiles


def spread_sample(plane: np.ndarray, valid: np.ndarray, count: int) -> np.ndarray:
    """Return (C, n) valid pixels from all over a plane: about `count`, if there are so many."""
    stride = np.count_nonzero(valid) // count | 1
    kept = valid.ravel()[::stride]
    pixels = np.flatnonzero(kept) * stride if kept.any() else np.flatnonzero(valid)[::stride]
    return plane.reshape(len(plane), -1)[:, pixels]


def blockiness(tiles: np.ndarray) -> float:
    """Say how far differences gather on every eighth column of (n, 16, 16) tiles, as in a JPEG.

    Without blocks that is 1.
    """
    if not len(tiles):
        return 1.0
    differences = np.square(np.diff(tiles, axis=2), dtype=np.float64).sum(axis=1)
    shares = np.mean(differences / (differences.mean(axis=1, keepdims=True) + 1e-300), axis=0)
    return float(max(*(shares[: _PATCH - 1] + shares[_PATCH:]) / 2, shares[_PATCH - 1], 1))


@cache
def _cosines(size: int) -> np.ndarray:
    return fft.dct(np.eye(size, dtype=np.float32), norm="ortho")


def cosine_power(tiles: np.ndarray) -> np.ndarray:
    """Return the squared cosine coefficients of (n, size, size) tiles, as (n, size²).

    Each tile's mean is taken off first, so the first coefficient is zero.
    """
    size = tiles.shape[-1]
    power = np.empty((len(tiles), size * size), tiles.dtype)

    def transform(some: slice) -> None:
        centred = tiles[some] - tiles[some].mean(axis=(1, 2), keepdims=True)
        cosines = _cosines(size).astype(tiles.dtype)
        np.square(cosines.T @ centred @ cosines, out=power[some].reshape(centred.shape))

    in_bands(transform, power.shape)
    return power
