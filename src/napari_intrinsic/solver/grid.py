"""Lay a set of weighted constraints out as a graph or a sparse matrix.

Both live on the *framed* grid: the image inside the zero border that the kernels need.
"""

from collections import defaultdict
from collections.abc import Sequence
from functools import cache

import numpy as np
from numpy.typing import DTypeLike
from scipy import sparse

from napari_intrinsic.engine.constraints import GRADIENT, Constraint
from napari_intrinsic.kernels.multigrid import BORDER
from napari_intrinsic.parallel import in_bands
from napari_intrinsic.progress import allow_cancel

Offsets = tuple[tuple[int, int], ...]


def framed_shape(shape: tuple[int, ...]) -> tuple[int, ...]:
    """Widen the last two axes of a shape by the border."""
    return (*shape[:-2], *(size + 2 * BORDER for size in shape[-2:]))


def framed_zeros(shape: tuple[int, ...], dtype: DTypeLike) -> np.ndarray:
    """Return zeros with a border round the last two axes."""
    # Adding into the untouched pages of np.zeros would fault each of them twice.
    zeros = np.empty(framed_shape(shape), dtype)
    in_bands(lambda rows: zeros[..., rows, :].fill(0), zeros.shape)
    return zeros


def inside(framed: np.ndarray) -> np.ndarray:
    """View an array without its border."""
    return framed[..., BORDER:-BORDER, BORDER:-BORDER]


def is_link(constraint: Constraint) -> bool:
    """Say whether `link_graph` holds this constraint exactly."""
    return constraint in GRADIENT or len(constraint.offsets) == 1


@cache
def _routes(offsets: Offsets) -> tuple[list[tuple[int, tuple[int, int]]], np.ndarray]:
    """List the links within a stencil, and the map from its factors to flows along them."""
    links, incidence = [], []
    for y, x in offsets:
        for plane, end in ((1, (y, x + 1)), (2, (y + 1, x))):
            if end in offsets:
                links.append((plane, (y, x)))
                incidence.append([(tap == end) - (tap == (y, x)) for tap in offsets])
    return links, np.linalg.pinv(np.reshape(incidence, (-1, len(offsets))).T).astype(np.float32)


def link_graph(constraints: Sequence[Constraint], framed: np.ndarray) -> np.ndarray:
    """Bound the constraints by links to the ground, the east and the south.

    A filter is a mean plus a sum of first differences, so the Cauchy-Schwarz inequality
    bounds its square by theirs. That makes the graph a preconditioner for any filter.

    `framed` is a plane of zeros and then the weights. Those of the first derivatives are
    a graph already, which is returned as it is.
    """
    if tuple(constraints) == GRADIENT and framed.dtype == np.float32:
        return framed
    weights = inside(framed[1:])
    shape = weights.shape[1:]
    graph = framed_zeros((3, *shape), np.float32)
    planes = inside(graph)
    for constraint, weight in zip(constraints, weights, strict=True):
        allow_cancel()
        if constraint in GRADIENT:
            planes[1 + GRADIENT.index(constraint)] += weight
            continue
        weight = weight[constraint.window(shape)]
        factors = np.array(np.broadcast_arrays(*(factor for _, factor in constraint.taps(shape))))
        links, routes = _routes(constraint.offsets)
        flows = np.abs(np.einsum("lt,t...->l...", routes, factors))
        load = weight * flows.sum(axis=0)
        for (plane, offset), flow in zip(links, flows, strict=True):
            planes[plane][constraint.window(shape, offset)] += load * flow
        gain = factors.sum(axis=0)
        if np.any(np.abs(gain) > 1e-5 * np.abs(factors).max(initial=0)):
            for offset in constraint.offsets:
                planes[0][constraint.window(shape, offset)] += weight * gain**2 / len(factors)
    return graph


def normal_matrix(constraints: Sequence[Constraint], weights: np.ndarray) -> sparse.dia_array:
    """Assemble ``CᵀWC`` in float64."""
    shape = weights.shape[1:]
    stride = shape[1] + 2 * BORDER
    terms = defaultdict(list)
    for constraint, weight in zip(constraints, weights, strict=True):
        weight = weight[constraint.window(shape)].astype(float)
        places = [y * stride + x for y, x in constraint.offsets]
        taps = list(zip(places, constraint.taps(shape), strict=True))
        for column, (pixels, factor) in taps:
            for row, (_, other) in taps:
                terms[column - row].append((pixels, weight, factor, other))
    diagonals = framed_zeros((len(terms), *shape), float)
    for diagonal, parts in zip(inside(diagonals), terms.values(), strict=True):
        allow_cancel()
        for pixels, weight, factor, other in parts:
            diagonal[pixels] += weight * np.multiply(factor, other, dtype=float)
    size = diagonals[0].size
    return sparse.dia_array((diagonals.reshape(-1, size), list(terms)), shape=(size, size))


def graph_matrix(graph: np.ndarray) -> sparse.dia_array:
    """Assemble the Laplacian of a graph in float64."""
    ground = Constraint.from_stencil([[1]])
    return normal_matrix((ground, *GRADIENT), inside(graph))
