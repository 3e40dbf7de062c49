"""Brightness profiles, by which a user sees whether a correction worked."""

import numpy as np

_POINTS, _SAMPLES = 48, 5  # Points on a curve, and the lines that are sampled for each.

SIDE = _POINTS * _SAMPLES
"""A plane may first be subsampled to this."""

Curve = tuple[np.ndarray, np.ndarray]


def profiles(before: np.ndarray, after: np.ndarray) -> dict[str, Curve]:
    """Return the median brightness of a plane along x and y, before and after its correction.

    The planes are (H, W, C). Each curve holds positions, and
    brightness as a share of the plane's mean profile, both in per cent.
    """
    positions = (np.arange(_POINTS) + 0.5) * (100 / _POINTS)
    curves = {}
    for axis, name in ((1, "x"), (0, "y")):
        for when, plane in (("before", before), ("after", after)):
            strips = np.moveaxis(_sample(plane), axis, 0).reshape(_POINTS, -1)
            medians = np.ma.median(np.ma.masked_invalid(strips), axis=1)
            level = np.ma.filled(np.abs(medians).mean(), 0) or 1
            curves[f"{name} {when}"] = positions, np.ma.filled(100 * medians / level, np.nan)
    return curves


def _sample(plane: np.ndarray) -> np.ndarray:
    rows, columns = np.ix_(*(np.arange(SIDE) * size // SIDE for size in plane.shape[:2]))
    with np.errstate(invalid="ignore"):
        return plane[rows, columns].mean(axis=-1, dtype=float)
