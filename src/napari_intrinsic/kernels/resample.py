"""Move channels between the levels of a pyramid."""

import numpy as np
from numba import prange

from napari_intrinsic.kernels.driver import helper, parallel

BAND = 64
"""Rows of the output in one block."""

Blend = tuple[np.ndarray, np.ndarray]
"""For each output position on an axis, two input positions (n, 2) and their shares."""


@helper
def _resample_band(
    top: int, source: np.ndarray, rows: Blend, columns: Blend, out: np.ndarray
) -> None:
    line = np.empty(source.shape[1], np.float32)
    for y in range(top, min(top + BAND, len(out))):
        upper, lower = source[rows[0][y, 0]], source[rows[0][y, 1]]
        upper_share, lower_share = rows[1][y, 0], rows[1][y, 1]
        for x in range(len(line)):
            line[x] = upper_share * upper[x] + lower_share * lower[x]
        positions, shares = columns
        for x in range(out.shape[1]):
            out[y, x] += shares[x, 0] * line[positions[x, 0]] + shares[x, 1] * line[positions[x, 1]]


@parallel
def resample(
    start: int,
    stop: int,
    channels: np.ndarray,
    source: np.ndarray,
    rows: Blend,
    columns: Blend,
    out: np.ndarray,
) -> None:
    """Add the resampled `channels` of `source` to those of `out`, a band at a time."""
    for band in prange(start, stop):
        for channel in channels:
            _resample_band(np.int64(band) * BAND, source[channel], rows, columns, out[channel])
