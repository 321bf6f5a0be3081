"""A vector of 32 floats for Numba's kernels, which LLVM maps to whatever registers the processor has.

Numba vectorises plain loops by itself, but keeps no sums in registers and cannot swap neighbours.
"""

import operator
from collections.abc import Callable
from contextlib import suppress
from typing import Any

import numba
from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.codegen import get_host_cpu_features
from numba.extending import intrinsic, models, overload, register_model

LANES = 32
CPU_FEATURES = (numba.config.CPU_FEATURES or get_host_cpu_features()).split(",")
# How many vectors fit in the registers, beside one that is being read.
REGISTER_ROWS = 8 if "+avx512f" in CPU_FEATURES else 3

_FLOATS = ir.VectorType(ir.FloatType(), LANES)
_INTEGERS = ir.VectorType(ir.IntType(32), LANES)
_FRACTION_BITS = 23
_BFLOAT16_SHIFT = 16


class _Lanes(types.Type):
    pass


_lanes = _Lanes("Lanes")
register_model(_Lanes)(lambda manager, kind: models.PrimitiveModel(manager, kind, _FLOATS))


def compiled(function: Callable[..., Any]) -> Any:
    """Compiles a kernel on its first call, to run without the GIL. The machine code is kept on disk if it can be."""
    kernel = numba.njit(function, nogil=True, error_model="numpy")
    with suppress(RuntimeError):
        kernel.enable_caching()
    return kernel


inlined = numba.njit(forceinline=True, error_model="numpy")


def _as_lanes(context: Any, builder: Any, kind: Any, value: Any) -> Any:
    if kind == _lanes:
        return value
    number = context.cast(builder, value, kind, types.float32)
    first = builder.insert_element(_FLOATS(None), number, ir.IntType(32)(0))
    return builder.shuffle_vector(first, first, _INTEGERS(None))


def _address(context: Any, builder: Any, kinds: Any, values: Any) -> Any:
    """Of the 32 items of a matrix that start at a row and a column. Nothing checks that they lie inside it."""
    matrix = context.make_array(kinds[0])(context, builder, values[0])
    indexes = [context.cast(builder, values[at], kinds[at], types.intp) for at in (1, 2)]
    first = cgutils.get_item_pointer(context, builder, kinds[0], matrix, indexes)
    return builder.bitcast(first, ir.VectorType(context.get_data_type(kinds[0].dtype), LANES).as_pointer())


@intrinsic
def load(typing: Any, matrix: Any, row: Any, column: Any) -> Any:
    """numpy has no bfloat16, so a matrix of 16-bit integers is taken for that."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        items = builder.load(_address(context, builder, signature.args, values), align=1)
        if matrix.dtype == types.float32:
            return items
        return builder.bitcast(builder.shl(builder.zext(items, _INTEGERS), _INTEGERS(_BFLOAT16_SHIFT)), _FLOATS)

    return _lanes(matrix, row, column), build


@intrinsic
def store(typing: Any, matrix: Any, row: Any, column: Any, lanes: Any) -> Any:
    """Into a matrix of integers, it truncates."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> None:
        address = _address(context, builder, signature.args, values)
        items = values[3]
        if matrix.dtype != types.float32:
            items = builder.trunc(builder.fptosi(items, _INTEGERS), address.type.pointee)
        builder.store(items, address, align=1)

    return types.void(matrix, row, column, lanes), build


@intrinsic
def registers(typing: Any) -> Any:
    """The address of `REGISTER_ROWS` rows of zeros on the stack, which LLVM keeps in registers."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        rows = cgutils.alloca_once(builder, ir.ArrayType(_FLOATS, REGISTER_ROWS), zfill=True)
        return builder.bitcast(rows, ir.FloatType().as_pointer())

    return types.CPointer(types.float32)(), build


@intrinsic
def filled(typing: Any, number: Any) -> Any:
    return _lanes(number), lambda context, builder, signature, values: _as_lanes(context, builder, number, values[0])


@intrinsic
def first(typing: Any, lanes: Any) -> Any:
    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.extract_element(values[0], ir.IntType(32)(0))

    return types.float32(lanes), build


def _lane_by_lane(instruction: Callable[[Any, Any, Any], Any]) -> Any:
    """A function of two vectors, either of which may be a number."""

    @intrinsic
    def function(typing: Any, left: Any, right: Any) -> Any:
        def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            both = (_as_lanes(context, builder, *each) for each in zip(signature.args, values, strict=True))
            return instruction(builder, *both)

        return _lanes(left, right), build

    return function


def _define(operation: Any, name: str) -> None:
    # `contract` lets a product and a sum become one instruction.
    function = _lane_by_lane(lambda builder, left, right: getattr(builder, name)(left, right, flags=["contract"]))

    @overload(operation)
    def on_lanes(left, right):  # type: ignore[no-untyped-def]
        return (lambda left, right: function(left, right)) if _lanes in (left, right) else None


_define(operator.add, "fadd")
_define(operator.sub, "fsub")
_define(operator.mul, "fmul")
_define(operator.truediv, "fdiv")


def _larger(builder: Any, left: Any, right: Any) -> Any:
    """A NaN on the left is kept."""
    return builder.select(builder.fcmp_ordered("<", left, right), right, left)


larger = _lane_by_lane(_larger)


def _across_lanes(combine: Callable[[Any, Any, Any, int], Any]) -> Any:
    """A function that combines each lane with its partner 1 place away, then 2, 4, 8 and 16."""

    @intrinsic
    def function(typing: Any, lanes: Any) -> Any:
        def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
            (own,) = values
            for stride in (1, 2, 4, 8, 16):
                partners = builder.shuffle_vector(own, own, _INTEGERS([lane ^ stride for lane in range(LANES)]))
                own = combine(builder, own, partners, stride)
            return own

        return _lanes(lanes), build

    return function


def _sum_and_difference(builder: Any, own: Any, partners: Any, stride: int) -> Any:
    signs = _FLOATS([-1.0 if lane & stride else 1.0 for lane in range(LANES)])
    return builder.fadd(builder.fmul(own, signs, flags=["contract"]), partners, flags=["contract"])


# The first two leave their result in every lane.
summed = _across_lanes(lambda builder, own, partners, stride: builder.fadd(own, partners))
largest = _across_lanes(lambda builder, own, partners, stride: _larger(builder, own, partners))
hadamard = _across_lanes(_sum_and_difference)


@intrinsic
def _power_of_two(typing: Any, biased: Any) -> Any:
    """From whole numbers that lie in the floats' lowest bits, with the exponent's bias added."""

    def build(context: Any, builder: Any, signature: Any, values: Any) -> Any:
        return builder.bitcast(builder.shl(builder.bitcast(values[0], _INTEGERS), _INTEGERS(_FRACTION_BITS)), _FLOATS)

    return _lanes(biased), build


@inlined
def exp(x: Any) -> Any:
    """Within 0.001% from -40 to 40. Beyond, it stays at those values, as tinier floats are slow to multiply."""
    power = larger(0 - larger(0 - x, -40), -40) * 1.442695041
    # Adding a number this large rounds to a whole one.
    biased = power + (1.5 * 2**_FRACTION_BITS + 127)
    rest = power - (biased - (1.5 * 2**_FRACTION_BITS + 127))
    series = (((0.009570102 * rest + 0.05591786) * rest + 0.2402474) * rest + 0.6931218) * rest + 0.9999993
    return series * _power_of_two(biased)
