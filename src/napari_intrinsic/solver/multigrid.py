"""Black-box multigrid: an approximate inverse of a grid's weighted Laplacian.

Interpolation follows the weights, so a correction stops where the image is cut. The
smoother is an incomplete Cholesky factor: on edge-stopping weights it needs under half
the cycles of Gauss-Seidel.

References
----------
J. E. Dendy, "Black box multigrid", Journal of Computational Physics 48 (1982).
"""

import numpy as np

from napari_intrinsic.kernels import multigrid as kernel
from napari_intrinsic.kernels.multigrid import BORDER, STRIP
from napari_intrinsic.parallel import in_threads
from napari_intrinsic.progress import allow_cancel
from napari_intrinsic.solver.ties import TiedGroups


class Multigrid:
    """One level of the hierarchy, which holds the levels below it.

    Vectors are flat float32 over the framed grid. Every result is the same buffer, which
    the next call overwrites, so one instance serves one thread.
    """

    def __init__(self, graph: np.ndarray) -> None:
        self._graph, self._shape = graph, graph.shape[1:]
        height, width = (size - 2 * BORDER for size in self._shape)
        coarse_shape = ((height + 1) // 2 + 2 * BORDER, (width + 1) // 2 + 2 * BORDER)
        self._strips = -(-height // STRIP)
        pivots, self._guess = np.zeros((2, *self._shape), np.float32)
        block = np.zeros((15, *coarse_shape), np.float32)
        basis, coarse, self._coarse_right = block[:9], block[9:14], block[14]
        rims = np.empty((self._strips, 2, self._shape[1]), np.float32)
        self._arrays = (pivots, basis, coarse, rims)
        self._run(kernel.FACTORISE, pivots)
        self._coarser = None
        if max(height, width) > 1:
            self._run(kernel.COARSEN, pivots)
            self._coarser = Multigrid(coarse)

    def _run(
        self,
        step: int,
        right: np.ndarray,
        below: np.ndarray | None = None,
        graph: np.ndarray | None = None,
    ) -> None:
        graph = self._graph if graph is None else graph
        below = self._coarse_right if below is None else below
        arguments = (step, graph, *self._arrays, right, self._guess, below)
        allow_cancel()
        in_threads(lambda strip: kernel.run_strip(strip, *arguments), self._strips)

    def multiply(self, vector: np.ndarray, graph: np.ndarray | None = None) -> np.ndarray:
        """Apply the Laplacian of this graph, or of another of its shape."""
        self._run(kernel.MULTIPLY, vector.reshape(self._shape), graph=graph)
        return self._guess.ravel()

    def cycle(self, vector: np.ndarray) -> np.ndarray:
        """Apply one symmetric V-cycle."""
        return self._cycle(vector.reshape(self._shape)).ravel()

    def _cycle(self, right: np.ndarray) -> np.ndarray:
        self._run(kernel.PRESMOOTH, right)
        if self._coarser is not None:
            self._run(kernel.RESTRICT, right)
            self._run(kernel.CORRECT, right, self._coarser._cycle(self._coarse_right))
        return self._guess


class TiedMultigrid:
    """Multigrid for a graph with a few groups of tied pixels.

    The cycle holds the tied pixels still. Each group then moves as a whole, with the
    smooth bump that it raises around itself. A group that holds one of the `pins` stays at 0.
    """

    def __init__(self, graph: np.ndarray, tied: TiedGroups, pins: np.ndarray) -> None:
        self._graph, self._pixels = graph, tied.pixels
        held = graph.copy()
        planes = held.reshape(3, -1)
        for plane, step in ((1, 1), (2, graph.shape[2])):
            for link, neighbour in ((0, step), (-step, -step)):
                planes[0, tied.pixels + neighbour] += planes[plane, tied.pixels + link]
                planes[plane, tied.pixels + link] = 0
        planes[0, tied.pixels] = 0
        self._free = Multigrid(held)

        moving = np.setdiff1d(tied.groups, tied.groups[np.isin(tied.pixels, pins)])
        self._bumps = np.zeros((len(moving), planes.shape[1]), np.float32)
        for group, bump in zip(moving, self._bumps, strict=True):
            bump[tied.pixels[tied.groups == group]] = 1
            for _ in range(2):
                bump -= self._free.cycle(self.multiply(bump).copy())
        overlaps = [self._overlaps(self.multiply(bump)) for bump in self._bumps]
        energies = np.array(overlaps, float).reshape(len(moving), len(moving))
        self._inverse = np.linalg.pinv(energies + energies.T, rcond=1e-7) * 2

    def _overlaps(self, vector: np.ndarray) -> list[float]:
        return [bump @ vector for bump in self._bumps]

    def multiply(self, vector: np.ndarray) -> np.ndarray:
        """Apply the Laplacian of the graph without its ties."""
        return self._free.multiply(vector, self._graph)

    def cycle(self, vector: np.ndarray) -> np.ndarray:
        """Apply the approximate inverse. The result is constant on each group."""
        correction = self._free.cycle(vector)
        for bump, height in zip(self._bumps, self._inverse @ self._overlaps(vector), strict=True):
            correction += np.float32(height) * bump
        return correction
