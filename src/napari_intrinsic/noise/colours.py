"""Brightness and two chroma planes, in which a photograph's colours are least alike."""

import numpy as np

# Orthonormal, so noise that is equal and independent in red, green and blue stays so.
_OPPONENT = (np.array([[1, 1, 1], [1, 0, -1], [1, -2, 1]]) / np.sqrt([[3], [2], [6]])).astype("f4")


def to_opponent(planes: np.ndarray, axis: int = 0) -> np.ndarray:
    """Turn red, green and blue along `axis` into brightness and chroma."""
    return _mix(_OPPONENT, planes, axis)


def from_opponent(planes: np.ndarray) -> np.ndarray:
    """Undo `to_opponent` along the first axis."""
    return _mix(_OPPONENT.T, planes, 0)


def _mix(matrix: np.ndarray, planes: np.ndarray, axis: int) -> np.ndarray:
    # einsum leaves BLAS alone, whose threads would go on spinning beside the kernels'.
    return np.moveaxis(np.einsum("ij,j...->i...", matrix, np.moveaxis(planes, axis, 0)), 0, axis)
