"""Continue a solution over its invalid pixels."""

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import spsolve

from napari_intrinsic.engine.pyramid import enlarge, shrink


def gaps(valid: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Find the stretches of invalid pixels within rows: the row, and the column on each side."""
    row, column = np.divmod(np.flatnonzero(valid[:, 1:] != valid[:, :-1]), valid.shape[1] - 1 or 1)
    closed = np.flatnonzero(valid[row, column][:-1] & (row[1:] == row[:-1]))
    return row[closed], column[closed], column[closed + 1] + 1


def island_levels(
    first: np.ndarray, second: np.ndarray, jumps: np.ndarray, widths: np.ndarray, count: int
) -> np.ndarray:
    """Give the shift of each island that best closes the jumps from `first` to `second`."""
    identity = sparse.eye_array(count, format="csr")
    steps = identity[second] - identity[first]
    weighted = steps.T.multiply(1 / widths**2)
    # The slight pull to 0 settles the constant that the jumps leave free.
    matrix = (weighted @ steps + 1e-11 * identity).tocsc()
    return np.atleast_1d(spsolve(matrix, -(weighted @ jumps), "MMD_AT_PLUS_A"))


def fill_smoothly(image: np.ndarray, valid: np.ndarray) -> np.ndarray:
    """Replace the invalid pixels, in place, by interpolating means over ever larger blocks."""
    image[~valid] = 0
    if scale := np.abs(image).max():
        filled = _means(np.stack([image / scale, valid], dtype=np.float32))
        np.multiply(filled, scale, out=image, where=~valid)
    return image


def _means(sums: np.ndarray) -> np.ndarray:
    """Divide a plane of sums by one of counts. Empty pixels take the next coarser level's means."""
    total, count = sums
    empty = count == 0
    means = enlarge(_means(shrink(sums))[np.newaxis], count.shape, 1)[0] if empty.any() else total
    return np.divide(total, count, out=means, where=~empty)
