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
from napari_intrinsic.engine.features.colour import brightness
from napari_intrinsic.engine.pyramid import enlarge, shrink_by
from napari_intrinsic.parallel import in_bands
from napari_intrinsic.solver.reconstruct import reconstruct

_HALVINGS = 4
_REACH = 4.0  # The blur of the slopes, in blocks of 16 pixels.
_HEADROOM, _KNEE = 0.3, 0.5  # In the logarithm of the shading.


def block_means(planes: np.ndarray, usable: np.ndarray) -> np.ndarray:
    """Return the mean log brightness of the usable pixels in each block, and their share."""

    def band(rows: slice) -> np.ndarray:
        inside = usable[rows]
        sums = np.stack([brightness(planes[:, rows]) * inside, inside], dtype=np.float32)
        return shrink_by(sums, _HALVINGS)

    total, share = np.concatenate(in_bands(band, usable.shape), axis=1)
    return np.stack([total / np.maximum(share, 1e-6), share])


def drift(shading: np.ndarray, image_blocks: np.ndarray, usable: np.ndarray) -> np.ndarray:
    """Return what to subtract from a log shading, given the `block_means` of the log image."""
    filled = image_blocks[1] > 0.5
    if min(filled.shape) < _REACH or not filled.any():
        return np.zeros_like(shading)
    means = np.stack([block_means(shading[np.newaxis], usable)[0], image_blocks[0]])
    slow = _unbacked_slopes(means, filled)
    usual = np.quantile((means[0] - slow)[filled], 0.95)
    ceiling = usual + _HEADROOM + ndimage.maximum_filter(means[1].clip(0), 3)
    fields = np.array([slow, slow + ceiling], np.float32)
    slow, highest = enlarge(fields, shading.shape, _HALVINGS)

    def add_excess(rows: slice) -> None:
        # A smooth knee, so that what is lowered keeps its form.
        above = np.maximum(shading[rows] - highest[rows], 0)
        slow[rows] += above * above / (above + _KNEE)

    in_bands(add_excess, shading.shape)
    return slow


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
