"""Block matching: follow each block of a plane into a neighbouring plane, and add it there.

Blocks overlap by half, and their tapers sum to one. They move by whole pixels, which leaves the
noise as it is. The helpers take planes flat, and a block as the index of its first pixel.
"""

from typing import Any, NamedTuple, TypeAlias

import numpy as np

from napari_intrinsic.kernels.driver import helper, serial
from napari_intrinsic.kernels.lanes import (
    ROW,
    WIDTH,
    load,
    load_rows,
    repeat,
    store_rows,
    sum_lanes,
)

SIDE, STRIDE = ROW, ROW // 2
MARGIN = 24
"""Of a padded plane. The first block is centred on the plane's corner."""

_RAMP = np.sin(np.pi * (np.arange(SIDE) + 0.5) / SIDE) ** 2
TAPER = np.outer(_RAMP, _RAMP).astype(np.float32).ravel()
_PAIRED = TAPER.reshape(STRIDE, 2, SIDE).sum(axis=1).ravel()

# All in units of the noise's variance.
MOVING, PER_PIXEL = 4.0, 3.0  # A move must lower a block's sum of squares by this much.
OFFSET = 0.09  # A larger squared mean difference is a change of the light, and is taken out.
NOISE = 1.5  # The mismatch that noise and the guide's own errors explain.

# A block's sum of squares beyond that of noise: with less it rests, and with more it looks far.
_MATCHED, _POOR = 12.0, 100.0
_FAR = 2.0  # With less tolerance, a block keeps its move within the region.
_REGION = 7  # Blocks a side, or up to twice as many.
_LOST = 0.1  # A block with less weight than this in one plane is not searched for in the next.
_AREA, _ROWS = STRIDE**2, WIDTH // ROW


_Move: TypeAlias = tuple[Any, Any]


class _Pair(NamedTuple):
    guide: np.ndarray
    plane: np.ndarray
    colours: int
    height: int
    width: int
    top: int  # Of the first row of blocks.
    variances: np.ndarray


class _Region(NamedTuple):
    row: int
    column: int
    rows: int
    columns: int


def _inlined(function: Any) -> Any:
    return helper(function, forceinline=True)


@_inlined
def _residual(pair: _Pair, first: int, move: int) -> Any:
    return load_rows(pair.plane, first + move, pair.width) - load_rows(
        pair.guide, first, pair.width
    )


@_inlined
def _moments(pair: _Pair, first: int, move: int) -> tuple[float, float]:
    """Return the tapered mean of a block's residual, and its sum of squares about that."""
    total = squares = repeat(0.0)
    for y in range(0, SIDE, _ROWS):
        residual = _residual(pair, first + y * pair.width, move)
        tapered = load(TAPER, y * SIDE) * residual
        total, squares = total + tapered, squares + tapered * residual
    mean = sum_lanes(total) / np.float32(_AREA)
    return mean, sum_lanes(squares) - mean * mean * np.float32(_AREA)


@_inlined
def _move(pair: _Pair, top: int, left: int, dy: int, dx: int) -> int:
    """Return the step in the flat plane, for a move that stops at its edge."""
    down = min(max(dy, -top), pair.height - SIDE - 1 - top)
    return down * pair.width + min(max(dx, -left), pair.width - SIDE - 1 - left)


@_inlined
def _cost(pair: _Pair, region: _Region, dy: int, dx: int) -> float:
    """Sum the squares of a region's blocks that do not overlap, in units of their noise."""
    cost = 0.0
    for row in range(region.row, region.row + region.rows, 2):
        for column in range(region.column, region.column + region.columns, 2):
            top, left = pair.top + STRIDE * row, MARGIN + STRIDE * (column - 1)
            move, trust = _move(pair, top, left, dy, dx), 1 / pair.variances[row, column]
            for colour in range(pair.colours):
                first = (colour * pair.height + top) * pair.width + left
                cost += _moments(pair, first, move)[1] * trust
    return cost


@_inlined
def _search(pair: _Pair, region: _Region, rest: _Move, last: _Move, lost: bool) -> _Move:
    """Descend from rest or the last move, with long steps first if the match is poor."""
    count = pair.colours * ((region.rows + 1) // 2) * ((region.columns + 1) // 2)
    best, dy, dx, chance = _cost(pair, region, *rest), rest[0], rest[1], np.sqrt(count)
    if count == pair.colours and best < count * _AREA + chance * _MATCHED:
        return rest
    y, x, step, directions = last[0], last[1], 0, 1
    while directions:
        for down, across in _DIRECTIONS[:directions]:
            to = y + step * down, x + step * across
            if to != rest:
                distance = np.sqrt((to[0] - rest[0]) ** 2 + (to[1] - rest[1]) ** 2)
                cost = _cost(pair, region, *to) + chance * (MOVING + PER_PIXEL * distance)
                if cost < best:
                    best, dy, dx = cost, to[0], to[1]
        if step == 0:
            step = 0 if lost else 4 if best > count * _AREA + chance * _POOR else 1
        elif step > 1 or (y == dy and x == dx):
            step //= 2
        y, x, directions = dy, dx, 8 if step > 1 else 4 * step
    return dy, dx


_DIRECTIONS = np.array([(-1, 0), (0, -1), (0, 1), (1, 0), (-1, -1), (-1, 1), (1, -1), (1, 1)])


@_inlined
def _mismatch(pair: _Pair, first: int, move: int, offset: float) -> float:
    """Return the power of the residual's 2×2 sums, less an offset, as white noise would have it."""
    power, step = repeat(0.0), 2 * pair.width
    for y in range(0, STRIDE, _ROWS):  # Pairs of rows.
        four = repeat(-4 * offset)
        for corner in range(4):
            at = first + y * step + corner // 2 * pair.width + corner % 2
            four = four + (load_rows(pair.plane, at + move, step) - load_rows(pair.guide, at, step))
        power = power + load(_PAIRED, y * SIDE) * four * four
    return sum_lanes(power) / (4 * _AREA)


@serial
def add_aligned(
    guide: np.ndarray,
    plane: np.ndarray,
    first_row: int,
    variances: np.ndarray,
    tolerance: float,
    tracks: np.ndarray,
    sums: np.ndarray,
) -> None:
    """Add the blocks of a plane, less those of the guide, with weights by how well they match.

    Parameters
    ----------
    guide, plane : (C, H, W) arrays
        Both padded by `MARGIN`.
    first_row : int
        The number of the first row of blocks.
    variances : (rows, columns) array
        Of the noise in each block.
    tolerance : float
        The mismatch, beyond `NOISE`, at which a weight is a half.
    tracks : (rows, columns, 5) array
        From the last plane, and updated: the move down and across of each block's region, that of
        the block within it, and the block's weight.
    sums : (C + 1, STRIDE × (rows + 1), STRIDE × (columns + 1)) array
        The weighted residuals, and last the weights.
    """
    top, (rows, columns) = MARGIN + STRIDE * (first_row - 1), variances.shape
    colours, height, width = guide.shape
    flat = guide.reshape(guide.size), plane.reshape(plane.size)
    pair = _Pair(flat[0], flat[1], colours, height, width, top, variances)
    offsets = np.zeros(len(sums), np.float32)
    down, across = max(rows // _REGION, 1), max(columns // _REGION, 1)
    for number in range(down * across):
        y, x = divmod(number, across)
        row, column = y * rows // down, x * columns // across
        region = _Region(
            row, column, (y + 1) * rows // down - row, (x + 1) * columns // across - column
        )
        _add_region(pair, region, tolerance, tracks, sums, offsets)


@helper
def _add_region(
    pair: _Pair,
    region: _Region,
    tolerance: float,
    tracks: np.ndarray,
    sums: np.ndarray,
    offsets: np.ndarray,
) -> None:
    """Find the move of many blocks together, which faint detail shows too, and then of each."""
    rows = range(region.row, region.row + region.rows)
    columns, held = range(region.column, region.column + region.columns), 0.0
    for row in rows:
        for column in columns:
            held += tracks[row, column, 4] / (region.rows * region.columns)
    last, zero = tracks[region.row, region.column], np.int64(0)
    y, x = _search(pair, region, (zero, zero), (np.int64(last[0]), np.int64(last[1])), held < _LOST)
    far = tolerance < _FAR
    for row in rows:
        for column in columns:
            track, block = tracks[row, column], _Region(row, column, 1, 1)
            own = y + np.int64(track[2]), x + np.int64(track[3])
            dy, dx = own if far else _search(pair, block, (y, x), own, track[4] < _LOST)
            track[0], track[1], track[2], track[3] = y, x, dy - y, dx - x
            track[4] = _add_block(pair, row, column, (dy, dx), tolerance, sums, offsets)


@_inlined
def _add_block(
    pair: _Pair,
    row: int,
    column: int,
    to: _Move,
    tolerance: float,
    sums: np.ndarray,
    offsets: np.ndarray,
) -> float:
    out, (_, height, width), area = sums.reshape(sums.size), sums.shape, pair.height * pair.width
    top, left, mismatch = pair.top + STRIDE * row, MARGIN + STRIDE * (column - 1), 0.0
    first, move = top * pair.width + left, _move(pair, top, left, *to)
    variance = pair.variances[row, column]
    for colour in range(pair.colours):
        mean, _ = _moments(pair, first + colour * area, move)
        offsets[colour] = mean * (1 - OFFSET / (mean * mean / variance + OFFSET))
        mismatch += _mismatch(pair, first + colour * area, move, offsets[colour])
    if not mismatch < 1e6 * variance:  # A no-data value may even make it NaN.
        return 0.0
    excess = max(mismatch / (pair.colours * variance) - NOISE, 0) / tolerance
    weight = 1 / (1 + excess * excess)
    for colour in range(pair.colours + 1):
        for y in range(0, SIDE, _ROWS):
            term = repeat(weight) * load(TAPER, y * SIDE)
            if colour < pair.colours:
                residual = _residual(pair, first + colour * area + y * pair.width, move)
                term = term * (residual - repeat(offsets[colour]))
            at = (colour * height + STRIDE * row + y) * width + STRIDE * column
            store_rows(out, at, width, load_rows(out, at, width) + term)
    return weight
