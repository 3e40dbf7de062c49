"""Take from a shading what the image does not back up.

The experts see some hundred pixels. A bias too slight to see there, such as that from
a texture lit from one side, adds up across an image: the shading brightens, and the albedo
darkens to match. Real layers rarely cancel like that. So the shading's slope, over long
distances, is held between none and the image's own. Likewise it may rise far above its usual
level only where the image does, which a highlight on black lacquer does not.
"""

import numpy as np
from scipy import ndimage

from napari_intrinsic.engine.constraints import GRADIENT
from napari_intrinsic.engine.pyramid import add_enlarged, shrink
from napari_intrinsic.engine.reconstruct import reconstruct
from napari_intrinsic.progress import allow_cancel

_HALVINGS = 4
_REACH = 4.0  # The blur of the slopes, in cells of 16 pixels.
_HEADROOM, _KNEE = 0.3, 0.5  # In the logarithm of the shading.


def drift(shading: np.ndarray, grey: np.ndarray, usable: np.ndarray) -> np.ndarray:
    """Return what to subtract from a log shading, given the log of the image over its white."""
    sums = np.empty((3, *usable.shape), np.float32)
    for plane, source in zip(sums, (shading, grey, usable), strict=True):
        np.multiply(source, usable, out=plane)
    shapes = []
    for _ in range(_HALVINGS):
        allow_cancel()
        shapes.append(sums.shape[1:])
        sums = shrink(sums)
    means, filled = sums[:2] / np.maximum(sums[2], 1e-6), sums[2] > 0.5
    if min(filled.shape) < _REACH or not filled.any():
        return np.zeros_like(shading)
    slow = _unbacked_slopes(means, filled)
    usual = np.quantile((means[0] - slow)[filled], 0.95)
    ceiling = usual + _HEADROOM + ndimage.maximum_filter(means[1].clip(0), 3)
    fields = np.array([slow, slow + ceiling], np.float32)
    for shape in reversed(shapes):
        allow_cancel()
        coarse, fields = fields, np.zeros((2, *shape), np.float32)
        add_enlarged(coarse, fields, range(2))
    # A smooth knee, so that what is lowered keeps its form.
    above = np.maximum(np.subtract(shading, fields[1], out=fields[1]), 0, out=fields[1])
    return fields[0] + above * above / (above + _KNEE)


def _unbacked_slopes(means: np.ndarray, filled: np.ndarray) -> np.ndarray:
    """Integrate the part of the shading's blurred slope that is beyond or against the image's."""
    excess = []
    for derivative in GRADIENT:
        known = derivative.support(filled)
        maps = np.stack([*map(derivative.respond, means), np.ones(known.shape, np.float32)]) * known
        slope, backing, count = ndimage.gaussian_filter(maps, _REACH, mode="constant", axes=(1, 2))
        backed = np.clip(slope, np.minimum(backing, 0), np.maximum(backing, 0))
        excess.append((slope - backed) / (count + 1e-3))
    return reconstruct(GRADIENT, np.stack(excess), np.ones((2, *filled.shape), np.float32))
