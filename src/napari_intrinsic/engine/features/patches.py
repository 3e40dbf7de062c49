"""The grey images from which the thesis's estimators cut their patches (section 3.4)."""

import numpy as np
from scipy import ndimage

from napari_intrinsic.engine.features.colour import brightness

_BINOMIAL = np.array([1, 4, 6, 4, 1]) / 16


def plain(observed: np.ndarray, valid: np.ndarray) -> np.ndarray:
    """Give the grey image as the only channel. Invalid pixels copy the nearest valid one."""
    grey = brightness(observed)
    if valid.any() and not valid.all():
        nearest = ndimage.distance_transform_edt(
            ~valid, return_distances=False, return_indices=True
        )
        grey = grey[tuple(nearest)]
    return grey[None].astype(np.float32)


def multiscale(observed: np.ndarray, valid: np.ndarray) -> np.ndarray:
    """Give a three-level Laplacian pyramid with no downsampling, finest level first.

    The levels add up to the grey image, and 3×3 pixels of each stand for 11×11 of it.
    """
    grey = plain(observed, valid)[0]
    once = _blur(grey)
    twice = _blur(once)
    return np.stack([grey - once, once - twice, twice])


def _blur(image: np.ndarray) -> np.ndarray:
    for axis in (0, 1):
        image = ndimage.correlate1d(image, _BINOMIAL, axis, mode="nearest")
    return image
