"""Find the lights from the photographs alone."""

from collections.abc import Sequence
from functools import partial

import numpy as np
from scipy.linalg import eigh

from napari_intrinsic.errors import InputError
from napari_intrinsic.kernels import stereo as kernel
from napari_intrinsic.progress import allow_cancel, span, tracked
from napari_intrinsic.stereo import cues
from napari_intrinsic.stereo.factorise import FLAT, factorise
from napari_intrinsic.stereo.known import fit_values, lamp_table
from napari_intrinsic.stereo.lights import LEAST_SPREAD, length, out_of_plane, unit
from napari_intrinsic.stereo.sampling import Sample

NATURAL, EQUAL_LAMPS, EQUAL_ALBEDO = (
    "albedo in patches, and highlights",
    "equal lamps",
    "equal albedo",
)

_LEAST_SQUARES = 30
_MOST_ROUNDS, _STEPS = 14, 6
_SETTLED, _ADRIFT = 0.003, 0.05  # Changes of the matrix in a round.
_MOST_UNEVEN = 0.1
_DEGENERATE = {
    EQUAL_LAMPS: (
        0.025,
        "Equal lamps cannot settle the shape: the constraint is rank-deficient, because the lamps "
        "lie on a ring at one elevation, or are far from equal. Assume nothing, or add a lamp at "
        "another elevation.",
    ),
    EQUAL_ALBEDO: (
        0.002,
        "Equal albedo cannot settle the shape: the constraint is rank-deficient, because the "
        "points face too few ways, or differ in albedo. Mark points on many different slopes.",
    ),
}


def estimate_lights(
    sample: Sample, ceilings: np.ndarray, assumption: str, aspect: float
) -> np.ndarray:
    """Return lights with a mean strength of 1. They are those of the surface or of its mould."""
    if sample.cells.shape[2] < _LEAST_SQUARES:
        raise InputError(
            "Too little of the surface is lit to find the lights from it. Widen the mask, or give "
            "the lights."
        )
    values = sample.cells[:, 0]
    with span(0, 0.3):
        lights = factorise(values, values < ceilings[:, None])
    squares, scales, _ = _fitted(sample, lights, ceilings, kernel.MATTE)
    lights = cues.moved_lights(lights, _integrable(squares, scales, aspect))
    with span(0.3, 1):
        for turn in tracked(range(_MOST_ROUNDS)):
            # Gloss can be told from shape only once the lights are roughly right.
            depth = kernel.GLOSSY if turn else kernel.MATTE
            lights /= length(lights).mean()
            matrix = _settle(_cues(sample, lights, ceilings, depth, assumption, aspect))
            lights = cues.moved_lights(lights, matrix)
            if (change := np.abs(matrix - np.eye(3)).max()) < _SETTLED and turn:
                break
    if out_of_plane(lights) < LEAST_SPREAD:
        raise InputError(FLAT)
    if assumption == EQUAL_LAMPS:
        _require_settled(lights, assumption)
    if assumption == EQUAL_ALBEDO:
        _require_settled(_points(sample, lights, ceilings, kernel.MATTE), assumption)
    if change > _ADRIFT:
        raise InputError(
            "The lights cannot be found from these images: the estimate does not settle. The "
            "surface may be too flat or too noisy. Give the lights, or a mirror sphere."
        )
    return lights / length(lights).mean()


def _scaled_normals(
    values: np.ndarray, lights: np.ndarray, ceilings: np.ndarray, depth: int
) -> np.ndarray:
    """Return normal times albedo, as a new last axis, for values with the lamps first."""
    lamps = lamp_table(lights, np.ones((len(lights), 1)), ceilings)
    rows = fit_values(values.reshape(len(values), 1, -1), lamps, depth)
    rows = np.where(np.isfinite(rows).all(axis=0), rows, 0).astype(float)
    return (rows[:3] * rows[kernel.ALBEDO]).T.reshape(*values.shape[1:], 3)


def _fitted(
    sample: Sample, lights: np.ndarray, ceilings: np.ndarray, depth: int
) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Return the scaled normals, scales and cells of the squares that could be fitted."""
    squares = _scaled_normals(sample.cells, lights, ceilings, depth)
    kept = length(squares).min(axis=0) > 0
    return squares[:, kept], sample.scales[kept], sample.cells[..., kept]


def _points(sample: Sample, lights: np.ndarray, ceilings: np.ndarray, depth: int) -> np.ndarray:
    points = _scaled_normals(sample.points, lights, ceilings, depth)
    if len(points := points[length(points) > 0]) < 6:
        raise InputError(
            f"Equal albedo needs six or more lit points within the mask, but has {len(points)}."
        )
    return points


def _cues(
    sample: Sample,
    lights: np.ndarray,
    ceilings: np.ndarray,
    depth: int,
    assumption: str,
    aspect: float,
) -> list[cues.Cue]:
    squares, scales, cells = _fitted(sample, lights, ceilings, depth)
    plain = _scaled_normals(cells, lights, ceilings, kernel.MATTE)
    # The glossy fit mistakes roughness for gloss, and the matte fit gloss for shape. Both vote.
    both = np.concatenate([squares, plain], axis=1)
    found = [
        cues.integrability(both, np.tile(scales, 2), aspect),
        cues.facing_the_camera(squares[0]),
    ]
    if assumption == EQUAL_LAMPS:
        return [*found, cues.equal_lengths(partial(cues.moved_lights, lights))]
    if assumption == EQUAL_ALBEDO:
        points = _points(sample, lights, ceilings, depth)
        return [*found, cues.equal_lengths(lambda matrix: points @ matrix.T)]
    highlights = cues.highlights(cells[:, 0], squares[0], lights, plain[0])
    patches = [
        cues.albedo_in_patches(squares, scales, 0.7),
        cues.albedo_in_patches(plain, scales, 0.3),
    ]
    return [*found, *patches, highlights]


def _integrable(squares: np.ndarray, scales: np.ndarray, aspect: float) -> np.ndarray:
    """Return a matrix that makes the normals integrable, level, and of a usual steepness."""
    spreads, axes = np.linalg.eigh(unit(squares[0]).T @ unit(squares[0]))
    whitening = (axes / np.sqrt(np.maximum(spreads, 1e-12))).T
    normals = unit(squares @ whitening.T)
    rows, weights = cues.curl_rows(normals, scales, aspect), np.ones(len(scales))
    for _ in range(15):
        # A turn about a normal does not move it, so noise fills some directions more than others.
        moments = (normals[0].T * weights) @ normals[0]
        noise = np.kron(np.eye(2), 1.001 * np.trace(moments) * np.eye(3) - moments)
        null = unit(eigh((rows.T * weights) @ rows, noise)[1][:, 0])
        misfit = rows @ null
        weights = 1 / ((2 * cues.medians(np.abs(misfit), scales) + 1e-3) ** 2 + misfit**2)
    up = unit(np.cross(null[:3], null[3:]))
    matrix = np.vstack([np.cross(null.reshape(2, 3), up), up]) @ whitening
    matrix *= np.copysign(1, np.median(squares[0] @ matrix[2]))
    normals = unit(squares[0] @ matrix.T)
    slopes = normals[:, :2] / np.maximum(normals[:, 2:], 1e-9)
    level = np.median(slopes, axis=0)
    matrix[:2] -= np.outer(level, matrix[2])
    spread = length(slopes - level)
    matrix[:2] *= 0.6 / max(np.median(spread), np.percentile(spread, 99) / 4)
    return matrix


def _require_settled(vectors: np.ndarray, assumption: str) -> None:
    """Refuse lights or points whose equal lengths leave the depth of the relief open."""
    x, y, z = unit(vectors).T
    # These are how a length changes with the two tilts, and with the depth.
    tilts, depth = np.column_stack([np.ones_like(z), x * z, y * z]), z * z
    leverage = np.abs(depth - tilts @ np.linalg.lstsq(tilts, depth)[0]).max()
    least, message = _DEGENERATE[assumption]
    if leverage < least:
        raise InputError(message)
    if (spread := np.log(length(vectors)).std()) > _MOST_UNEVEN and assumption == EQUAL_LAMPS:
        raise InputError(
            f"The lamps are not equal: at best their strengths differ by {spread:.0%}. "
            "Assume nothing, or give the lights."
        )


def _settle(found: Sequence[cues.Cue]) -> np.ndarray:
    """Return the matrix, near the identity, that the cues agree on best."""
    matrix, nudge = np.eye(3), 1e-6
    # Its last entry stays, since the overall scale means nothing.
    directions = np.eye(9)[:8].reshape(8, 3, 3)
    for _ in range(_STEPS):
        allow_cancel()
        curvature, gradient = 0.3 * np.eye(8), np.zeros(8)
        for cue in found:
            misfit = cue.misfit(matrix)
            weights = cue.weights(misfit)
            changes = np.array([cue.misfit(matrix + nudge * way) - misfit for way in directions])
            slopes = (changes * (weights / nudge)).reshape(8, -1)
            curvature += slopes @ slopes.T
            gradient += slopes @ (weights * misfit).ravel()
        # Reweighting falls short, so each step is stretched.
        step = -1.6 * np.linalg.solve(curvature, gradient)
        matrix = matrix + np.tensordot(step / max(1, np.abs(step).max() / 0.3), directions, 1)
    return matrix
