"""Height from normals, by the weighted least-squares solver."""

import math

import numpy as np

from napari_intrinsic.engine.constraints import GRADIENT
from napari_intrinsic.parallel import in_bands
from napari_intrinsic.progress import share_of
from napari_intrinsic.solver.reconstruct import LeastSquares

_STEEPEST = 0.05  # The least z of a normal.
_LEAST_WEIGHT = 1e-3  # The solver slows down on a wider range.
_TEARS = (0.7, 0.05)  # The misfit that halves a weight, from the first round to the last.
_LEAST_ROUNDS, _MOST_ROUNDS = 2, 10
_PIXEL_ROUNDS = 16_000_000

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
    steps = spacing[1] / pitch, spacing[0] / pitch
    trusted = solved if edges is None else solved & ~edges
    rounds = int(np.clip(_PIXEL_ROUNDS // region.size, _LEAST_ROUNDS, _MOST_ROUNDS))
    height, whole = None, region.all()
    for turn, tear in enumerate(np.geomspace(*_TEARS, rounds).tolist()):
        with share_of(turn, rounds):
            # The solve is the peak of a run's memory, so nothing is kept that can be made again.
            problem = values = None
            values, weights, worst = _differences(normals, trusted, steps, height, tear)
            problem = LeastSquares(GRADIENT, weights, None if whole else region)
            del weights
            height = problem.solve(values, height)
        if turn and worst < _TEARS[1] ** 2:
            break
    assert problem is not None
    assert height is not None
    del values
    if not whole:
        problem.join_components(height, region)
        height -= height.mean(where=region, dtype=float)
        height[~region] = 0
    height *= pitch
    return height


def _differences(
    normals: np.ndarray,
    trusted: np.ndarray,
    steps: tuple[float, float],
    height: np.ndarray | None,
    tear: float,
) -> tuple[np.ndarray, np.ndarray, float]:
    """Return the rise to the next column and row, their weights, and the worst squared misfit."""
    values, weights = (np.zeros((2, *trusted.shape), np.float32) for _ in range(2))

    def band(own: slice) -> float:
        rows, worst = slice(own.start, own.stop + 1), 0.0
        parts = np.ascontiguousarray(np.moveaxis(normals[rows], -1, 0))
        prior = np.square(parts[2].clip(0)) * trusted[rows]
        for axis, (here, there) in enumerate(_PAIRS):
            near, far = parts[:, *here], parts[:, *there]
            # The mean normal gives a circle's chord exactly, where the mean slope would not.
            rise = (near[axis] + far[axis]) / np.maximum(near[2] + far[2], 2 * _STEEPEST)
            rise *= (-1, 1)[axis] * steps[axis]
            weight = np.minimum(prior[here], prior[there])
            if height is not None:
                misfit = rise - (height[rows][there] - height[rows][here])
                # Times the squared cosine, a misfit of slope is about one of angle.
                squares = np.square(misfit) * weight
                weight /= 1 + squares / tear**2
                # A weight that must be raised pulls no harder for it, if its goal is nearer.
                rise -= misfit * (1 - np.minimum(weight / _LEAST_WEIGHT, 1))
                worst = max(worst, squares.max(initial=0))
            values[axis, rows][here] = rise
            weights[axis, rows][here] = np.maximum(weight, _LEAST_WEIGHT)
        return worst

    return values, weights, max(in_bands(band, trusted.shape))


def bulges(normals: np.ndarray, solved: np.ndarray) -> bool:
    """Say whether the surface stands higher within than along its outline.

    By Gauss's theorem, that is whether it slopes down and away from its centre.
    """
    stride = max(1, max(solved.shape) // 1000)
    rows, columns = np.nonzero(solved[::stride, ::stride])
    x, y, z = normals[::stride, ::stride][rows, columns].T
    outwards = x * (columns - columns.mean()) - y * (rows - rows.mean())
    return bool(np.sum(outwards / np.maximum(z, 0.3)) >= 0)
