"""Height from normals, by the weighted least-squares solver."""

import math

import numpy as np

from napari_intrinsic.engine.constraints import GRADIENT
from napari_intrinsic.engine.reconstruct import LeastSquares
from napari_intrinsic.progress import allow_cancel, span

_STEEPEST = 0.05  # The least z of a normal.
_LEAST_WEIGHT = 1e-3  # The solver slows down on a wider range.
_TEARS = (0.7, 0.05)  # The misfit that halves a weight, from the first round to the last.
_LEAST_ROUNDS, _MOST_ROUNDS = 2, 10
_PIXEL_ROUNDS = 16_000_000
_ROWS = 128

_PAIRS = (np.s_[:, :-1], np.s_[:, 1:]), (np.s_[:-1, :], np.s_[1:, :])


def integrate_normals(
    normals: np.ndarray,
    solved: np.ndarray,
    region: np.ndarray,
    spacing: tuple[float, float],
    edges: np.ndarray | None = None,
) -> np.ndarray:
    """Return the height in the units of `spacing`: mean 0 in the region, and 0 outside it.

    Where one part hides another, the height jumps and the normals do not show by how much.
    Differences that the solution cannot meet lose their weight round by round, so the jump
    stays at its edge and does not bend the surface round it.
    """
    pitch = math.sqrt(spacing[0] * spacing[1])
    values, prior = _differences(normals, solved, (spacing[1] / pitch, spacing[0] / pitch), edges)
    rounds = int(np.clip(_PIXEL_ROUNDS // region.size, _LEAST_ROUNDS, _MOST_ROUNDS))
    height = None
    for turn, tear in enumerate(np.geomspace(*_TEARS, rounds).tolist()):
        with span(turn / rounds, (turn + 1) / rounds):
            problem = None  # Its memory is needed for the next one.
            targets, weights, moved = _reweighted(values, prior, height, tear)
            problem = LeastSquares(GRADIENT, weights, region)
            del weights
            height = problem.solve(targets, height)
        if not moved:
            break
    assert problem is not None
    assert height is not None
    if not region.all():
        problem.join_islands(height, region)
        height -= height.mean(where=region, dtype=float)
        height[~region] = 0
    height *= pitch
    return height


def _reweighted(
    values: np.ndarray, prior: np.ndarray, height: np.ndarray | None, tear: float
) -> tuple[np.ndarray, np.ndarray, bool]:
    """Return the next round's values and weights, and whether a further round may matter."""
    if height is None:
        return values, np.maximum(prior, _LEAST_WEIGHT), True
    targets, weights, worst = np.empty_like(values), np.empty_like(prior), 0.0
    for axis, derivative in enumerate(GRADIENT):
        rise = derivative.respond(height)
        misfit = values[axis] - rise
        allow_cancel()
        # Times the squared cosine in the prior, a misfit of slope is about one of angle.
        squares = np.square(misfit) * prior[axis]
        wanted = prior[axis] / (1 + squares / tear**2)
        allow_cancel()
        np.maximum(wanted, _LEAST_WEIGHT, out=weights[axis])
        # A weight that had to be raised pulls no harder than wanted, if its goal is nearer.
        targets[axis] = rise + misfit * wanted / weights[axis]
        worst = max(worst, squares.max())
    return targets, weights, worst > _TEARS[1] ** 2


def _differences(
    normals: np.ndarray, solved: np.ndarray, steps: tuple[float, float], edges: np.ndarray | None
) -> tuple[np.ndarray, np.ndarray]:
    """Return the rise to the next column and to the next row, and the weight of each."""
    values, weights = (np.zeros((2, *solved.shape), np.float32) for _ in range(2))
    for top in range(0, len(solved), _ROWS):
        allow_cancel()
        rows = slice(top, top + _ROWS + 1)
        parts = np.ascontiguousarray(np.moveaxis(normals[rows], -1, 0))
        trusted = solved[rows] if edges is None else solved[rows] & ~edges[rows]
        for axis, (here, there) in enumerate(_PAIRS):
            near, far = parts[:, *here], parts[:, *there]
            # The mean normal gives a circle's chord exactly, where the mean slope would not.
            slope = (near[axis] + far[axis]) / np.maximum(near[2] + far[2], 2 * _STEEPEST)
            values[axis, rows][here] = slope * np.float32((-1, 1)[axis] * steps[axis])
            weight = np.square(np.minimum(near[2], far[2]).clip(0))
            weights[axis, rows][here] = weight * (trusted[here] & trusted[there])
    return values, weights


def bulges(normals: np.ndarray, solved: np.ndarray) -> bool:
    """Say whether the surface stands higher within than along its outline.

    By Gauss's theorem, that is whether it slopes down and away from its centre.
    """
    stride = max(1, max(solved.shape) // 1000)
    rows, columns = np.nonzero(solved[::stride, ::stride])
    x, y, z = normals[::stride, ::stride][rows, columns].T
    outwards = x * (columns - columns.mean()) - y * (rows - rows.mean())
    return bool(np.sum(outwards / np.maximum(z, 0.3)) >= 0)
