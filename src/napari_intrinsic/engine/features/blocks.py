"""Features for illumination: statistics of the blocks of a log thumbnail.

A field is smooth, so the experts work on one value for each block. Its quantiles show
the background between cells or letters, and its roughness tells an object's edge from
a penumbra. Nothing here changes when the image is multiplied by a constant.
"""

from functools import cache

import numpy as np

BLOCK = 8
"""The side of a block, in pixels of the thumbnail."""

DIFFERENCE_SCALE = 10.0
"""What a difference in log brightness from block to block is multiplied by."""

DIFFERENCES = tuple(range(8))
"""Along x and y: the differences of three quantiles, and the median slope within a block."""

LEVELS = tuple(range(8, 15))
"""Those quantiles, and the envelopes of the darkest and the brightest at two scales."""

TRAITS = tuple(range(15, 25))
"""Three spreads, three measures of roughness, the usable share, and where the block lies."""

COUNT = 25

_QUANTILES = np.array([0.04, 0.25, 0.5, 0.75, 0.96], np.float32)
_ENVELOPE_REACHES = (1.5, 4.0)  # In blocks.
_ENVELOPE_POWER = 3.0
_WIDEST_RANGE = 8.0  # Logarithms further than this from their mean are noise about zero.


def statistics(observed: np.ndarray, valid: np.ndarray) -> np.ndarray:
    """Return the `DIFFERENCES`, `LEVELS` and `TRAITS` of a log thumbnail, one for each block.

    A first axis over several thumbnails is kept.
    """
    image = np.where(valid, observed[..., 0, :, :], np.float32(np.nan))
    quantiles, share = _block_quantiles(image, BLOCK, _QUANTILES)
    seen, grid = share > 0, share.shape
    total = np.where(seen, quantiles[2], 0).sum(axis=(-2, -1), keepdims=True)
    quantiles -= total / np.maximum(seen.sum(axis=(-2, -1), keepdims=True, dtype=np.float32), 1)
    if not seen.all():
        quantiles = np.where(seen, quantiles, _weighted_blur(np.nan_to_num(quantiles), share, 1.0))
    low, lower, middle, upper, high = quantiles.clip(-_WIDEST_RANGE, _WIDEST_RANGE)
    levels = np.stack([low, middle, high])
    differences = np.zeros((3, 2, *grid), np.float32)
    differences[:, 0, ..., :-1], differences[:, 1, ..., :-1, :] = (
        np.diff(levels),
        np.diff(levels, axis=-2),
    )
    slopes, roughness = _fine_detail(image)
    envelopes = [
        _weighted_blur(level, share * np.exp(sign * _ENVELOPE_POWER * level.astype(float)), reach)
        for level, sign in ((low, -1), (high, 1))
        for reach in _ENVELOPE_REACHES
    ]
    y, x = np.meshgrid(*(np.linspace(-1, 1, size) for size in grid[-2:]), indexing="ij")
    spreads = np.stack([middle - low, high - middle, upper - lower])
    channels = [
        np.arcsinh(DIFFERENCE_SCALE * differences.reshape(-1, *grid)),
        np.arcsinh(DIFFERENCE_SCALE * slopes),
        levels,
        envelopes,
        0.5 * np.log(np.concatenate([spreads, roughness]) * 10 + 0.04),
        np.broadcast_arrays(2 * share - 2, x, y, x * x + y * y - 0.7),
    ]
    return np.moveaxis(np.concatenate(channels, dtype=np.float32), 0, -3)


def _sorted_blocks(image: np.ndarray, side: int) -> np.ndarray:
    """Turn (..., H, W) into (..., rows, columns, side²), with each block in rising order."""
    *batch, height, width = image.shape
    # Taking a block's row as one item makes the copy several times quicker.
    rows = np.ascontiguousarray(image).view(f"V{side * image.itemsize}")
    blocks = rows.reshape(*batch, height // side, side, width // side).swapaxes(-2, -1).copy()
    ordered = blocks.view(image.dtype)
    ordered.sort()
    return ordered


def _block_quantiles(
    image: np.ndarray, side: int, quantiles: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Return the quantiles of each block's numbers, and the share of it that is not NaN."""
    ordered = _sorted_blocks(image, side)
    count = np.full(ordered.shape[:-1], side**2)
    holed = np.isnan(ordered[..., -1])
    count[holed] -= np.isnan(ordered[holed]).sum(axis=-1)
    ranks = np.multiply.outer(quantiles, np.maximum(count - 1, 0))
    firsts = np.arange(0, ordered.size, side**2).reshape(count.shape)
    below, above = (ordered.take(firsts + end(ranks).astype(int)) for end in (np.floor, np.ceil))
    return 0.5 * (below + above), count / side**2


def _fine_detail(image: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Return each block's median slopes; and its usual and top curvature and steepest slope.

    They are taken at half the resolution, which even small images have.
    """
    rows = image[..., ::2, :] + image[..., 1::2, :]
    half = 0.25 * (rows[..., ::2] + rows[..., 1::2])
    across, down, curvature = maps = np.full((3, *half.shape), np.nan, np.float32)
    across[..., 1:-1] = half[..., 2:] - half[..., :-2]
    down[..., 1:-1, :] = half[..., 2:, :] - half[..., :-2, :]
    centre = 2 * half[..., 1:-1, 1:-1]
    curvature[..., 1:-1, 1:-1] = np.abs(half[..., 1:-1, 2:] + half[..., 1:-1, :-2] - centre)
    curvature[..., 1:-1, 1:-1] += np.abs(half[..., 2:, 1:-1] + half[..., :-2, 1:-1] - centre)
    found = _block_quantiles(maps, BLOCK // 2, np.array([0, 0.5, 1], np.float32))[0]
    found[np.isnan(found)] = 0
    steepest = np.abs(found[:, :2]).max(axis=(0, 1))
    return found[1, :2] * (BLOCK / 4), np.stack([found[1, 2], found[2, 2], steepest])


def _weighted_blur(values: np.ndarray, weights: np.ndarray, reach: float) -> np.ndarray:
    rows, columns = (_bell(size, reach) for size in weights.shape[-2:])
    return (rows @ (values * weights) @ columns) / (rows @ weights @ columns + 1e-300)


@cache
def _bell(size: int, reach: float) -> np.ndarray:
    """Return a blur as a matrix. Its long tails reach across any hole."""
    distance = np.subtract.outer(np.arange(size), np.arange(size)) / reach
    return (1 + distance**2 / 8) ** -4
