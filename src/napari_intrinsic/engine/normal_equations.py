"""The system ``CᵀWC x = b`` of a weighted reconstruction."""

from collections.abc import Sequence

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components
from scipy.sparse.linalg import splu

from napari_intrinsic.engine.constraints import Constraint
from napari_intrinsic.engine.ties import TiedGroups


class NormalEquations:
    """Factorise once, and solve for any right side."""

    def __init__(
        self, constraints: Sequence[Constraint], weights: np.ndarray, tied: TiedGroups | None
    ) -> None:
        self.shape = shape = weights.shape[1:]
        size = weights[0].size
        index = np.arange(size).reshape(shape)
        matrix, links = sparse.csr_array((size, size)), sparse.eye_array(size)
        for constraint, weight in zip(constraints, weights, strict=True):
            root = np.sqrt(weight[constraint.window(shape)].astype(float))
            rows = sum(
                sparse.csr_array(
                    ((root * factor).ravel(), (np.arange(root.size), index[pixels].ravel())),
                    shape=(root.size, size),
                )
                for pixels, factor in constraint.taps(shape)
            )
            matrix, links = matrix + rows.T @ rows, links + abs(rows).T @ abs(rows)
        node = index.ravel().copy()
        if tied is not None:
            node[tied.pixels] = tied.leaders()
        self._merge = merge = sparse.eye_array(size, format="csr")[node]
        matrix = merge.T @ matrix @ merge
        labels = connected_components(merge.T @ links @ merge > 0)[1]
        self._free = np.bincount(labels, abs(matrix.sum(axis=1)) > 1e-6 * matrix.diagonal()) == 0
        pins = 1e-13 * matrix.diagonal()
        pins[np.unique(labels, return_index=True)[1][self._free]] = 1
        self._labels = labels[node]
        self._factor = splu(
            (matrix + sparse.diags_array(pins)).tocsc(), "MMD_AT_PLUS_A", diag_pivot_thresh=0
        )

    def centre(self, image: np.ndarray) -> np.ndarray:
        """Give mean 0 to each island whose level is free."""
        means = np.bincount(self._labels, image.ravel()) / np.bincount(self._labels).clip(1)
        shift = (means * self._free[: len(means)])[self._labels].reshape(self.shape)
        return (image - shift).astype(image.dtype)

    def solve(self, right: np.ndarray, start: np.ndarray | None, tolerance: float) -> np.ndarray:
        """Return a solution."""
        solution = self._merge @ self._factor.solve(self._merge.T @ right.ravel())
        return solution.reshape(self.shape)
