"""Gradients of a cascade, for its parameters and its state."""

from collections.abc import Sequence
from functools import lru_cache

import numpy as np

from napari_intrinsic.engine.cascade import moves
from napari_intrinsic.engine.experts import Mixture
from napari_intrinsic.engine.pyramid import add_enlarged, shrink
from napari_intrinsic.kernels.experts import Matrices, differentiate
from napari_intrinsic.kernels.lanes import WIDTH

Gradients = dict[str, np.ndarray]
"""The gradient of each of a mixture's parameters, by name."""


def mixture_gradients(
    mixture: Mixture, state: np.ndarray, d_out: np.ndarray
) -> tuple[np.ndarray, Gradients]:
    """Return the gradients for `state` and the parameters, given that for the state after."""
    matrices = mixture.matrices
    # The kernel's lanes run along the experts, whose count is most often a round number.
    shapes = [matrix.shape for matrix in matrices._replace(experts=matrices.experts.T)]
    panels = Matrices(
        *(np.zeros((-(-rows // WIDTH), columns, WIDTH), np.float32) for rows, columns in shapes)
    )
    d_state = d_out.copy()
    differentiate(state, mixture.layout, mixture.forward, mixture.backward, d_out, d_state, panels)
    filters, gate, experts, readout = (
        panel.swapaxes(1, 2).reshape(len(panel) * WIDTH, columns)[:rows]
        for panel, (rows, columns) in zip(panels, shapes, strict=True)
    )
    experts, weights = np.split(experts.T, [len(mixture.experts)])
    return d_state, {
        "filters": filters,
        "gate": gate,
        "experts": experts,
        "alphas": 2 * mixture.alphas * weights.reshape(mixture.alphas.shape),
        "readout": readout[: len(mixture.readout), : len(mixture.experts)],
    }


def cascade_gradients(
    stages: Sequence[Mixture], inputs: list[np.ndarray], d_state: np.ndarray
) -> list[Gradients]:
    """Return each stage's gradients, given `run_cascade`'s inputs and its result's gradient."""
    gradients = []
    finer = []
    for move, state in reversed(list(zip(moves(stages), inputs, strict=True))):
        if isinstance(move, Mixture):
            d_state, found = mixture_gradients(move, state, d_state)
            gradients.append(found)
        elif move == -1:
            rows, columns = map(_enlarging, d_state.shape[1:])
            d_change = rows.T @ d_state @ columns
            finer.append((d_state, d_change))
            d_state = np.zeros_like(state)
            d_state[: len(d_change)] = d_change
        else:
            d_fine, d_change = finer.pop()
            rows, columns = map(_shrinking, d_fine.shape[1:])
            d_state = d_fine + rows.T @ (d_state[: len(d_fine)] - d_change) @ columns
    return gradients[::-1]


@lru_cache(maxsize=128)
def _shrinking(size: int) -> np.ndarray:
    """Return the matrix by which `shrink` halves an axis, from its effect on unit vectors."""
    return shrink(np.eye(size, dtype=np.float32)[:, np.newaxis].copy())[:, 0].T


@lru_cache(maxsize=128)
def _enlarging(size: int) -> np.ndarray:
    """Likewise, return the matrix by which `add_enlarged` fills an axis from its half."""
    units = np.eye(-(-size // 2), dtype=np.float32)[:, np.newaxis].copy()
    enlarged = np.zeros((len(units), 1, size), np.float32)
    add_enlarged(units, enlarged, range(len(units)))
    return enlarged[:, 0].T
