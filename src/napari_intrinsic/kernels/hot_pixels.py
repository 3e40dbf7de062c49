"""Find lone pixels that stand above their neighbours more sharply than any optics allow."""

import numpy as np

from napari_intrinsic.kernels.driver import helper, serial

# Neither is whole, so that counts never tie with them and rounding decides nothing.
OVER_RANGE = np.float32(2.001)
"""A spike exceeds its neighbours by this many times their own range."""

OVER_SHOULDER = np.float32(8.001)
"""And by this many times their rise above the pixels beyond, as no spot of σ ≥ 0.5 does."""


@helper
def _middle(a: float, b: float, c: float, d: float) -> float:
    """Return the median of four."""
    return (max(min(a, b), min(c, d)) + min(max(a, b), max(c, d))) * np.float32(0.5)


@serial
def find_spikes(padded: np.ndarray, excess: np.ndarray, around: np.ndarray) -> None:
    """Write each spike's excess, or else zero, and the median of each pixel's neighbours.

    The plane is `padded` by two. The excess is over the second highest of eight, so that spikes
    may come in pairs. With no branches the loop is vectorised.
    """
    for y in range(len(excess)):
        top, above, row = padded[y], padded[y + 1], padded[y + 2]
        below, bottom, out, middle = padded[y + 3], padded[y + 4], excess[y], around[y]
        for x in range(len(out)):
            highest = lowest = row[x + 1]
            second = np.float32(-np.inf)
            for other in (
                row[x + 3],
                above[x + 1],
                above[x + 2],
                above[x + 3],
                below[x + 1],
                below[x + 2],
                below[x + 3],
            ):
                second, highest = max(second, min(other, highest)), max(highest, other)
                lowest = min(lowest, other)
            near = _middle(above[x + 2], below[x + 2], row[x + 1], row[x + 3])
            far = _middle(top[x + 2], bottom[x + 2], row[x], row[x + 4])
            least = max(OVER_RANGE * (second - lowest), OVER_SHOULDER * (near - far))
            height = row[x + 2] - second
            out[x], middle[x] = height if height > least else np.float32(0), near
