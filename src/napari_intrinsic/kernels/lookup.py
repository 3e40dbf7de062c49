"""Apply a piecewise-linear curve to many values."""

import numpy as np

from napari_intrinsic.kernels.driver import serial

BUCKETS = 2048


@serial
def look_up(values: np.ndarray, knots: np.ndarray, heights: np.ndarray, out: np.ndarray) -> None:
    """Interpolate like `numpy.interp`, but carry the two end pieces on outside the knots.

    Noisy values defeat a search's branch prediction, so a table says where to start.
    """
    last = len(knots) - 2
    slopes, starts = np.empty(last + 1), np.empty(BUCKETS, np.int64)
    for piece in range(last + 1):
        slopes[piece] = (heights[piece + 1] - heights[piece]) / (knots[piece + 1] - knots[piece])
    scale, piece = BUCKETS / (knots[-1] - knots[0]), 0
    for bucket in range(BUCKETS):
        while piece < last and (knots[piece + 1] - knots[0]) * scale <= bucket:
            piece += 1
        starts[bucket] = piece
    for index in range(len(values)):
        value = np.float64(values[index])
        place = (value - knots[0]) * scale
        piece = starts[int(min(place, BUCKETS - 1.0)) if place > 0 else 0]
        while piece < last and knots[piece + 1] < value:
            piece += 1
        out[index] = heights[piece] + (value - knots[piece]) * slopes[piece]
