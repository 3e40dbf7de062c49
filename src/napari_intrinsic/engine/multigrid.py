"""Black-box multigrid: an approximate inverse of a grid's weighted Laplacian.

Interpolation follows the weights, so a correction stops where the image is cut. The
smoother is an incomplete Cholesky factor: on edge-stopping weights it needs under half
the cycles of Gauss-Seidel.

References
----------
J. E. Dendy, "Black box multigrid", Journal of Computational Physics 48 (1982).
"""

from concurrent.futures import ThreadPoolExecutor

import numpy as np

from napari_intrinsic.engine.ties import TiedGroups
from napari_intrinsic.kernels import multigrid as kernel
from napari_intrinsic.kernels.multigrid import BORDER, STRIP
from napari_intrinsic.progress import report, worker_count


class Multigrid:
    """One level of the hierarchy, which holds the levels below it.

    Vectors are flat float32 over the framed grid. Results are buffers that the next call
    overwrites, so one instance serves one thread.
    """

    def __init__(self, graph: np.ndarray, pool: ThreadPoolExecutor | None = None) -> None:
        self._shape = graph.shape[1:]
        height, width = (size - 2 * BORDER for size in self._shape)
        coarse_shape = ((height + 1) // 2 + 2 * BORDER, (width + 1) // 2 + 2 * BORDER)
        self._strips = -(-height // STRIP)
        self._threads = min(worker_count(), self._strips)
        # A cycle has dozens of short steps. On a busy machine the spinning threads of
        # ``prange`` lose a time slice at each, and sleeping ones do not.
        if pool is None and self._threads > 1:
            pool = ThreadPoolExecutor(self._threads - 1)
        self._pool = pool
        pivots, self._guess, self._out = np.full((3, *self._shape), 0, np.float32)
        block = np.full((15, *coarse_shape), 0, np.float32)
        basis, coarse, self._coarse_right = block[:9], block[9:14], block[14]
        self._arrays = (graph, pivots, basis, coarse)
        self._run(kernel.FACTORISE, pivots, pivots)
        self._coarser = None
        report(0.0)
        if max(height, width) > 1:
            self._run(kernel.COARSEN, pivots, pivots)
            self._coarser = Multigrid(coarse, pool)

    def _run(self, step: int, right: np.ndarray, out: np.ndarray) -> None:
        self._launch(step, *self._arrays, right, self._guess, out)

    def _launch(self, *arguments: int | np.ndarray) -> None:
        if self._pool is None or self._threads == 1:
            for strip in range(self._strips):
                kernel.run_strip(strip, *arguments)
            return
        waiting = iter(range(self._strips))

        def work() -> None:
            for strip in waiting:
                kernel.run_strip(strip, *arguments)

        others = [self._pool.submit(work) for _ in range(self._threads - 1)]
        work()
        for other in others:
            if not other.cancel():
                other.result()

    def multiply(self, vector: np.ndarray, graph: np.ndarray | None = None) -> np.ndarray:
        """Apply the Laplacian of this graph, or of another of its shape."""
        image = vector.reshape(self._shape)
        graph = self._arrays[0] if graph is None else graph
        self._launch(kernel.MULTIPLY, graph, *self._arrays[1:], image, image, self._guess)
        return self._guess.ravel()

    def cycle(self, vector: np.ndarray) -> np.ndarray:
        """Apply one symmetric V-cycle."""
        return self._cycle(vector.reshape(self._shape)).ravel()

    def _cycle(self, right: np.ndarray) -> np.ndarray:
        self._run(kernel.PRESMOOTH, right, self._guess)
        if self._coarser is None:
            return self._guess
        self._run(kernel.RESTRICT, right, self._coarse_right)
        self._run(kernel.PROLONG, self._coarser._cycle(self._coarse_right), self._guess)
        self._run(kernel.POSTSMOOTH, right, self._out)
        return self._out


class TiedMultigrid:
    """Multigrid for a graph with a few groups of tied pixels.

    The cycle holds the tied pixels still. Each group then moves as a whole, with the
    smooth bump that it raises around itself.
    """

    def __init__(self, graph: np.ndarray, tied: TiedGroups) -> None:
        self._graph, self._pixels = graph, tied.pixels
        held = graph.copy()
        planes = held.reshape(3, -1)
        for plane, step in ((1, 1), (2, graph.shape[2])):
            for link, neighbour in ((0, step), (-step, -step)):
                planes[0, tied.pixels + neighbour] += planes[plane, tied.pixels + link]
                planes[plane, tied.pixels + link] = 0
        planes[0, tied.pixels] = 0
        self._free = Multigrid(held)

        self._bumps = np.zeros((len(tied.sizes), planes.shape[1]), np.float32)
        self._bumps[tied.groups, tied.pixels] = 1
        for bump in self._bumps:
            report(0.0)
            for _ in range(2):
                bump -= self._free.cycle(self.multiply(bump).copy())
        energies = np.array([self._overlaps(self.multiply(bump)) for bump in self._bumps], float)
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
