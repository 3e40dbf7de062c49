"""A preconditioner for the graphs that defeat a regular coarse grid.

Ragged masks, long thin parts, extreme weights and many ties are all alike to it. It
takes several times the time and memory of multigrid, so it comes second.
"""

import numpy as np

from napari_intrinsic.kernels.elimination import eliminate, substitute
from napari_intrinsic.progress import allow_cancel
from napari_intrinsic.solver.ties import TiedGroups

_NODES_BETWEEN_REPORTS = 1 << 18


def _ranks(shape: tuple[int, ...], tied: TiedGroups | None) -> np.ndarray:
    """Order the pixels like a chessboard at every scale, with each tied group as one node."""
    y, x = np.arange(shape[0], dtype=np.int32)[:, None], np.arange(shape[1], dtype=np.int32)
    spacing = (y | x) & np.negative(y | x)
    stage = (2 * np.frexp(spacing)[1] + ((y & x & spacing) != 0)).astype(np.uint8).ravel()
    if tied is not None:
        stage[tied.pixels] = 255
    ranks = np.empty(stage.size, np.int32)
    ranks[np.argsort(stage, kind="stable")] = np.arange(stage.size)
    if tied is not None:
        ranks[tied.pixels] = ranks[tied.leaders()]
    return ranks


class Elimination:
    """An approximate Cholesky factor of a graph's Laplacian."""

    def __init__(self, graph: np.ndarray, tied: TiedGroups | None) -> None:
        self._ranks = ranks = _ranks(graph.shape[1:], tied)
        size = ranks.size
        allow_cancel()
        plane, pixel = np.nonzero(graph.reshape(3, -1))
        near = ranks[pixel]
        far = np.where(plane, ranks[pixel + np.array([0, 1, graph.shape[2]])[plane]], size)
        apart = near != far
        weights = graph.reshape(3, -1)[plane, pixel][apart].astype(float)
        owners, ends = np.minimum(near, far)[apart], np.maximum(near, far)[apart]
        allow_cancel()
        order = np.argsort(owners, kind="stable")
        owners, ends, weights = owners[order], ends[order].astype(np.int32), weights[order]
        heads = np.full(size + 1, -1)
        firsts = np.flatnonzero(np.diff(owners, prepend=-1))
        heads[owners[firsts]] = firsts
        following = np.where(np.diff(owners, append=-1), -1, np.arange(1, len(owners) + 1))

        columns, pivots = np.zeros(size + 1, np.int64), np.zeros(size)
        neighbours, shares = np.empty(6 * size, np.int32), np.empty(6 * size)
        places, node = np.full(size + 1, -1), 0
        while node < size:
            allow_cancel()
            if columns[node] + len(heads) > len(shares):
                neighbours, shares = np.tile(neighbours, 2), np.tile(shares, 2)
            self._factor = (columns, neighbours, shares, pivots)
            stop = min(size, node + _NODES_BETWEEN_REPORTS)
            node = eliminate(node, stop, heads, following, ends, weights, places, self._factor)

    def solve(self, vector: np.ndarray) -> np.ndarray:
        """Apply the approximate inverse."""
        values = np.bincount(self._ranks, vector, len(self._ranks) + 1)
        substitute(self._factor, values)
        return values[self._ranks]
