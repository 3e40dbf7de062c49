"""Keep a shading from drifting over long distances.

The experts see some hundred pixels. A bias too slight to see there, such as that from
a texture lit from one side, adds up across an image: the shading brightens, and the albedo
darkens to match. Real layers rarely cancel like that. So the shading's slope, over long
distances, is held between none and the image's own.
"""

import numpy as np
from scipy import ndimage

from napari_intrinsic.engine.constraints import GRADIENT
from napari_intrinsic.engine.pyramid import add_enlarged, shrink
from napari_intrinsic.engine.reconstruct import reconstruct
from napari_intrinsic.progress import report

_HALVINGS = 4
_REACH = 4.0  # The blur of the slopes, in cells of 16 pixels.


def drift(shading: np.ndarray, grey: np.ndarray, usable: np.ndarray) -> np.ndarray:
    """Return the smooth part of a log shading that the log image does not back up."""
    sums = np.empty((3, *usable.shape), np.float32)
    for plane, source in zip(sums, (shading, grey, 1), strict=True):
        np.multiply(source, usable, out=plane)
    shapes = []
    for _ in range(_HALVINGS):
        report(0.0)
        shapes.append(sums.shape[1:])
        sums = shrink(sums)
    means, filled = sums[:2] / np.maximum(sums[2], 1e-6), sums[2] > 0.5
    if min(filled.shape) < _REACH:
        return np.zeros_like(shading)
    excess = []
    for derivative in GRADIENT:
        known = derivative.support(filled)
        maps = np.stack([*map(derivative.respond, means), np.ones(known.shape, np.float32)]) * known
        slope, backing, count = ndimage.gaussian_filter(maps, _REACH, mode="constant", axes=(1, 2))
        backed = np.clip(slope, np.minimum(backing, 0), np.maximum(backing, 0))
        excess.append((slope - backed) / (count + 1e-3))
    field = reconstruct(GRADIENT, np.stack(excess), np.ones((2, *filled.shape), np.float32))[None]
    for shape in reversed(shapes):
        coarse, field = np.ascontiguousarray(field, np.float32), np.zeros((1, *shape), np.float32)
        add_enlarged(coarse, field, [0])
    return field[0]
