"""Features for denoising, on cells of 2×2 pixels.

A cell's pixels become channels, so filters move in steps of two pixels and the experts
are consulted a quarter as often.
"""

import numpy as np


def to_cells(planes: np.ndarray) -> np.ndarray:
    """Rearrange (C, H, W) as (4C, ⌈H/2⌉, ⌈W/2⌉), with zeros past an odd edge."""
    count, height, width = planes.shape
    cells = np.zeros((count, 4, -(-height // 2), -(-width // 2)), np.float32)
    for corner in range(4):
        part = planes[:, corner // 2 :: 2, corner % 2 :: 2]
        cells[:, corner, : part.shape[1], : part.shape[2]] = part
    return cells.reshape(-1, *cells.shape[2:])


def from_cells(cells: np.ndarray, shape: tuple[int, ...]) -> np.ndarray:
    """Undo `to_cells`, for planes of the given (H, W)."""
    planes = np.empty((len(cells) // 4, *shape), np.float32)
    for corner in range(4):
        part = planes[:, corner // 2 :: 2, corner % 2 :: 2]
        part[:] = cells[corner::4, : part.shape[1], : part.shape[2]]
    return planes


def _even_cells(observed: np.ndarray) -> np.ndarray:
    _, height, width = observed.shape
    if height % 2 or width % 2:
        observed = np.pad(observed, [(0, 0), (0, height % 2), (0, width % 2)], mode="reflect")
    return to_cells(observed)


def grey(observed: np.ndarray, valid: np.ndarray) -> np.ndarray:
    """Give a plane twice: as the estimate that stages improve, and as it was observed."""
    return np.tile(_even_cells(observed), (2, 1, 1))


def chroma(observed: np.ndarray, valid: np.ndarray) -> np.ndarray:
    """Give two chroma planes twice, like `grey`, and then the clean brightness after them."""
    cells = _even_cells(observed)
    return np.concatenate([cells[:8], cells])
