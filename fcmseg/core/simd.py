"""`Lanes`: a run of float32 values that kernels compute with as if it were one number.

Numba's auto-vectoriser cannot keep a tile of accumulators in registers when the cluster and feature
counts are only known at run time, and it does not vectorise `**`. With an explicit vector type one
compiled kernel serves every shape, and LLVM lowers it to whatever the processor has.
"""

import math
import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils, codegen
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

# Two registers wide, so that each operation gives the processor two independent chains.
LANES = 32 if "+avx512f" in codegen.get_host_cpu_features() else 16

CACHE_LINE = 64  # bytes

_FLOATS = ir.VectorType(ir.FloatType(), LANES)
_INTS = ir.VectorType(ir.IntType(32), LANES)
_FUSE = ("contract",)  # lets a product and a sum become one instruction, and nothing else

# Minimax polynomials, good to float32's precision: log2(1 + x) / x for 1 + x within a factor
# sqrt(2) of 1, and (2^x - 1) / x for |x| <= 1/2.
_LOG2 = (1.44269973, -0.72137587, 0.48046501, -0.3589619, 0.29726291, -0.27269754, 0.17063283)
_EXP2 = (0.693147215, 0.240222346, 0.0555030837, 0.0096718753, 0.00134072555)
# Smaller powers become 0, which keeps their products clear of the slow subnormal numbers.
_LEAST_EXPONENT = -100.0

Operation = Callable[..., ir.Value]


class _LanesType(types.Type):
    def __init__(self) -> None:
        super().__init__(name=f"Lanes{LANES}")


_lanes = _LanesType()


@register_model(_LanesType)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, numba_type: _LanesType) -> None:
        super().__init__(manager, numba_type, _FLOATS)


def _as_lanes(context: Any, builder: ir.IRBuilder, value: ir.Value, kind: types.Type) -> ir.Value:
    if kind == _lanes:
        return value
    number = context.cast(builder, value, kind, types.float32)
    first = builder.insert_element(_FLOATS(None), number, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, _INTS(None))


def _address(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> ir.Value:
    kinds = signature.args
    array = context.make_array(kinds[0])(context, builder, arguments[0])
    index = [context.cast(builder, arguments[axis], kinds[axis], types.intp) for axis in (1, 2)]
    item = cgutils.get_item_pointer(context, builder, kinds[0], array, index)
    return builder.bitcast(item, _FLOATS.as_pointer())


def _holds_lanes(array: Any) -> bool:
    return (array.dtype, array.ndim, array.layout) == (types.float32, 2, "C")


@intrinsic
def load(_: Any, array: Any, row: Any, column: Any) -> Any:
    """`array[row, column : column + LANES]`, unchecked."""

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> ir.Value:
        return builder.load(_address(context, builder, signature, arguments), align=4, typ=_FLOATS)

    return (_lanes(array, row, column), emit) if _holds_lanes(array) else None


@intrinsic
def store(_: Any, array: Any, row: Any, column: Any, value: Any) -> Any:
    """`array[row, column : column + LANES] = value`, unchecked."""

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> None:
        builder.store(arguments[3], _address(context, builder, signature, arguments), align=4)

    return (types.void(array, row, column, _lanes), emit) if _holds_lanes(array) else None


@intrinsic
def prefetch(_: Any, array: Any, row: Any, column: Any) -> Any:
    """Start to bring what `load` would read into the cache, without waiting for it."""

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> None:
        word, bytes_ = ir.IntType(32), ir.IntType(8).as_pointer()
        kind = ir.FunctionType(ir.VoidType(), [bytes_, word, word, word])
        function = cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0")
        start = builder.bitcast(_address(context, builder, signature, arguments), bytes_)
        for offset in range(0, 4 * LANES, CACHE_LINE):
            line = builder.gep(start, [word(offset)])
            builder.call(function, [line, word(0), word(2), word(1)])  # to read, soon, as data

    return (types.void(array, row, column), emit) if _holds_lanes(array) else None


@intrinsic
def splat(_: Any, number: Any) -> Any:
    """The number in every lane."""
    return _lanes(number), lambda context, builder, _, values: _as_lanes(
        context, builder, values[0], number
    )


@intrinsic
def total(_: Any, value: Any) -> Any:
    """The sum over the lanes, in a fixed order."""

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> ir.Value:
        rest = arguments[0]
        while (half := rest.type.count // 2) > 0:
            pick = ir.VectorType(ir.IntType(32), half)
            low = builder.shuffle_vector(rest, rest, pick(list(range(half))))
            high = builder.shuffle_vector(rest, rest, pick(list(range(half, 2 * half))))
            rest = builder.fadd(low, high)
        return builder.extract_element(rest, ir.IntType(32)(0))

    return types.float32(_lanes), emit


def _floats(number: float) -> ir.Constant:
    return _FLOATS([number] * LANES)


def _ints(number: int) -> ir.Constant:
    return _INTS([number] * LANES)


def _times_polynomial(builder: ir.IRBuilder, x: ir.Value, terms: tuple[float, ...]) -> ir.Value:
    result = builder.fmul(x, _floats(terms[-1]), flags=_FUSE)
    for term in reversed(terms[:-1]):
        result = builder.fmul(builder.fadd(result, _floats(term), flags=_FUSE), x, flags=_FUSE)
    return result


def _log2(builder: ir.IRBuilder, x: ir.Value) -> ir.Value:
    """Exactly 0 at 1, which makes the nearest centre's closeness 1 for every m."""
    bits = builder.bitcast(x, _INTS)
    exponent = builder.ashr(builder.sub(bits, _ints(0x3F3504F3)), _ints(23))  # bits of sqrt(1/2)
    mantissa = builder.bitcast(builder.sub(bits, builder.shl(exponent, _ints(23))), _FLOATS)
    fraction = _times_polynomial(builder, builder.fsub(mantissa, _floats(1)), _LOG2)
    return builder.fadd(fraction, builder.sitofp(exponent, _FLOATS), flags=_FUSE)


def _exp2(builder: ir.IRBuilder, x: ir.Value) -> ir.Value:
    rounder = _floats(1.5 * 2**23)  # adding it leaves the nearest integer in the low bits
    shifted = builder.fadd(x, rounder)
    fraction = builder.fsub(x, builder.fsub(shifted, rounder))
    mantissa = builder.fadd(_times_polynomial(builder, fraction, _EXP2), _floats(1), flags=_FUSE)
    exponent = builder.shl(builder.bitcast(shifted, _INTS), _ints(23))
    power = builder.bitcast(builder.add(builder.bitcast(mantissa, _INTS), exponent), _FLOATS)
    return builder.select(builder.fcmp_ordered(">", x, _floats(_LEAST_EXPONENT)), power, _floats(0))


def _power(builder: ir.IRBuilder, base: ir.Value, exponent: ir.Value) -> ir.Value:
    power = _exp2(builder, builder.fmul(_log2(builder, base), exponent))
    return builder.select(builder.fcmp_ordered(">", base, _floats(0)), power, _floats(0))


def _teach(functions: tuple[Any, ...], operation: Operation) -> None:
    """Let kernels call these Python functions on lanes, or on lanes and a number."""

    def emit(context: Any, builder: ir.IRBuilder, signature: Any, arguments: Any) -> ir.Value:
        pairs = zip(arguments, signature.args, strict=True)
        return operation(builder, *(_as_lanes(context, builder, *pair) for pair in pairs))

    for function in functions:

        @type_callable(function)
        def result_type(_: Any) -> Any:
            return lambda a, b=None: _lanes if _lanes in (a, b) else None

        for kinds in [(_lanes,), (_lanes, _lanes), (_lanes, types.Number), (types.Number, _lanes)]:
            lower_builtin(function, *kinds)(emit)


_teach((operator.add, operator.iadd), lambda code, a, b: code.fadd(a, b, flags=_FUSE))
_teach((operator.sub,), lambda code, a, b: code.fsub(a, b, flags=_FUSE))
_teach((operator.mul,), lambda code, a, b: code.fmul(a, b, flags=_FUSE))
_teach((operator.truediv,), lambda code, a, b: code.fdiv(a, b))
_teach((operator.pow,), _power)
_teach((min,), lambda code, a, b: code.select(code.fcmp_ordered("<", b, a), b, a))
_teach((math.exp,), lambda code, a: _exp2(code, code.fmul(a, _floats(math.log2(math.e)))))
_teach((math.log,), lambda code, a: code.fmul(_log2(code, a), _floats(math.log(2))))
