"""Hot pixels: spikes that neither the noise, a texture nor a real spot can explain."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from napari_intrinsic.kernels.hot_pixels import find_spikes
from napari_intrinsic.noise.curve import NoiseCurve
from napari_intrinsic.parallel import in_bands

_SIGMAS, _GAINS = 5.0, 6.0  # The noise reaches this many σ, plus this many photons.
# A hot pixel's excess over: the range of the ring two pixels away; the rise of its four
# neighbours above that ring; and that of the second brightest above nearly all of it.
# None is whole, so that counts never tie with them and rounding decides nothing.
_OVER_TEXTURE, _OVER_SHOULDER, _OVER_SPILL = 1.501, 8.001, 25.001

_OFFSETS = np.abs(np.indices((5, 5)) - 2)
_NEAR, _RING = _OFFSETS.sum(axis=0) == 1, _OFFSETS.max(axis=0) == 2


def without_hot_pixels(plane: np.ndarray, curve: NoiseCurve, passes: int = 3) -> np.ndarray:
    """Return a plane (H, W) whose hot pixels have their neighbours' median; itself if none do.

    Each of the `passes` uncovers some that were hidden by hot neighbours.
    """
    if min(plane.shape) < 3 or not passes:
        return plane
    least = _SIGMAS * np.sqrt(min(curve.variances)) + _GAINS * curve.gain
    padded = np.pad(np.ascontiguousarray(plane, np.float32), 2, mode="reflect")

    def band(rows: slice) -> tuple[np.ndarray, np.ndarray]:
        part, excess = padded[rows.start : rows.stop + 4], np.empty(plane[rows].shape, np.float32)
        find_spikes(part, excess)
        places = np.flatnonzero(excess > np.float32(least))
        windows = sliding_window_view(part, (5, 5))[np.divmod(places, plane.shape[1])].astype(float)
        near, ring = np.sort(windows[:, _NEAR]).T, np.sort(windows[:, _RING]).T
        levels = near[1:3].mean(axis=0)
        explained = [
            _SIGMAS * np.sqrt(curve.variance(levels)) + _GAINS * curve.gain,
            _OVER_TEXTURE * (ring[-3] - ring[0]),
            _OVER_SHOULDER * (levels - ring[7:9].mean(axis=0)),
            _OVER_SPILL * (near[-2] - ring[-3]),
        ]
        hot = (excess.flat[places] > explained).all(axis=0)
        return places[hot] + rows.start * plane.shape[1], levels[hot]

    places, levels = map(np.concatenate, zip(*in_bands(band, plane.shape), strict=True))
    if not len(places):
        return plane
    plane = plane.copy()
    plane.flat[places] = levels
    return without_hot_pixels(plane, curve, passes - 1)
