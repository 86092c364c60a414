"""Sixteen float32 lanes as a Numba value, with +, -, *, `larger` and `smaller`.

Left to itself the compiler keeps a pooling loop's running maximum in memory. Explicit vectors keep it
in registers, on any processor that LLVM knows. NumPy has no bfloat16, so an array of uint16 stands for it.
"""

import operator
from collections.abc import Callable
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.extending import intrinsic, lower_builtin, models, register_model, type_callable

LANES = 16
_VECTOR = ir.VectorType(ir.FloatType(), LANES)
_WORDS, _HALF_WORDS = (ir.VectorType(ir.IntType(bits), LANES) for bits in (32, 16))
_FAST = ("fast",)
# Callers do not pass the typing context, which Numba's own annotations do not know.
_intrinsic: Any = intrinsic


class _Lanes(types.Type):
    def __init__(self) -> None:
        super().__init__("Lanes")


_lanes = _Lanes()


@register_model(_Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, _VECTOR)


def _address(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
    kind = signature.args[0]
    array = context.make_array(kind)(context, builder, arguments[0])
    pointer = cgutils.get_item_pointer(context, builder, kind, array, arguments[1:3])
    return builder.bitcast(pointer, (_HALF_WORDS if kind.dtype == types.uint16 else _VECTOR).as_pointer())


@_intrinsic
def load(typing: Any, array: Any, row: Any, column: Any) -> Any:
    """array[row, column : column + LANES] of a contiguous float32 or bfloat16 array, unchecked."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        value = builder.load(_address(context, builder, signature, arguments), align=2)
        if array.dtype == types.uint16:
            value = builder.bitcast(builder.shl(builder.zext(value, _WORDS), _WORDS([16] * LANES)), _VECTOR)
        return value

    return _lanes(array, types.intp, types.intp), emit


@_intrinsic
def store(typing: Any, array: Any, row: Any, column: Any, value: Any) -> Any:
    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> None:
        stored = arguments[3]
        if array.dtype == types.uint16:
            rounded = builder.add(builder.bitcast(stored, _WORDS), _WORDS([0x8000] * LANES))
            stored = builder.trunc(builder.lshr(rounded, _WORDS([16] * LANES)), _HALF_WORDS)
        builder.store(stored, _address(context, builder, signature, arguments), align=2)

    return types.void(array, types.intp, types.intp, _lanes), emit


@_intrinsic
def spread(typing: Any, value: Any) -> Any:
    """One number in every lane."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        first = builder.insert_element(_VECTOR(None), arguments[0], ir.IntType(32)(0))
        return builder.shuffle_vector(first, first, ir.VectorType(ir.IntType(32), LANES)(None))

    return _lanes(types.float32), emit


@_intrinsic
def where_larger(typing: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    """`then` in the lanes where a > b."""

    def emit(context: Any, builder: Any, signature: Any, arguments: Any) -> Any:
        return builder.select(builder.fcmp_ordered(">", *arguments[:2], flags=_FAST), *arguments[2:])

    return _lanes(_lanes, _lanes, _lanes, _lanes), emit


def larger(a: Any, b: Any) -> Any:
    """Lane by lane, in compiled code only."""


def smaller(a: Any, b: Any) -> Any:
    """Lane by lane, in compiled code only."""


def _define(function: Callable, emit: Callable[[Any, Any, Any], Any]) -> None:
    type_callable(function)(lambda context: lambda a, b: _lanes if a == b == _lanes else None)
    lower_builtin(function, _Lanes, _Lanes)(lambda context, builder, _, pair: emit(builder, *pair))


_define(operator.add, lambda builder, a, b: builder.fadd(a, b, flags=_FAST))
_define(operator.sub, lambda builder, a, b: builder.fsub(a, b, flags=_FAST))
_define(operator.mul, lambda builder, a, b: builder.fmul(a, b, flags=_FAST))
_define(larger, lambda builder, a, b: builder.select(builder.fcmp_ordered(">", a, b, flags=_FAST), a, b))
_define(smaller, lambda builder, a, b: builder.select(builder.fcmp_ordered("<", a, b, flags=_FAST), a, b))
