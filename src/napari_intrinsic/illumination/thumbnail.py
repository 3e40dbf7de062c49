"""What an illumination model sees of a plane: its logarithm, at a fixed small size."""

import numpy as np

from napari_intrinsic.engine.exposure import exposed
from napari_intrinsic.stacks.tiling import Window

SIDE = 256
"""The thumbnail's height and width, whatever the plane's."""

_LEAST_SAMPLES = 1024  # Along an axis. More would hardly lower the thumbnail's noise.
_BLACK_SHARE = 0.1  # With more than this at or below zero, they are not stray pixels.
_NOISE_REACH = 8.0  # Of the median negative pixel: over five standard deviations.
_WHITE_SHARE = 0.1  # A plateau that covers more than this is paper or empty glass, not a glint.


def sampling(shape: tuple[int, ...]) -> Window:
    """Choose the rows and columns of a plane that its thumbnail is made from."""
    strides = [max(1, size // _LEAST_SAMPLES) for size in shape]
    rows, columns = (slice((n - 1) % k // 2, n, k) for n, k in zip(shape, strides, strict=True))
    return rows, columns


def thumbnail(plane: np.ndarray, valid: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Average the pixels that say something about the light, and take the logarithm.

    Returns
    -------
    observed : (1, SIDE, SIDE) ndarray of float32
    usable : (SIDE, SIDE) ndarray of bool
        Where there was a valid pixel that is neither black nor clipped.
    """
    with np.errstate(invalid="ignore", over="ignore"):
        grey = plane[0] if len(plane) == 1 else plane.mean(axis=0)
    lit = valid & (grey > _black(grey[::3, ::3][valid[::3, ::3]])) & (grey < np.inf)
    usable = exposed(grey[np.newaxis], lit)
    if np.count_nonzero(usable) < (1 - _WHITE_SHARE) * np.count_nonzero(lit):
        usable = lit
    scaled = np.zeros(grey.shape, np.float32)
    np.divide(grey, grey.max(where=usable, initial=0), out=scaled, where=usable)
    sums, counts = _binned(scaled), _binned(usable)
    seen = sums > 0
    observed = np.divide(sums, counts, out=np.ones_like(sums), where=seen)
    return np.log(observed, out=observed)[np.newaxis], seen


def _black(sample: np.ndarray) -> float:
    """Return the level up to which pixels are black: zero, or the reach of noise about zero.

    With no background light, the positive half of that noise would pass for a background.
    """
    below = sample[sample <= 0]
    if len(below) <= _BLACK_SHARE * len(sample):
        return 0.0
    reach = -_NOISE_REACH * float(np.median(below))
    mirrored = np.count_nonzero((sample > 0) & (sample <= reach)) > len(below) / 2
    return reach if mirrored and reach < sample.max() / 3 else 0.0


def _binned(plane: np.ndarray) -> np.ndarray:
    """Sum over `SIDE` bins along each axis. A shorter axis has its pixels repeated."""
    for axis in (1, 0):
        if (size := plane.shape[axis]) != SIDE:
            starts = np.arange(SIDE) * size // SIDE
            plane = np.add.reduceat(plane, starts, axis=axis, dtype=np.float32)
    return plane.astype(np.float32, copy=False)
