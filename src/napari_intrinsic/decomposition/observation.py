"""What a surface or illumination model sees of a plane."""

import numpy as np

from napari_intrinsic.engine.bad_pixels import interpolate_bad_pixels
from napari_intrinsic.engine.exposure import exposed
from napari_intrinsic.noise.patches import draw_pixels
from napari_intrinsic.parallel import in_bands

_DARKEST = 1e-3  # Of white. The logarithm of anything darker is mostly noise and offset.
_SAMPLES = 50_000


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
    white, observed = _white(plane, usable), np.empty(plane.shape, np.float32)

    def band(rows: slice) -> None:
        out = observed[:, rows]
        np.clip(plane[:, rows], white * _DARKEST, float(white) / _DARKEST, out=out)
        if not usable[rows].all():
            np.copyto(out, white, where=~usable[rows])
        np.log(np.divide(out, white, out=out), out=out)

    in_bands(band, usable.shape)
    return observed


def observe_interpolated(plane: np.ndarray, usable: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return the `logarithm` and its usable pixels, with lone holes interpolated.

    Experts take any hole for an outline, which would sway the shading far around it.
    """
    return interpolate_bad_pixels(logarithm(plane, usable), usable, overwrite=True)


def _white(plane: np.ndarray, usable: np.ndarray) -> np.float32:
    """Return the mean of the brightest tenth but for its top, which a few pixels cannot move."""
    pixels = draw_pixels(plane, usable, int(np.count_nonzero(usable)) // _SAMPLES | 1).values
    levels = np.sort(pixels.mean(axis=1, dtype=float))
    white = levels[len(levels) * 9 // 10 : len(levels) * 49 // 50 + 1].mean() if len(levels) else 0
    return np.float32(white if white > 0 else 1)
