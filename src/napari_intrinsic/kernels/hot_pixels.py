"""Find lone pixels that stand above their neighbours more sharply than any optics allow."""

import numpy as np

from napari_intrinsic.kernels.driver import helper, serial

# Neither is whole, so that counts never tie with them and rounding decides nothing.
OVER_RANGE = 2.001
"""A spike exceeds its neighbours by this many times their own range."""

OVER_SHOULDER = 8.001
"""And by this many times their rise above the pixels beyond, as no spot of σ ≥ 0.5 does."""


@helper
def _at(plane: np.ndarray, y: int, x: int) -> float:
    """Return a pixel of the plane, which is mirrored at its edge."""
    height, width = plane.shape
    return plane[height - 1 - abs(height - 1 - abs(y)), width - 1 - abs(width - 1 - abs(x))]


@helper
def _middle(plane: np.ndarray, y: int, x: int, far: int) -> float:
    """Return the median of the four pixels at some distance."""
    a, b = _at(plane, y - far, x), _at(plane, y + far, x)
    c, d = _at(plane, y, x - far), _at(plane, y, x + far)
    return (max(min(a, b), min(c, d)) + min(max(a, b), max(c, d))) / 2


@serial
def find_spikes(plane: np.ndarray, least: float, excess: np.ndarray, around: np.ndarray) -> None:
    """Write each spike's excess, if that is over `least`, and the median of its neighbours.

    The excess is over the second highest of eight, so that spikes may come in pairs.
    """
    height, width = plane.shape
    for y in range(height):
        above, below = plane[abs(y - 1)], plane[height - 1 - abs(height - 2 - y)]
        for x in range(width):
            value = plane[y, x]
            if value - min(above[x], below[x]) <= least:
                continue
            highest, second, lowest = -np.inf, -np.inf, np.inf
            for place in range(9):
                if place != 4:
                    other = _at(plane, y + place // 3 - 1, x + place % 3 - 1)
                    second, highest = max(second, min(other, highest)), max(highest, other)
                    lowest = min(lowest, other)
            if value - second > max(least, OVER_RANGE * (second - lowest)):
                near = _middle(plane, y, x, np.int64(1))
                if value - second > OVER_SHOULDER * (near - _middle(plane, y, x, np.int64(2))):
                    excess[y, x], around[y, x] = value - second, near
