"""Square tiles of a plane, from which its noise is measured."""

import math
from functools import cache

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import fft

_MOST_PIXELS = 2**20  # Measured in a plane of any size.
_FEWEST_TILES = 1500  # Tiles overlap in a small plane, to come nearer to this many.
_PATCH = 8


def sample_tiles(plane: np.ndarray, valid: np.ndarray, size: int) -> np.ndarray:
    """Return (n, C, size, size) tiles of valid pixels, spread evenly over a plane.

    Tiles that hold a constant patch are left out. Padding and saturation have no noise,
    and say nothing of the noise elsewhere.
    """
    if min(valid.shape) < size:
        return np.empty((0, len(plane), size, size), np.float32)
    area = np.count_nonzero(valid)
    step = max(size * math.sqrt(area / _MOST_PIXELS), min(size, math.sqrt(area / _FEWEST_TILES)))
    stride = (slice(None, None, max(round(step), size // 4)),) * 2
    whole = sliding_window_view(valid, (size, size))[stride].all(axis=(2, 3))
    windows = np.moveaxis(sliding_window_view(plane, (size, size), axis=(1, 2)), 0, 2)
    tiles = windows[stride][whole]
    count = size // _PATCH
    patches = tiles.reshape(len(tiles), len(plane), count, _PATCH, count, _PATCH).swapaxes(3, 4)
    constant = (patches == patches[..., :1, :1]).all(axis=(1, 4, 5))
    return tiles[~constant.any(axis=(1, 2))]


@cache
def _cosines(size: int) -> np.ndarray:
    return fft.dct(np.eye(size, dtype=np.float32), norm="ortho")


def cosine_power(tiles: np.ndarray) -> np.ndarray:
    """Return the squared cosine coefficients of (n, size, size) tiles, as (n, size²).

    Each tile's mean is taken off first, so the first coefficient is zero.
    """
    size = tiles.shape[-1]
    centred = tiles - tiles.mean(axis=(1, 2), keepdims=True)
    return np.square(_cosines(size).T @ centred @ _cosines(size)).reshape(-1, size * size)
