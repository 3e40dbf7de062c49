"""Lone invalid pixels, which are better interpolated than treated as holes."""

import numpy as np

Pixels = tuple[np.ndarray, np.ndarray]


def find_bad_pixels(valid: np.ndarray) -> tuple[Pixels, Pixels]:
    """Index the n invalid pixels whose four neighbours are valid, and those as (4, n)."""
    holes = ~valid[1:-1, 1:-1]
    if holes.any():
        holes &= valid[:-2, 1:-1] & valid[2:, 1:-1] & valid[1:-1, :-2] & valid[1:-1, 2:]
    rows, columns = (index + 1 for index in np.divmod(np.flatnonzero(holes), holes.shape[1] or 1))
    around = np.add.outer([-1, 1, 0, 0], rows), np.add.outer([0, 0, -1, 1], columns)
    return (rows, columns), around


def interpolate_bad_pixels(
    plane: np.ndarray, valid: np.ndarray, *, overwrite: bool = False
) -> tuple[np.ndarray, np.ndarray]:
    """Give the bad pixels of a plane (C, H, W) the median of their neighbours, and make them valid.

    If there are any, `valid` is copied and, without `overwrite`, so is the plane.
    """
    bad, around = find_bad_pixels(valid)
    if bad[0].size:
        plane, valid = plane if overwrite else plane.copy(), valid.copy()
        plane[:, *bad], valid[bad] = np.median(plane[:, *around], axis=1), True
    return plane, valid
