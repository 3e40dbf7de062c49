"""The spectrum of noise, summed up in six bands of the cosine transform.

The bands are the finest octave across, down and in both directions, the next two
octaves, and all that is coarser. White noise has the same variance in each.
"""

from functools import cache

import numpy as np

SHARES = np.array([16, 16, 16, 12, 3, 1]) / 64
"""The part of the spectrum that each band covers, and so its part in a pixel's variance."""

WHITE = (1.0,) * len(SHARES)


@cache
def band_map(size: int) -> np.ndarray:
    """Give the band of each coefficient of a square cosine transform."""
    down, across = np.indices((size, size)) / size
    finest = (across >= 0.5) + 2 * (down >= 0.5) - 1
    coarser = 5 - np.digitize(np.maximum(down, across), [1 / 8, 1 / 4])
    return np.where(finest >= 0, finest, coarser)


def band_conditions(spectrum: tuple[float, ...] | np.ndarray) -> list[float]:
    """Tell a noise model the bands' variances, which are relative to a pixel's."""
    return list(0.5 * np.log(np.maximum(spectrum, 0.01)))
