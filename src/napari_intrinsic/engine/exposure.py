"""Which pixels are neither black nor clipped, and so say something about the light."""

import numpy as np

from napari_intrinsic.parallel import in_bands

_PLATEAU = 4  # This many pixels at the very same maximum were clipped.


def exposed(plane: np.ndarray, valid: np.ndarray) -> np.ndarray:
    """Narrow `valid` to the pixels that are neither black nor clipped in every colour."""
    usable = np.empty(valid.shape, bool)

    def brightest(rows: slice) -> tuple[float, int, slice]:
        total = colour_sum(plane[:, rows])
        lit = np.logical_and(valid[rows], total > 0, out=usable[rows])
        top = total.max() if lit.all() else np.where(lit, total, 0).max()
        return top, int(np.count_nonzero(lit & (total == top))), rows

    bands = in_bands(brightest, valid.shape)
    white = max(top for top, _, _ in bands)
    clipped = [(count, rows) for top, count, rows in bands if top == white]
    if sum(count for count, _ in clipped) >= _PLATEAU:
        for _, rows in clipped:
            usable[rows] &= colour_sum(plane[:, rows]) != white
    return usable


def colour_sum(plane: np.ndarray) -> np.ndarray:
    """Add up the colours of a plane (C, H, W)."""
    with np.errstate(invalid="ignore", over="ignore"):
        return plane[0] if len(plane) == 1 else plane.sum(axis=0)
