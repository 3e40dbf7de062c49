"""What a surface or illumination model sees of a plane."""

import numpy as np

from napari_intrinsic.progress import allow_cancel

_DARKEST = 1e-3  # Of white. The logarithm of anything darker is mostly noise and offset.
_PLATEAU = 4  # This many pixels at the very same maximum were clipped.
_DEAD = 8  # Standard deviations of the noise, below the neighbours.
_SAMPLES = 50_000


def exposed(plane: np.ndarray, valid: np.ndarray) -> np.ndarray:
    """Narrow `valid` to the pixels that are neither black nor clipped in every colour."""
    with np.errstate(invalid="ignore", over="ignore"):
        total = plane.sum(axis=0)
    allow_cancel()
    usable = valid & (total > 0)
    total[~usable] = 0
    clipped = usable & (total == total.max())
    return usable & ~clipped if np.count_nonzero(clipped) >= _PLATEAU else usable


def observe(
    plane: np.ndarray, valid: np.ndarray, clean: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """Take the logarithm in which shading and albedo add up.

    Parameters
    ----------
    plane : (C, H, W) ndarray
        The image less its dark level.
    valid : (H, W) ndarray of bool
    clean : (C, H, W) ndarray, optional
        The plane without its noise, to be observed in its place. The plane itself still
        tells which pixels were black or clipped.

    Returns
    -------
    observed : (C, H, W) ndarray of float32
        The logarithm of the image over its white, so a gain has no effect. It is 0 at
        pixels that are not usable.
    usable : (H, W) ndarray of bool
        The valid pixels that say something about the shading.
    """
    usable = exposed(plane, valid)
    return logarithm(plane if clean is None else clean, usable), usable


def logarithm(plane: np.ndarray, usable: np.ndarray) -> np.ndarray:
    """Return `observe`'s log image, for usable pixels that are already known."""
    white, unusable = _white(plane, usable), ~usable
    observed = np.empty(plane.shape, np.float32)
    for colour, out in zip(plane, observed, strict=True):
        allow_cancel()
        np.clip(colour, white * _DARKEST, float(white) / _DARKEST, out=out)
        out[unusable] = white
        np.log(np.divide(out, white, out=out), out=out)
    return observed


def mend_specks(observed: np.ndarray, usable: np.ndarray) -> np.ndarray:
    """Give lone unusable pixels the median of their neighbours, and return them as usable.

    Experts take any hole for an outline, which would sway the shading far around it.
    """
    lone, around = _lone_holes(usable)
    for colour in observed:
        colour[lone] = np.median(colour[around], axis=0)
    mended = usable.copy()
    mended[lone] = True
    return mended


def without_dead_pixels(plane: np.ndarray, valid: np.ndarray, sigma: float) -> np.ndarray:
    """Narrow `valid` by lone black pixels that are too dark for noise of this σ to explain."""
    with np.errstate(invalid="ignore", over="ignore"):
        grey = plane.mean(axis=0)
    lone, around = _lone_holes(valid & (grey > 0))
    alive = valid.copy()
    alive[lone] &= np.median(grey[around], axis=0) < _DEAD * sigma
    return alive


def _lone_holes(usable: np.ndarray) -> tuple[tuple[np.ndarray, ...], tuple[np.ndarray, ...]]:
    """Index the n holes whose four neighbours are usable, and those neighbours as (4, n)."""
    enclosed = usable[:-2, 1:-1] & usable[2:, 1:-1] & usable[1:-1, :-2] & usable[1:-1, 2:]
    rows, columns = (index + 1 for index in np.nonzero(enclosed & ~usable[1:-1, 1:-1]))
    return (rows, columns), (
        np.add.outer([-1, 1, 0, 0], rows),
        np.add.outer([0, 0, -1, 1], columns),
    )


def _white(plane: np.ndarray, usable: np.ndarray) -> np.float32:
    """Return the mean of the brightest tenth but for its top, which a few pixels cannot move."""
    stride = np.count_nonzero(usable) // _SAMPLES | 1
    sample = plane.reshape(len(plane), -1)[:, ::stride][:, usable.ravel()[::stride]]
    levels = np.sort(sample.mean(axis=0, dtype=float))
    white = levels[len(levels) * 9 // 10 : len(levels) * 49 // 50 + 1].mean() if len(levels) else 0
    return np.float32(white if white > 0 else 1)
