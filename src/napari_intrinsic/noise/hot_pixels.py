"""Hot pixels: spikes that neither the noise nor a real spot can explain."""

import numpy as np

from napari_intrinsic.kernels.hot_pixels import find_spikes
from napari_intrinsic.noise.curve import NoiseCurve
from napari_intrinsic.parallel import in_bands

_SIGMAS, _GAINS = 5.0, 6.0  # The noise reaches this many σ, plus this many photons.


def without_hot_pixels(plane: np.ndarray, curve: NoiseCurve, passes: int = 3) -> np.ndarray:
    """Return a plane (H, W) whose hot pixels have their neighbours' median; itself if none do.

    Each of the `passes` uncovers some that were hidden by hot neighbours.
    """
    if min(plane.shape) < 3 or not passes:
        return plane
    least = _SIGMAS * np.sqrt(min(curve.variances)) + _GAINS * curve.gain

    def band(rows: slice) -> tuple[np.ndarray, np.ndarray]:
        top = max(rows.start - 2, 0)
        part = np.ascontiguousarray(plane[top : rows.stop + 2], np.float32)
        excess, around = np.zeros((2, *part.shape), np.float32)
        find_spikes(part, least, excess, around)
        own = slice(rows.start - top, rows.stop - top)
        places = np.flatnonzero(excess[own] > 0)
        levels = around[own].flat[places]
        reach = _SIGMAS * np.sqrt(curve.variance(levels)) + _GAINS * curve.gain
        hot = excess[own].flat[places] > reach
        return places[hot] + rows.start * plane.shape[1], levels[hot]

    places, levels = map(np.concatenate, zip(*in_bands(band, plane.shape), strict=True))
    if not len(places):
        return plane
    plane = plane.copy()
    plane.flat[places] = levels
    return without_hot_pixels(plane, curve, passes - 1)
