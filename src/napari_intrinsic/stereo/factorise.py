"""Split brightness into lights and normals, up to one 3 × 3 matrix.

References
----------
H. Hayakawa, "Photometric stereo under a light source with arbitrary motion", Journal of
the Optical Society of America A 11 (1994).
"""

import numpy as np

from napari_intrinsic.errors import InputError
from napari_intrinsic.progress import tracked

_ROUNDS = 25
_SHADOW, _PENUMBRA = 0.15, 0.3
_LEAST_THIRD_VALUE = 5e-4

FLAT = (
    "The lights cannot be found from these images: they are coplanar, or the surface is flat or "
    "curves in only one direction. Add a lamp well to one side, or give the lights."
)


def factorise(values: np.ndarray, usable: np.ndarray) -> np.ndarray:
    """Return (lamps, 3) whose columns span the matte, lit part of (lamps, pixels) values.

    Lambert's law gives the values rank 3, but shadows and highlights break it. So the singular
    vectors of the best-lit pixels only start a reweighted, alternating least squares.
    """
    values = np.where(np.isfinite(values), values, 0).astype(float)
    exposure = values.mean(axis=1, keepdims=True)
    if (black := np.flatnonzero(exposure <= 0)).size:
        raise InputError(f"Image {black[0] + 1} of {len(values)} is black. Leave it out.")
    values /= exposure
    values /= np.percentile(values, 70, axis=0)
    trust = usable * np.clip((values - _SHADOW) / _PENUMBRA, 0, 1) + 1e-4
    lit = trust.mean(axis=0)
    best = np.minimum(values[:, lit >= min(0.95, np.median(lit))], 2)
    lights = np.linalg.eigh(best @ best.T)[1][:, -3:]
    weights = trust
    for turn in tracked(range(_ROUNDS)):
        normals = _weighted_solve(lights, weights, values)
        misfit = values - lights @ normals.T
        scale = max(2.2 * np.median(np.abs(misfit[trust > 0.5])), 0.1 * 0.7**turn)
        # Highlights only ever add light.
        weights = trust / (1 + np.where(misfit > 0, 3, 1) * (misfit / scale) ** 2)
        lights = np.linalg.qr(_weighted_solve(normals, weights.T, values.T))[0]
    _require_rank_three(values, weights, lights)
    return lights * exposure


def _weighted_solve(basis: np.ndarray, weights: np.ndarray, values: np.ndarray) -> np.ndarray:
    """Fit each column of `values` by the three columns of `basis`, with weights of its own."""
    products = (basis[:, :, None] * basis[:, None]).reshape(-1, 9)
    matrices = (weights.T @ products).reshape(-1, 3, 3)
    # A flat surface makes them singular, and rounding would swallow a ridge of a fixed size.
    matrices += 1e-12 * (1 + np.trace(matrices, axis1=1, axis2=2))[:, None, None] * np.eye(3)
    return np.linalg.solve(matrices, ((weights * values).T @ basis)[..., None])[..., 0]


def _require_rank_three(values: np.ndarray, weights: np.ndarray, lights: np.ndarray) -> None:
    normals = _weighted_solve(lights, weights, values)
    spreads = np.percentile(np.abs(normals @ np.linalg.eigh(normals.T @ normals)[1]), 99, axis=0)
    noise = np.median(np.abs(values - lights @ normals.T))
    if spreads[0] < max(_LEAST_THIRD_VALUE * spreads[2], 10 * noise):
        raise InputError(FLAT)
