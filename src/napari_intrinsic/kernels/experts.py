"""The mixture of experts and its gradient, fused over blocks of `WIDTH` pixels.

A block is a set of arrays with one row for each quantity and one lane for each pixel.
It goes from the image, through filters, gate and experts, and back to the image
without leaving the cache.
"""

from typing import Any, NamedTuple

import numpy as np
from numba import prange

from napari_intrinsic.kernels.driver import allocating_helper, helper, parallel, serial
from napari_intrinsic.kernels.lanes import (
    WIDTH,
    add_pairs,
    add_product,
    exp,
    from_integer,
    load,
    log,
    maximum,
    pair,
    repeat,
    store,
)

_CACHE_LINE = 64
_STEPS = 2**14  # From zero to the largest of a pixel's values, in narrow arithmetic.

LIMIT = 24.0
"""In units of the noise: a taller response is corrected by no more than one of this height."""


class TapLayout(NamedTuple):
    """What a mixture reads and writes; see `engine.experts.Mixture`."""

    taps: np.ndarray
    context: np.ndarray
    targets: np.ndarray
    radius: int  # The largest offset in the three tables.
    filtered: bool
    energy: bool
    gates: int
    gains: int  # The number of the experts' rows that multiply a response.
    noise: np.ndarray  # The tap that holds the noise's σ, or none.
    linear: int  # The number of targets that are in the image's units.
    narrow: bool  # All matrices but the filters are `narrowed`.


class Matrices(NamedTuple):
    """A mixture's parameters, or something of their shapes."""

    filters: np.ndarray
    gate: np.ndarray
    experts: np.ndarray
    readout: np.ndarray

    def suited_to(self, layout: TapLayout) -> "Matrices":
        """Return them in the arithmetic that a layout asks for."""
        return Matrices(self.filters, *map(narrowed, self[1:])) if layout.narrow else self


class _Block(NamedTuple):
    patch: np.ndarray
    responses: np.ndarray
    evidence: np.ndarray
    shares: np.ndarray
    mixed: np.ndarray
    terms: np.ndarray
    outputs: np.ndarray
    sigma: np.ndarray
    pairs: np.ndarray


@allocating_helper
def _rows(count: int) -> np.ndarray:
    spare = np.empty(count * WIDTH + _CACHE_LINE // 4, np.float32)
    start = (_CACHE_LINE - np.int64(spare.ctypes.data) % _CACHE_LINE) // 4
    return spare[start : start + count * WIDTH].reshape((np.int64(count), np.int64(WIDTH)))


@allocating_helper
def _new_block(layout: TapLayout, matrices: Matrices) -> _Block:
    patch = _rows(len(layout.taps))
    responses = len(matrices.filters) if layout.filtered else len(patch)
    widest = max(matrices.gate.shape + matrices.experts.shape + matrices.readout.shape)
    return _Block(
        patch,
        _rows(responses) if layout.filtered else patch,
        _rows(responses + len(layout.context) + 1),
        _rows(len(matrices.gate)),
        _rows(len(matrices.experts)),
        _rows(len(matrices.experts)),
        _rows(len(matrices.readout)),
        _rows(len(layout.noise)),
        _rows(widest * layout.narrow),
    )


@helper
def _find_border(first: int, shape: tuple[int, ...], radius: int, border: np.ndarray) -> int:
    """List (lane, y, x) for the lanes whose neighbours are not at plain flat offsets."""
    _, height, width = shape
    reach = radius * (width + 1)
    every = first < reach or first + WIDTH + reach > height * width
    y, x, count = first // width, first % width, 0
    if not every and radius <= x <= width - radius - WIDTH:
        return 0
    for lane in range(min(WIDTH, height * width - first)):
        if every or x < radius or x >= width - radius:
            border[count, 0], border[count, 1], border[count, 2] = lane, y, x
            count += 1
        x += 1
        if x == width:
            y, x = y + 1, 0
    return count


@helper
def _exchange(
    state: np.ndarray,
    taps: np.ndarray,
    first: int,
    border: np.ndarray,
    rows: np.ndarray,
    scatter: bool,
) -> None:
    """Gather `rows` from the taps, or add them there. The edge of the image repeats."""
    _, height, width = state.shape
    flat, full = state.reshape(state.size), first + WIDTH <= height * width
    for tap in range(len(taps)):
        channel, dy, dx = taps[tap, 0], taps[tap, 1], taps[tap, 2]
        index = (channel * height + dy) * width + dx + first
        # A tap on the pixel itself meets no edge.
        lanes = 0 if dy == 0 and dx == 0 and full else len(border)
        plain = full and lanes < WIDTH
        if not scatter:
            store(rows, tap, load(flat, index) if plain else repeat(0.0))
        for entry in range(lanes):
            lane, y, x = border[entry, 0], border[entry, 1], border[entry, 2]
            row, column = min(max(y + dy, 0), height - 1), min(max(x + dx, 0), width - 1)
            if scatter:
                state[channel, row, column] += rows[tap, lane]
                rows[tap, lane] = 0.0
            else:
                rows[tap, lane] = state[channel, row, column]
        if plain and scatter:
            store(flat, index, load(flat, index) + load(rows, tap))


def _multiplier(add: Any) -> Any:
    """Make what sets ``out = matrix @ rows``, or adds that, in six or four rows of registers."""

    @helper
    def multiply(matrix: np.ndarray, rows: np.ndarray, out: np.ndarray, keep: bool) -> None:
        a, last = 0, len(matrix) - 1
        while a <= last:
            # Past the end the last row is computed again, so that no shape needs padding.
            b, c, d = min(a + 1, last), min(a + 2, last), min(a + 3, last)
            e, f = min(a + 4, last), min(a + 5, last)
            six = last - a in (4, 5) or last - a > 7
            sum_a = sum_b = sum_c = sum_d = sum_e = sum_f = repeat(0.0)
            if keep:
                sum_a, sum_b, sum_c = load(out, a), load(out, b), load(out, c)
                sum_d, sum_e, sum_f = load(out, d), load(out, e), load(out, f)
            # Two loops, since LLVM leaves a branch in one.
            for k in range(len(rows) * six):
                row = load(rows, k)
                sum_a, sum_b = add(sum_a, matrix[a, k], row), add(sum_b, matrix[b, k], row)
                sum_c, sum_d = add(sum_c, matrix[c, k], row), add(sum_d, matrix[d, k], row)
                sum_e, sum_f = add(sum_e, matrix[e, k], row), add(sum_f, matrix[f, k], row)
            for k in range(len(rows) * (not six)):
                row = load(rows, k)
                sum_a, sum_b = add(sum_a, matrix[a, k], row), add(sum_b, matrix[b, k], row)
                sum_c, sum_d = add(sum_c, matrix[c, k], row), add(sum_d, matrix[d, k], row)
            store(out, a, sum_a)
            store(out, b, sum_b)
            store(out, c, sum_c)
            store(out, d, sum_d)
            if six:
                store(out, e, sum_e)
                store(out, f, sum_f)
            a += 6 if six else 4

    return multiply


_multiply, _multiply_pairs = _multiplier(add_product), _multiplier(add_pairs)


def narrowed(matrix: np.ndarray) -> np.ndarray:
    """Round each row to pairs of int16, and end it with its unit. No sum with it can overflow."""
    sizes, (rows, columns) = np.abs(matrix), matrix.shape
    room = (2**31 - 1) // (_STEPS + 1) - columns
    packed = np.zeros((rows, (columns + 1) // 2 + 1), np.float32)
    packed[:, -1] = np.maximum(sizes.sum(axis=1) / room, sizes.max(axis=1) / 32766) + 1e-25
    packed.view(np.int16)[:, :columns] = np.rint(matrix / packed[:, -1:])
    return packed


@helper
def _apply(matrix: np.ndarray, rows: np.ndarray, pairs: np.ndarray, out: np.ndarray) -> None:
    """Set ``out = matrix @ rows``. Given room for `pairs`, the matrix is a `narrowed` one."""
    if not len(pairs):
        _multiply(matrix, rows, out, np.bool_(False))
        return
    # Each pixel has a unit of its own, so that no range has to be assumed.
    count, last, zero = matrix.shape[1] - 1, len(rows) - 1, repeat(0.0)
    largest = repeat(1e-20)
    for row in range(len(rows)):
        largest = maximum(largest, maximum(load(rows, row), zero - load(rows, row)))
    steps, unit = repeat(_STEPS) / largest, largest * repeat(1 / _STEPS)
    for k in range(count):
        store(pairs, k, pair(load(rows, 2 * k) * steps, load(rows, min(2 * k + 1, last)) * steps))
    _multiply_pairs(matrix, pairs[:count], out, np.bool_(False))
    for row in range(len(out)):
        store(out, row, from_integer(load(out, row)) * unit * repeat(matrix[row, count]))


@helper
def _softmax(logits: np.ndarray, gates: int) -> None:
    if gates == 0:
        for k in range(len(logits)):
            store(logits, k, exp(load(logits, k)))
    for gate in range(gates):
        start, stop = gate * len(logits) // gates, (gate + 1) * len(logits) // gates
        largest, total = load(logits, start), repeat(0.0)
        for k in range(start, stop):
            largest = maximum(largest, load(logits, k))
        for k in range(start, stop):
            similarity = exp(load(logits, k) - largest)
            store(logits, k, similarity)
            total = total + similarity
        scale = repeat(1.0) / total
        for k in range(start, stop):
            store(logits, k, load(logits, k) * scale)


@helper
def _in_units_of_noise(rows: np.ndarray, sigma: np.ndarray, back: bool) -> None:
    """Divide rows by the noise's σ, or multiply them, if the mixture has one."""
    if len(sigma):
        level = maximum(load(sigma, 0), repeat(1e-20))
        factor = level if back else repeat(1.0) / level
        for row in range(len(rows)):
            store(rows, row, load(rows, row) * factor)


@helper
def _limited(block: _Block, row: int) -> Any:
    """Return a response as the experts scale it, so that their errors cannot grow with contrast."""
    response, zero = load(block.responses, row), repeat(0.0)
    if len(block.sigma):
        response = zero - maximum(zero - maximum(response, repeat(-LIMIT)), repeat(-LIMIT))
    return response


@helper
def _evaluate(
    state: np.ndarray,
    first: int,
    border: np.ndarray,
    layout: TapLayout,
    matrices: Matrices,
    block: _Block,
) -> None:
    """Fill `block` as far as its terms, for the pixels from flat index `first`."""
    no, count, one = np.bool_(False), len(block.responses), repeat(1.0)
    _exchange(state, layout.taps, first, border, block.patch, no)
    _exchange(state, layout.context, first, border, block.evidence[count:], no)
    _multiply(matrices.filters, block.patch, block.responses, no)
    _exchange(state, layout.noise, first, border, block.sigma, no)
    _in_units_of_noise(block.responses, block.sigma, no)
    for row in range(count):
        response = load(block.responses, row)
        store(block.evidence, row, log(one + response * response) if layout.energy else response)
    store(block.evidence, len(block.evidence) - 1, one)
    _apply(matrices.gate, block.evidence, block.pairs, block.shares)
    _softmax(block.shares, layout.gates)
    _apply(matrices.experts, block.shares, block.pairs, block.mixed)
    source = 0
    for row in range(len(block.mixed)):
        factor = _limited(block, source) if row < layout.gains else one
        store(block.terms, row, load(block.mixed, row) * factor)
        source = source + 1 if source + 1 < count else 0


@helper
def _evaluate_block(
    first: int,
    state: np.ndarray,
    layout: TapLayout,
    matrices: Matrices,
    block: _Block,
    spare: np.ndarray,
    out: np.ndarray,
) -> None:
    border = spare[: _find_border(first, state.shape, layout.radius, spare)]
    _evaluate(state, first, border, layout, matrices, block)
    _apply(matrices.readout, block.terms, block.pairs, block.outputs)
    _in_units_of_noise(block.outputs[: layout.linear], block.sigma, np.bool_(True))
    _exchange(out, layout.targets, first, border, block.outputs, np.bool_(True))


@allocating_helper
def _evaluate_run(
    start: int, stop: int, state: np.ndarray, layout: TapLayout, matrices: Matrices, out: np.ndarray
) -> None:
    block, spare = _new_block(layout, matrices), np.empty((WIDTH, 3), np.int64)
    for first in range(start, stop, WIDTH):
        _evaluate_block(first, state, layout, matrices, block, spare, out)


@parallel
def evaluate(
    start: int,
    stop: int,
    runs: np.ndarray,
    states: np.ndarray,
    layout: TapLayout,
    matrices: Matrices,
    out: np.ndarray,
) -> None:
    """Add the mixture's outputs to `out`, for runs (first, past last) of flat indices.

    A block is one run of one of the states (N, C, H, W). The runs must write to different pixels.
    """
    for block in prange(start, stop):
        index, run = divmod(np.int64(block), len(runs))
        _evaluate_run(runs[run, 0], runs[run, 1], states[index], layout, matrices, out[index])


@helper
def _add_outer(left: np.ndarray, right: np.ndarray, spare: np.ndarray, panels: np.ndarray) -> None:
    """Add ``left @ right.T`` to `panels`, each of which is `WIDTH` of its rows, transposed."""
    for panel in range(len(panels)):
        for row in range(min(WIDTH, len(left) - panel * WIDTH)):
            for lane in range(WIDTH):
                spare[lane, row] = left[panel * WIDTH + row, lane]
        _multiply(right, spare, panels[panel], np.bool_(True))


@helper
def _through_experts(layout: TapLayout, transposed: Matrices, block: _Block, slope: _Block) -> None:
    """Carry `slope`, the gradient of each row of `block`, from the outputs to the logits."""
    count = len(block.responses)
    _apply(transposed.readout, slope.outputs, slope.pairs, slope.mixed)
    for row in range(count):
        store(slope.responses, row, repeat(0.0))
    for row in range(layout.gains):
        term, source = load(slope.mixed, row), row % count
        limited = _limited(block, source)
        excess = load(block.responses, source) - limited
        passed = maximum(repeat(1.0) - repeat(1e6) * excess * excess, repeat(0.0))
        change = passed * term * load(block.mixed, row)
        store(slope.responses, source, load(slope.responses, source) + change)
        store(slope.mixed, row, term * limited)
    _apply(transposed.experts, slope.mixed, slope.pairs, slope.shares)
    size = len(block.shares) // max(layout.gates, 1)
    for start in range(0, len(block.shares), size):
        mean = repeat(0.0)
        for k in range(start, start + size if layout.gates else start):
            mean = mean + load(block.shares, k) * load(slope.shares, k)
        for k in range(start, start + size):
            store(slope.shares, k, load(block.shares, k) * (load(slope.shares, k) - mean))


@helper
def _through_gate(layout: TapLayout, transposed: Matrices, block: _Block, slope: _Block) -> None:
    """Carry `slope` on from the logits to the patch."""
    _apply(transposed.gate, slope.shares, slope.pairs, slope.evidence)
    for row in range(len(block.responses)):
        response, change = load(block.responses, row), load(slope.evidence, row)
        if layout.energy:
            change = change * (response + response) / (repeat(1.0) + response * response)
        store(slope.responses, row, load(slope.responses, row) + change)
    _in_units_of_noise(slope.responses, block.sigma, np.bool_(False))
    _multiply(transposed.filters, slope.responses, slope.patch, np.bool_(False))


@serial
def differentiate(
    state: np.ndarray,
    layout: TapLayout,
    matrices: Matrices,
    transposed: Matrices,
    d_out: np.ndarray,
    d_state: np.ndarray,
    panels: Matrices,
) -> None:
    """Add the gradients of `evaluate`'s inputs to `d_state` and `panels`.

    Blocks are computed again, which is quicker than keeping them in memory. The noise's σ is a
    given, and gets no gradient.
    """
    block, slope = _new_block(layout, matrices), _new_block(layout, matrices)
    spare, square = np.empty((WIDTH, 3), np.int64), _rows(np.int64(WIDTH))
    for row in range(WIDTH):
        store(square, row, repeat(0.0))
    for first in range(0, state.shape[1] * state.shape[2], WIDTH):
        border = spare[: _find_border(first, state.shape, layout.radius, spare)]
        _evaluate(state, first, border, layout, matrices, block)
        _exchange(d_out, layout.targets, first, border, slope.outputs, np.bool_(False))
        _in_units_of_noise(slope.outputs[: layout.linear], block.sigma, np.bool_(True))
        _through_experts(layout, transposed, block, slope)
        _through_gate(layout, transposed, block, slope)
        _add_outer(slope.outputs, block.terms, square, panels.readout)
        _add_outer(block.shares, slope.mixed, square, panels.experts)
        _add_outer(slope.shares, block.evidence, square, panels.gate)
        _add_outer(slope.responses, block.patch, square, panels.filters)
        context = slope.evidence[len(block.responses) :]
        _exchange(d_state, layout.taps, first, border, slope.patch, np.bool_(True))
        _exchange(d_state, layout.context, first, border, context, np.bool_(True))
