"""The connected parts of a graph, each of which leaves a constant undetermined."""

from abc import ABC, abstractmethod

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from napari_intrinsic.parallel import in_bands
from napari_intrinsic.solver.grid import inside
from napari_intrinsic.solver.ties import TiedGroups


class Components(ABC):
    """The components of a graph. Vectors are flat over the framed grid.

    Attributes
    ----------
    pins : ndarray of int
        One well-linked pixel of each component that nothing ties to the ground.
    """

    pins: np.ndarray
    _floating: int  # The number of linked pixels, if no component is grounded.

    @abstractmethod
    def centre(self, flat: np.ndarray) -> np.ndarray:
        """Give mean 0 to each free component, and 0 to pixels with no links, in place."""

    @abstractmethod
    def level(self, flat: np.ndarray) -> np.ndarray:
        """Shift each free component to be 0 at its pin, as a solution is, in place."""

    @abstractmethod
    def size(self, flat: np.ndarray) -> float:
        """Return the norm of `centre`'s result, for a solution."""

    def spread(self, flat: np.ndarray) -> float:
        """Bound that norm cheaply, for any vector that is 0 off the links."""
        square = float(flat @ flat)
        constant = float(flat.sum()) ** 2 / self._floating if self._floating else 0.0
        # Below this share, the difference would be rounding error.
        return max(square - constant, 1e-3 * square) ** 0.5


def find_components(graph: np.ndarray, tied: TiedGroups | None) -> "WholeGrid | LabelledComponents":
    """Describe a graph's components, at next to no cost where there is only one."""
    height, width = inside(graph).shape[1:]
    links = sum(in_bands(lambda rows: np.count_nonzero(graph[1:, rows] > 0), graph.shape))
    if links and links == 2 * height * width - height - width:
        return WholeGrid(graph, tied)
    return LabelledComponents(graph, tied)


class WholeGrid(Components):
    """One component, in which every pixel is linked to all its neighbours."""

    def __init__(self, graph: np.ndarray, tied: TiedGroups | None) -> None:
        self._shape = graph.shape[1:]
        self._floating = 0 if graph[0].max() > 0 else inside(graph[0]).size

        def best_linked(rows: slice) -> tuple[float, int]:
            strength = graph[1, rows] + graph[2, rows]
            return -strength.max(), rows.start * self._shape[1] + int(strength.argmax())

        pin = min(in_bands(best_linked, self._shape))[1] if tied is None else tied.pixels[0]
        self.pins = np.array([pin] if self._floating else [], np.intp)

    def centre(self, flat: np.ndarray) -> np.ndarray:
        """Take off the mean."""
        if self._floating:
            image = inside(flat.reshape(self._shape))
            image -= flat.dtype.type(image.sum(axis=1).sum(dtype=float) / self._floating)
        return flat

    def level(self, flat: np.ndarray) -> np.ndarray:
        """Take off the value at the pin."""
        image = inside(flat.reshape(self._shape))
        image -= flat[self.pins].sum()
        return flat

    def size(self, flat: np.ndarray) -> float:
        """Return the norm, for which no copy is needed."""
        return self.spread(flat)


class LabelledComponents(Components):
    """Any components, held as runs along the flat grid, which are far fewer than its pixels."""

    def __init__(self, graph: np.ndarray, tied: TiedGroups | None) -> None:
        stride = graph.shape[2]
        ground, east, south = (graph > 0).reshape(3, -1)
        alive = ground | east | south
        alive[1:] |= east[:-1]
        alive[stride:] |= south[:-stride]
        if tied is not None:
            alive[tied.pixels] = True
        # A stretch of pixels with no links at all is one run.
        begins = np.ones_like(alive)
        begins[1:] = ~east[:-1] & (alive[1:] | alive[:-1])
        self._starts = np.flatnonzero(begins)
        self._lengths = np.diff(self._starts, append=alive.size)

        fresh = begins[1:-stride] | begins[stride + 1 :] | ~south[: -stride - 1]
        upper = 1 + np.flatnonzero(south[1:-stride] & fresh)
        pairs = [(upper, upper + stride)]
        if tied is not None:
            pairs.append((tied.pixels, tied.leaders()))
        ends = self._run_of(np.concatenate(pairs, axis=1))
        links = sparse.csr_array((np.ones(ends.shape[1]), ends), shape=(len(self._starts),) * 2)
        self._island = connected_components(links, directed=False)[1]
        self._sizes = np.bincount(self._island, self._lengths)
        self._free = np.bincount(self._island, np.logical_or.reduceat(ground, self._starts)) == 0
        self._dead = ~alive
        self._floating = int(np.count_nonzero(alive)) if self._free.all() else 0

        strength = (graph[1] + graph[2]).ravel()
        if tied is not None:
            strength[tied.pixels] = strength.max() + 1
        best = np.maximum.reduceat(strength, self._starts)
        order = np.lexsort((-best, self._island))
        runs = order[np.unique(self._island[order], return_index=True)[1]]
        runs = runs[self._free & alive[self._starts[runs]]]
        wanted = np.full(len(best), -1, np.float32)
        wanted[runs] = best[runs]
        candidates = np.flatnonzero(strength == np.repeat(wanted, self._lengths))
        self.pins = candidates[np.searchsorted(candidates, self._starts[runs])]

    def _run_of(self, pixels: np.ndarray) -> np.ndarray:
        return np.searchsorted(self._starts, pixels, side="right") - 1

    def labels(self, pixels: np.ndarray) -> np.ndarray:
        """Give the component of each flat index."""
        return self._island[self._run_of(pixels)]

    def centre(self, flat: np.ndarray) -> np.ndarray:
        """Take off each free component's mean."""
        flat[self._dead] = 0
        sums = np.bincount(self._island, np.add.reduceat(flat, self._starts, dtype=float))
        means = (sums / self._sizes * self._free).astype(flat.dtype)
        return self._add(flat, -means)

    def size(self, flat: np.ndarray) -> float:
        """Return the norm of a centred copy."""
        return float(np.linalg.norm(self.centre(flat.copy())))

    def level(self, flat: np.ndarray) -> np.ndarray:
        """Take off each free component's value at its pin."""
        flat[self._dead] = 0
        return self.shift(flat, -flat[self.pins])

    def shift(self, flat: np.ndarray, amounts: np.ndarray) -> np.ndarray:
        """Add an amount to the component of each pin, in place."""
        levels = np.zeros(len(self._sizes), flat.dtype)
        levels[self.labels(self.pins)] = amounts
        return self._add(flat, levels)

    def _add(self, flat: np.ndarray, levels: np.ndarray) -> np.ndarray:
        flat += np.repeat(levels[self._island], self._lengths)
        return flat
