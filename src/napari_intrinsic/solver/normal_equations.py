"""Solve ``CᵀWC x = b`` by the quickest method that converges."""

from collections.abc import Callable, Sequence
from functools import cached_property

import numpy as np
from scipy import fft, sparse
from scipy.sparse.linalg import splu

from napari_intrinsic.engine.constraints import GRADIENT, Constraint
from napari_intrinsic.errors import ConvergenceError
from napari_intrinsic.progress import allow_cancel, report, worker_count
from napari_intrinsic.solver.components import WholeGrid, find_components
from napari_intrinsic.solver.conjugate import Operator, conjugate_gradients
from napari_intrinsic.solver.elimination import Elimination
from napari_intrinsic.solver.grid import graph_matrix, inside, is_link, link_graph, normal_matrix
from napari_intrinsic.solver.multigrid import Multigrid, TiedMultigrid
from napari_intrinsic.solver.ties import TiedGroups
from napari_intrinsic.stacks.memory import require_memory

_DIRECT_LINKS, _DIRECT_STENCILS, _DIRECT_AT_MOST = 256, 4096, 1_500_000  # pixels
_DIRECT_WIDTH = 8  # Along so thin a strip, multigrid misjudges its error.
_MULTIGRID_GROUPS = 8
# Weaker links, as a share of the strongest, hide too much error from multigrid.
_MULTIGRID_LINK = 5e-5
# Weaker links, or tighter tolerances, are beyond float32.
_FLOAT32_LINK, _FLOAT32_TOLERANCE = 5e-4, 5e-5
_ROUGH_TOLERANCE = 0.04  # From here up, float32 also serves the weaker links.
_ELIMINATION_BYTES = 300  # For each pixel.
_ITERATIONS = {"multigrid": 60, "elimination": 300}


class NormalEquations:
    """The equations of one set of weights, at most 1, for any right side.

    Vectors are flat over the framed grid. One pixel of each component is pinned to the
    ground, which makes the matrix definite and changes only the component's constant.

    The weights come as `link_graph` takes them.

    Attributes
    ----------
    method : str
        What solved last: "cosine", "direct", "multigrid" or "elimination".
    iterations : int
        How many steps of conjugate gradients that solve took in all.
    """

    def __init__(
        self,
        constraints: Sequence[Constraint],
        framed: np.ndarray,
        weakest: float,
        tied: TiedGroups | None,
    ) -> None:
        self._constraints, self._weights, self._tied = constraints, inside(framed[1:]), tied
        self._links_only = all(map(is_link, constraints))
        self._graph = link_graph(constraints, framed)
        self.components = find_components(self._graph, tied)
        allow_cancel()
        self._graph[0].ravel()[self.components.pins] = 1
        self._weakest = weakest
        self._methods = self._choose_methods()
        self.method, self.iterations = self._methods[0], 0

    def _choose_methods(self) -> list[str]:
        across, pixels = self._weights[0, :, :-1], self._weights[0].size
        if tuple(self._constraints) == GRADIENT and self._tied is None:
            parts = (across, self._weights[1, :-1])
            if all(part.size and 0 < part[0, 0] == part.min() == part.max() for part in parts):
                return ["cosine"]
        thin = min(self._weights.shape[1:]) <= _DIRECT_WIDTH
        if thin or pixels <= (_DIRECT_LINKS if self._links_only else _DIRECT_STENCILS):
            return ["direct"]
        few_ties = self._tied is None or len(self._tied.sizes) <= _MULTIGRID_GROUPS
        methods = ["multigrid"] if self._weakest >= _MULTIGRID_LINK and few_ties else []
        return [*methods, "elimination", *(["direct"] if pixels <= _DIRECT_AT_MOST else [])]

    def precision(self, tolerance: float) -> type:
        """Return the type of the right side that the next method needs."""
        quick = self._methods[0] in ("cosine", "multigrid") and self._links_only
        least = _FLOAT32_TOLERANCE if self._weakest >= _FLOAT32_LINK else _ROUGH_TOLERANCE
        return np.float32 if quick and tolerance >= least else np.float64

    def solve(
        self, right_side: Callable[[type], np.ndarray], start: np.ndarray | None, tolerance: float
    ) -> np.ndarray:
        """Return a solution, up to the constant of each component.

        `right_side` builds ``b`` in the precision that a method needs, since weak links
        magnify its rounding errors. That array is used up.
        """
        self.iterations = 0
        while self._methods:
            self.method = self._methods[0]
            right = self._project(right_side(self.precision(tolerance)))
            scale = max(right.max(), -right.min())
            if scale == 0:
                return right
            right /= scale
            guess = None
            if start is not None:
                guess = self.components.level(self._project((start / scale).astype(right.dtype)))
            solution = self._attempt(right, guess, tolerance)
            if solution is not None:
                solution *= scale
                return solution
            right *= scale
            del self._methods[0]
        raise ConvergenceError(
            "The reconstruction did not converge. Narrow the range of the weights, "
            "or add the first derivatives to the constraints."
        )

    def _attempt(
        self, right: np.ndarray, start: np.ndarray | None, tolerance: float
    ) -> np.ndarray | None:
        if self.method == "cosine":
            return self._cosine(right)
        if self.method == "direct":
            return self._direct(right)
        if self.method == "multigrid":
            # Behind weak or missing links, some of the error hides from the coarse grids.
            whole = isinstance(self.components, WholeGrid)
            tolerance *= min(1 if whole else 0.15, (self._weakest / 4e-3) ** 0.65)
        solution, iterations, converged = conjugate_gradients(
            self._multiply,
            self._multigrid if self.method == "multigrid" else self._elimination,
            self.components,
            right,
            start,
            tolerance=tolerance,
            limit=_ITERATIONS[self.method] * (1 if self._links_only else 4),
        )
        self.iterations += iterations
        return solution if converged else None

    def _project(self, vector: np.ndarray) -> np.ndarray:
        return vector if self._tied is None else self._tied.average(vector)

    def _multiply(self, vector: np.ndarray) -> np.ndarray:
        if vector.dtype == np.float32:
            return self._project(self._hierarchy.multiply(vector))
        return self._project(self._matrix @ vector)

    @cached_property
    def _matrix(self) -> sparse.dia_array:
        matrix = normal_matrix(self._constraints, self._weights)
        matrix.data[list(matrix.offsets).index(0), self.components.pins] += 1
        return matrix

    @cached_property
    def _hierarchy(self) -> Multigrid | TiedMultigrid:
        if self._tied is None:
            return Multigrid(self._graph)
        return TiedMultigrid(self._graph, self._tied, self.components.pins)

    def _multigrid(self, residual: np.ndarray) -> np.ndarray:
        if residual.dtype == np.float32:
            return self._hierarchy.cycle(residual)
        size = np.abs(residual).max() or 1.0
        return size * self._hierarchy.cycle((residual / size).astype(np.float32)).astype(float)

    @cached_property
    def _elimination(self) -> Operator:
        needed, advice = _ELIMINATION_BYTES * self._graph[0].size, "Crop it, or smooth the mask."
        require_memory(needed, "A solve with such ragged links", advice)
        return Elimination(self._graph, self._tied).solve

    @cached_property
    def _direct(self) -> Operator:
        matrix = self._matrix.tocsr()
        if not self._links_only:
            # Where filters leave a pattern free, as Haar's do a chessboard, take the smoothest.
            matrix += 1e-11 * graph_matrix(self._graph).tocsr()
        node = np.arange(matrix.shape[0])
        if self._tied is not None:
            node[self._tied.pixels] = self._tied.leaders()
        merge = sparse.eye_array(len(node), format="csr")[node]
        merge = merge[:, np.flatnonzero(merge.T @ matrix.diagonal())]
        factor = splu((merge.T @ matrix @ merge).tocsc(), "MMD_AT_PLUS_A", diag_pivot_thresh=0)
        return lambda right: merge @ factor.solve(merge.T @ right)

    def _cosine(self, right: np.ndarray) -> np.ndarray:
        """With equal weights and no mask, the cosine transform makes the matrix diagonal."""
        image = inside(right.reshape(self._graph.shape[1:]))
        down, across = (
            (weight * (2 * np.sin(np.pi / 2 * np.arange(size) / size)) ** 2).astype(right.dtype)
            for weight, size in zip(self._weights[::-1, 0, 0], image.shape, strict=True)
        )
        eigenvalues = down[:, None] + across
        eigenvalues[0, 0] = np.inf
        spectrum = fft.dctn(image, workers=worker_count()) / eigenvalues
        report(0.5)
        image[...] = fft.idctn(spectrum, workers=worker_count(), overwrite_x=True)
        return right
