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
    padded = np.pad(plane.astype(np.float32, copy=False), 2, mode="reflect")

    def band(rows: slice) -> tuple[np.ndarray, np.ndarray]:
        excess, around = np.empty((2, *plane[rows].shape), np.float32)
        find_spikes(np.ascontiguousarray(padded[rows.start : rows.stop + 4]), excess, around)
        places = np.flatnonzero(excess > np.float32(least))
        levels = around.flat[places]
        reach = _SIGMAS * np.sqrt(curve.variance(levels)) + _GAINS * curve.gain
        hot = excess.flat[places] > reach
        return places[hot] + rows.start * plane.shape[1], levels[hot]

    places, levels = map(np.concatenate, zip(*in_bands(band, plane.shape), strict=True))
    if not len(places):
        return plane
    plane = plane.copy()
    plane.flat[places] = levels
    return without_hot_pixels(plane, curve, passes - 1)
