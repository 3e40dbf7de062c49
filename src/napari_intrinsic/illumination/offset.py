"""The camera's offset, from frames that differ in brightness.

The field scales with the light and the offset does not. So the field's amplitude in a frame
is proportional to the frame's level less the offset, and reaches zero at the offset.
"""

from collections.abc import Sequence
from typing import TypeVar

import numpy as np

_Frame = TypeVar("_Frame")

_FEWEST_FRAMES, _MOST_FRAMES = 5, 40
_BLOCKS, _SAMPLES = 16, 16  # Along each side: blocks, and samples in a block.
_TOLERANCE = 0.02  # The largest standard error, as a share of the dimmest frame's level.
_LEAST_CONTRAST = 3.0  # Of the field's amplitude to what it leaves unexplained.


def chosen_frames(frames: Sequence[_Frame]) -> Sequence[_Frame]:
    """Choose evenly spread frames for `fit_offset`, or none if there are too few."""
    return frames[:: -(-len(frames) // _MOST_FRAMES)] if len(frames) >= _FEWEST_FRAMES else []


def block_levels(plane: np.ndarray, valid: np.ndarray) -> np.ndarray:
    """Return the mean of the middle half of each block, or NaN if much of it is invalid."""
    side = _BLOCKS * _SAMPLES
    rows, columns = np.ix_(*(np.arange(side) * size // side for size in valid.shape))
    grey = np.where(valid[rows, columns], plane[:, rows, columns], np.nan).mean(axis=0)
    blocks = grey.reshape(_BLOCKS, _SAMPLES, _BLOCKS, -1).swapaxes(1, 2).reshape(_BLOCKS**2, -1)
    quarter = _SAMPLES**2 // 4
    return np.sort(blocks)[:, quarter:-quarter].mean(axis=1, dtype=float)


def fit_offset(frames: Sequence[np.ndarray]) -> float | None:
    """Return the offset that the frames' `block_levels` determine, or None if they do not."""
    if len(frames) < _FEWEST_FRAMES:
        return None
    levels = np.array(frames)
    levels = levels[:, np.isfinite(levels).all(axis=0)]
    if levels.shape[1] < _BLOCKS or (middles := np.median(levels, axis=1)).min() <= 0:
        return None
    pattern = np.median(levels / middles[:, None], axis=0)
    if pattern.std() < 1e-3:
        return None
    level, amplitude, scatter = _robust_lines((pattern - pattern.mean()) / pattern.std(), levels)
    clear = amplitude > _LEAST_CONTRAST * scatter
    level, amplitude = level[clear], amplitude[clear]
    if len(level) < max(_FEWEST_FRAMES, len(frames) / 2) or np.ptp(level) < 0.1 * level.min():
        return None
    (slope, intercept), covariance = np.polyfit(level, amplitude, 1, w=1 / level, cov=True)
    if slope <= 0:
        return None
    offset = -intercept / slope
    error = np.sqrt(np.dot([offset, 1], covariance @ [offset, 1])) / slope
    limit = _TOLERANCE * level.min()
    if error >= limit or not -3 * limit < offset < level.min():
        return None
    return float(offset) if offset > max(2 * error, limit / 4) else 0.0


def _robust_lines(x: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Fit each row against `x` with a Cauchy loss: intercepts, slopes and typical misfits."""
    terms, weights = np.stack([np.ones_like(x), x]), np.ones_like(rows)
    for _ in range(12):
        weighted = weights[:, None] * terms
        lines = np.linalg.solve(weighted @ terms.T, weighted @ rows[..., None])[..., 0]
        misfit = np.abs(rows - lines @ terms)
        scatter = np.median(misfit, axis=1) + 1e-6 * np.abs(lines[:, 0])
        weights = 1 / (1 + (misfit / (2 * scatter[:, None])) ** 2)
    return lines[:, 0], lines[:, 1], scatter
