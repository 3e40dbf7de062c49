"""Correct a shading so that it obeys strokes of "same albedo" and "same shading".

The strokes are hard constraints of a second solve, for a correction to the first. Under the
experts' own weights a correction would fade within a few pixels of its stroke. Here it is
stiff, except across the edges of the layer that the stroke calls even, so it spreads
over the whole region that those edges enclose.
"""

from functools import partial

import numpy as np

from napari_intrinsic.engine.constraints import GRADIENT
from napari_intrinsic.parallel import in_threads
from napari_intrinsic.progress import allow_cancel
from napari_intrinsic.solver.reconstruct import Tie, reconstruct

_WEAKEST = 6e-4  # The solver slows down under a wider range of weights.
_FAINTEST_EDGE = 0.004
_TOLERANCE = 0.1  # It leaves up to about 4% on photographs. The strokes hold exactly.


def obey_hints(
    shading: np.ndarray,
    clean: np.ndarray,
    usable: np.ndarray,
    same_albedo: np.ndarray | None = None,
    same_shading: np.ndarray | None = None,
) -> np.ndarray:
    """Return a corrected copy of a log shading, or itself if there are no strokes.

    Parameters
    ----------
    shading : (H, W) ndarray
        The logarithm of the shading.
    clean : (C, H, W) ndarray
        The image, in linear units.
    usable : (H, W) ndarray of bool
    same_albedo, same_shading : (H, W) ndarray, optional
        Labels, as for `decompose`.
    """
    ties = []
    if same_shading is not None and same_shading.any():
        ties.append(Tie(same_shading, -shading))
    if same_albedo is not None and same_albedo.any():
        with np.errstate(invalid="ignore"):
            grey = clean[0] if len(clean) == 1 else clean.mean(axis=0)
        usable = usable & (grey > 0)
        ties.append(Tie(same_albedo, np.log(np.where(usable, grey, 1)) - shading))
    if not ties or not usable.any():
        return shading
    weights = np.stack(in_threads(partial(_stiffness, ties, usable), len(GRADIENT)))
    flat = np.broadcast_to(np.float32(0), weights.shape)
    ties = [Tie(tie.labels * usable, tie.offset) for tie in ties]
    return shading + reconstruct(GRADIENT, flat, weights, ties=ties, tolerance=_TOLERANCE)


def _stiffness(ties: list[Tie], usable: np.ndarray, index: int) -> np.ndarray:
    """Weigh one derivative: 1 on texture, falling steeply on differences that stand out from it."""
    allow_cancel()
    differences = np.maximum.reduce(
        [np.abs(GRADIENT[index].respond(np.asarray(tie.offset))) for tie in ties]
    )
    sample = differences[::7, ::7][usable[::7, ::7]]
    differences /= max(_FAINTEST_EDGE, 2 * float(np.median(sample)) if sample.size else 0)
    stiffness = GRADIENT[index].support(usable) / (1 + np.square(np.square(differences)))
    return np.maximum(stiffness, _WEAKEST)
