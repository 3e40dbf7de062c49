"""Halve and double the resolution of float32 channels (C, H, W)."""

from collections.abc import Iterable, Iterator
from functools import lru_cache

import numpy as np

from napari_intrinsic.kernels.resample import BAND, Blend, resample
from napari_intrinsic.progress import allow_cancel

_BATCH = 2**24  # Values.
_COST = 100  # A value takes as long to move as this many of the experts' multiply-adds.


@lru_cache(maxsize=128)
def shrinking(size: int) -> Blend:
    """Describe how an axis of this size is halved."""
    positions = np.minimum(np.arange(size + size % 2), size - 1).reshape(-1, 2)
    return positions.astype(np.uint32), np.full(positions.shape, 0.5, np.float32)


@lru_cache(maxsize=128)
def enlarging(size: int) -> Blend:
    """Describe how an axis of this size is interpolated from its half."""
    near, side = np.divmod(np.arange(size), 2)
    far = np.clip(near + 2 * side - 1, 0, near[-1])
    shares = np.tile(np.array([0.75, 0.25], np.float32), (size, 1))
    return np.stack([near, far], axis=1).astype(np.uint32), shares


def shrink(fine: np.ndarray, channels: int = 0) -> np.ndarray:
    """Average over 2×2 pixels. Zeros make up any further `channels`."""
    rows, columns = map(shrinking, fine.shape[1:])
    coarse = np.zeros((max(channels, len(fine)), len(rows[0]), len(columns[0])), np.float32)
    _add_resampled(fine, rows, columns, coarse, range(len(fine)))
    return coarse


def add_enlarged(coarse: np.ndarray, fine: np.ndarray, channels: Iterable[int]) -> None:
    """Interpolate some channels of `coarse`, and add them to those of `fine`."""
    rows, columns = map(enlarging, fine.shape[1:])
    _add_resampled(coarse, rows, columns, fine, channels)


def _add_resampled(
    source: np.ndarray, rows: Blend, columns: Blend, out: np.ndarray, channels: Iterable[int]
) -> None:
    pixels = max(source[0].size, out[0].size)
    for chosen in channel_batches(channels, pixels):
        cost = _COST * len(chosen) * pixels
        resample(-(-out.shape[1] // BAND), chosen, source, rows, columns, out, cost=cost)


def channel_batches(channels: Iterable[int], pixels: int) -> Iterator[np.ndarray]:
    """Yield as many channels at a time as leave a large job quick to cancel."""
    chosen, count = np.fromiter(channels, np.int64), max(_BATCH // pixels, 2)
    for first in range(0, len(chosen), count):
        if first:
            allow_cancel()
        yield chosen[first : first + count]
