"""Find lone pixels that stand far above their neighbours."""

import numpy as np

from napari_intrinsic.kernels.driver import serial

OVER_RANGE = np.float32(2.001)
"""A spike exceeds its neighbours by this many times their own range. Counts never tie with it."""


@serial
def find_spikes(padded: np.ndarray, excess: np.ndarray) -> None:
    """Write each spike's excess, or else zero, for a plane that is `padded` by two.

    The excess is over the second highest of eight, so that spikes may come in pairs. With no
    branches the loop is vectorised.
    """
    for y in range(len(excess)):
        up, row, down, out = padded[y + 1, 1:], padded[y + 2, 1:], padded[y + 3, 1:], excess[y]
        for x in range(len(out)):
            highest = lowest = row[x]
            second = np.float32(-np.inf)
            for other in row[x + 2], up[x], up[x + 1], up[x + 2], down[x], down[x + 1], down[x + 2]:
                second, highest = max(second, min(other, highest)), max(highest, other)
                lowest = min(lowest, other)
            height = row[x + 1] - second
            out[x] = height if height > OVER_RANGE * (second - lowest) else np.float32(0)
