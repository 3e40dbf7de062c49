"""A row of float32 values that numba keeps in vector registers.

``load`` gives a value that takes ``+ - * /`` like a float and acts on `WIDTH` pixels
at once. LLVM maps it to whatever vectors the processor has. Its own vectoriser
cannot be relied on for a register tile, and leaves AVX-512 unused.
"""

import math
import operator
from collections.abc import Callable, Sequence
from typing import Any

from llvmlite import ir
from numba import types
from numba.core.registry import cpu_target
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

_FEATURES = cpu_target.target_context.codegen().magic_tuple()[2]

# Six rows must fit in the registers with room to spare: 32 × 16 floats, or 16 × 8.
WIDTH = 64 if "+avx512f" in _FEATURES else 16

ROW = 16
"""The length of the rows that `load_rows` joins."""

PAIRS_ARE_FASTER = "+avx2" in _FEATURES
"""Whether the processor has one instruction for the two products of `add_pairs`."""

_FLOATS = ir.VectorType(ir.FloatType(), WIDTH)
_INTEGERS = ir.VectorType(ir.IntType(32), WIDTH)
_HALVES = ir.VectorType(ir.IntType(16), 2 * WIDTH)
# An instruction with flags of its own is spared numba's, which would undo rounding tricks.
_FUSE = ("contract",)

# Chebyshev interpolants, highest power first: 2^x on [-1/2, 1/2], to 1e-7 of its value,
# and log(1 + x) / x on [0, 1], to 1e-6.
_EXP2 = (0.00133909, 0.00967603, 0.05550357, 0.24022107, 0.69314719, 1.00000008)
_LOG1P = (0.01387448, -0.06559031, 0.14829413, -0.23454520, 0.33097526, -0.49985899, 0.99999857)
_ROUNDER = 1.5 * 2**23
_MANTISSA_BITS = 23


class _Lanes(types.Type):
    def __init__(self) -> None:
        super().__init__(name=f"float32x{WIDTH}")


_lanes = _Lanes()


@register_model(_Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: Any) -> None:
        super().__init__(manager, numba_type, _FLOATS)


def _address(context: Any, builder: Any, signature: Any, arguments: Sequence[Any]) -> Any:
    array_type, index_type = signature.args[:2]
    data = context.make_array(array_type)(context, builder, arguments[0]).data
    index = context.cast(builder, arguments[1], index_type, types.intp)
    if array_type.ndim == 2:
        index = builder.mul(index, index.type(WIDTH))
    return builder.bitcast(builder.gep(data, [index]), _FLOATS.as_pointer())


@intrinsic
def load(typing: Any, array: Any, index: Any) -> Any:
    """Read a row of an (n, WIDTH) array, or `WIDTH` values of a flat one from `index`."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.load(_address(context, builder, signature, arguments), align=4)

    return _lanes(array, index), build


@intrinsic
def store(typing: Any, array: Any, index: Any, value: Any) -> Any:
    """Write where `load` reads."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        builder.store(arguments[2], _address(context, builder, signature, arguments), align=4)

    return types.void(array, index, value), build


def _rows(context: Any, builder: Any, signature: Any, arguments: Sequence[Any]) -> list[Any]:
    first = builder.bitcast(
        _address(context, builder, signature, arguments), ir.FloatType().as_pointer()
    )
    step = context.cast(builder, arguments[2], signature.args[2], types.intp)
    rows = (builder.gep(first, [builder.mul(step, step.type(n))]) for n in range(WIDTH // ROW))
    return [builder.bitcast(row, ir.VectorType(ir.FloatType(), ROW).as_pointer()) for row in rows]


def _pick(builder: Any, left: Any, right: Any, lanes: range) -> Any:
    return builder.shuffle_vector(
        left, right, ir.VectorType(ir.IntType(32), len(lanes))(list(lanes))
    )


@intrinsic
def load_rows(typing: Any, array: Any, index: Any, step: Any) -> Any:
    """Fill the lanes with rows of a flat array that lie `step` apart, the first at `index`."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        parts = [builder.load(at, align=4) for at in _rows(context, builder, signature, arguments)]
        while len(parts) > 1:
            pairs = zip(parts[::2], parts[1::2], strict=True)
            parts = [_pick(builder, *two, range(2 * two[0].type.count)) for two in pairs]
        return parts[0]

    return _lanes(array, index, step), build


@intrinsic
def store_rows(typing: Any, array: Any, index: Any, step: Any, value: Any) -> Any:
    """Write where `load_rows` reads."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        for n, at in enumerate(_rows(context, builder, signature, arguments)):
            row = _pick(builder, arguments[3], arguments[3], range(n * ROW, (n + 1) * ROW))
            builder.store(row, at, align=4)

    return types.void(array, index, step, value), build


@intrinsic
def sum_lanes(typing: Any, value: Any) -> Any:
    """Add up the lanes."""

    def emit(builder: Any, x: Any) -> Any:
        while (count := x.type.count) > 1:
            halves = (_pick(builder, x, x, range(at, at + count // 2)) for at in (0, count // 2))
            x = builder.fadd(*halves, flags=_FUSE)
        return builder.extract_element(x, ir.IntType(32)(0))

    return types.float32(value), _on_lanes(emit)


def _repeat(builder: Any, value: Any) -> Any:
    first = builder.insert_element(_FLOATS(ir.Undefined), value, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, _INTEGERS(None))


@intrinsic
def repeat(typing: Any, number: Any) -> Any:
    """Put one number in every lane."""

    def build(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return _repeat(builder, context.cast(builder, arguments[0], number, types.float32))

    return _lanes(number), build


def _on_lanes(emit: Callable[..., Any]) -> Any:
    return lambda context, builder, signature, arguments: emit(builder, *arguments)


def _define_operator(python_operator: Any, instruction: str) -> None:
    def emit(builder: Any, left: Any, right: Any) -> Any:
        return getattr(builder, instruction)(left, right, flags=_FUSE)

    lower_builtin(python_operator, _Lanes, _Lanes)(_on_lanes(emit))
    type_callable(python_operator)(
        lambda context: lambda left, right: _lanes if left == right == _lanes else None
    )


_define_operator(operator.add, "fadd")
_define_operator(operator.sub, "fsub")
_define_operator(operator.mul, "fmul")
_define_operator(operator.truediv, "fdiv")


def _maximum(builder: Any, left: Any, right: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", left, right), left, right)


def _polynomial(builder: Any, coefficients: Sequence[float], x: Any) -> Any:
    total = _FLOATS(coefficients[0])
    for coefficient in coefficients[1:]:
        total = builder.fadd(builder.fmul(total, x, flags=_FUSE), _FLOATS(coefficient), flags=_FUSE)
    return total


def _exp(builder: Any, x: Any) -> Any:
    x = builder.fmul(x, _FLOATS(math.log2(math.e)), flags=_FUSE)
    x = _maximum(builder, x, _FLOATS(-50.0))
    # Adding the rounder leaves the nearest integer in the lowest bits.
    rounded = builder.fadd(x, _FLOATS(_ROUNDER), flags=_FUSE)
    rest = builder.fsub(x, builder.fsub(rounded, _FLOATS(_ROUNDER), flags=_FUSE), flags=_FUSE)
    exponent = builder.shl(builder.bitcast(rounded, _INTEGERS), _INTEGERS(_MANTISSA_BITS))
    power = builder.bitcast(_polynomial(builder, _EXP2, rest), _INTEGERS)
    return builder.bitcast(builder.add(power, exponent), _FLOATS)


def _log(builder: Any, x: Any) -> Any:
    bits, one = builder.bitcast(x, _INTEGERS), builder.bitcast(_FLOATS(1.0), _INTEGERS)
    exponent = builder.ashr(builder.sub(bits, one), _INTEGERS(_MANTISSA_BITS))
    mantissa = builder.or_(builder.and_(bits, _INTEGERS(2**_MANTISSA_BITS - 1)), one)
    rest = builder.fsub(builder.bitcast(mantissa, _FLOATS), _FLOATS(1.0), flags=_FUSE)
    return builder.fadd(
        builder.fmul(_polynomial(builder, _LOG1P, rest), rest, flags=_FUSE),
        builder.fmul(builder.sitofp(exponent, _FLOATS), _FLOATS(math.log(2)), flags=_FUSE),
        flags=_FUSE,
    )


@intrinsic
def maximum(typing: Any, left: Any, right: Any) -> Any:
    """Take the larger value in each lane."""
    return _lanes(left, right), _on_lanes(_maximum)


@intrinsic
def exp(typing: Any, x: Any) -> Any:
    """Return e^x for x up to 80, and at least 2^-50, since denormal numbers are slow."""
    return _lanes(x), _on_lanes(_exp)


@intrinsic
def log(typing: Any, x: Any) -> Any:
    """Return the natural logarithm of a positive x."""
    return _lanes(x), _on_lanes(_log)


def _pair(builder: Any, low: Any, high: Any) -> Any:
    low, high = (
        builder.bitcast(builder.fadd(x, _FLOATS(_ROUNDER), flags=_FUSE), _INTEGERS)
        for x in (low, high)
    )
    bits = builder.or_(builder.and_(low, _INTEGERS(0xFFFF)), builder.shl(high, _INTEGERS(16)))
    return builder.bitcast(bits, _FLOATS)


def _add_pairs(builder: Any, total: Any, left: Any, right: Any) -> Any:
    wide, left = ir.VectorType(ir.IntType(32), 2 * WIDTH), _repeat(builder, left)
    products = builder.mul(
        *(builder.sext(builder.bitcast(x, _HALVES), wide) for x in (left, right))
    )
    low, high = (
        builder.shuffle_vector(products, products, _INTEGERS(list(range(half, 2 * WIDTH, 2))))
        for half in (0, 1)
    )
    total = builder.add(builder.bitcast(total, _INTEGERS), builder.add(low, high))
    return builder.bitcast(total, _FLOATS)


@intrinsic
def pair(typing: Any, low: Any, high: Any) -> Any:
    """Round two values to int16, and keep both in the bits of one lane."""
    return _lanes(low, high), _on_lanes(_pair)


@intrinsic
def add_pairs(typing: Any, total: Any, left: Any, right: Any) -> Any:
    """Add the dot product of one pair with each lane's to the int32 in the bits of `total`."""
    return _lanes(total, left, right), _on_lanes(_add_pairs)


@intrinsic
def add_product(typing: Any, total: Any, left: Any, right: Any) -> Any:
    """Return ``total + left * right``, where `left` is one float32."""

    def emit(builder: Any, total: Any, left: Any, right: Any) -> Any:
        return builder.fadd(
            total, builder.fmul(_repeat(builder, left), right, flags=_FUSE), flags=_FUSE
        )

    return _lanes(total, left, right), _on_lanes(emit)


@intrinsic
def from_integer(typing: Any, total: Any) -> Any:
    """Return the int32 in the bits of `total` as a float."""
    return _lanes(total), _on_lanes(
        lambda builder, bits: builder.sitofp(builder.bitcast(bits, _INTEGERS), _FLOATS)
    )
