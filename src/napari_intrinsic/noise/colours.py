"""Brightness and two chroma planes, in which a photograph's colours are least alike."""

import numpy as np

# Orthonormal, so noise that is equal and independent in red, green and blue stays so.
_OPPONENT = (np.array([[1, 1, 1], [1, 0, -1], [1, -2, 1]]) / np.sqrt([[3], [2], [6]])).astype("f4")
_COMPARABLE = 16  # The ratio of two colours' variances.
_ALIKE = 0.15  # The correlation of the signs of their finest detail.
_SLACK = 0.2  # Of the noise. Fainter outlines are not told from chance.
_SHARED = 0.45  # The correlation of two colours' outlines.


def to_opponent(planes: np.ndarray, axis: int = 0) -> np.ndarray:
    """Turn red, green and blue along `axis` into brightness and chroma."""
    return _mix(_OPPONENT, planes, axis)


def from_opponent(planes: np.ndarray) -> np.ndarray:
    """Undo `to_opponent` along the first axis."""
    return _mix(_OPPONENT.T, planes, 0)


def _mix(matrix: np.ndarray, planes: np.ndarray, axis: int) -> np.ndarray:
    # einsum leaves BLAS alone, whose threads would go on spinning beside the kernels'.
    return np.moveaxis(np.einsum("ij,j...->i...", matrix, np.moveaxis(planes, axis, 0)), 0, axis)


def belong_together(patches: np.ndarray) -> bool:
    """Say whether patches (n, C, 8, 8) show one scene in three colours, and not separate dyes.

    Dyes have outlines of their own, or noise of very different strength.
    """
    if patches.shape[1] != 3 or not len(patches):
        return patches.shape[1] == 3
    patches = patches[:: 1 + len(patches) // 1024].astype(float)
    fine = np.diff(np.diff(patches, axis=2), axis=3) / 2
    power = np.square(fine).mean(axis=(2, 3))
    noise = np.sort(power, axis=0)[: 1 + len(power) * 9 // 10].mean(axis=0)
    if noise.max() >= _COMPARABLE * noise.min():
        return False
    # Demosaicing and JPEG give all colours the same finest detail.
    signs = np.sign(fine).swapaxes(0, 1).reshape(3, -1)
    if np.einsum("in,jn->ij", signs, signs).min() > _ALIKE * np.count_nonzero(signs[1]):
        return True
    step = np.repeat([1, -1], 4) / 8
    slopes = np.hstack([np.einsum(f"ncyx,{axis}->cn", patches, step) for axis in "yx"])
    covariance = np.einsum("in,jn->ij", slopes, slopes) / slopes.shape[1]
    # White noise has as much power in a slope as in the finest detail.
    outlines = np.maximum(covariance.diagonal() - noise, 0)
    slack = _SLACK * np.sqrt(np.outer(noise, noise))
    return bool((covariance + slack >= _SHARED * np.sqrt(np.outer(outlines, outlines))).all())
