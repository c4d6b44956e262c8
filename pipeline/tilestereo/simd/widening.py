"""Operations on the vectors of `simd.int16` that pass through int32 or float32, and shuffles that upsample.

With them, int16 lanes can filter an int32 array: they hold differences from its values. As in `simd.int16`,
operations work lane by lane on signed lanes unless they say otherwise, arrays are addressed by flat index,
and a kernel calls each function without its first argument.
"""

from typing import Any

from llvmlite import ir

from tilestereo.simd.codegen import (
    I16,
    I32,
    call,
    constant,
    intrinsic,
    operation,
    shuffle,
    signature,
    types,
    vector_address,
)
from tilestereo.simd.int16 import VECTOR
from tilestereo.simd.lanes import LANES

_WORDS = ir.VectorType(I16, LANES)
_INTEGERS = ir.VectorType(I32, LANES)
_FLOATS = ir.VectorType(ir.FloatType(), LANES)

_INT16_MIN = -(2**15)
_INT16_MAX = 2**15 - 1
_MANTISSA_BITS = 23  # of a float32
_EXPONENT_OF_FOUR = 129  # of a float32, with its bias
_OCTAVE_BITS = 12  # the bits of fraction in the result of `octaves`


def _load(context: Any, builder: Any, array_type: Any, array: Any, index: Any) -> Any:
    """Emits a load of LANES elements of an int32 array."""
    return builder.load(vector_address(context, builder, array_type, array, index, _INTEGERS), align=4)


def _unsigned_to_float(builder: Any, words: Any) -> Any:
    """Emits the conversion of unsigned 16-bit lanes to float32, which is exact."""
    return builder.sitofp(builder.zext(words, _INTEGERS), _FLOATS)


@intrinsic
def difference(_typing: Any, one: Any, index: Any, other: Any, other_index: Any) -> Any:
    """Returns `one[index + i] - other[other_index + i]` in lane i, clipped to the range of int16.

    Both are int32 arrays of the same Numba type, and the difference must fit an int32.
    """

    def lower(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        a = _load(context, builder, one, *values[:2])
        b = _load(context, builder, one, *values[2:])
        step = builder.sub(a, b)
        step = call(builder, f"llvm.smax.v{LANES}i32", _INTEGERS, step, constant(_INTEGERS, _INT16_MIN))
        step = call(builder, f"llvm.smin.v{LANES}i32", _INTEGERS, step, constant(_INTEGERS, _INT16_MAX))
        return builder.trunc(step, _WORDS)

    return signature(VECTOR, one, types.int64, other, types.int64), lower


@intrinsic
def store_moved(_typing: Any, target: Any, source: Any, index: Any, step: Any) -> Any:
    """Sets `target[index + i]` to `source[index + i]` plus lane i of `step`.

    Both are int32 arrays of the same Numba type.
    """

    def lower(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        target_array, source_array, at, steps = values
        address = vector_address(context, builder, source, target_array, at, _INTEGERS)
        moved = builder.add(_load(context, builder, source, source_array, at), builder.sext(steps, _INTEGERS))
        builder.store(moved, address, align=4)

    return signature(types.void, target, source, types.int64, VECTOR), lower


@operation(VECTOR, VECTOR, VECTOR)
def quotient(builder: Any, dividend: Any, divisor: Any) -> Any:
    """Returns `dividend / divisor` to the nearest integer, and halves to even. No divisor may be zero."""
    ratio = builder.fdiv(builder.sitofp(dividend, _FLOATS), builder.sitofp(divisor, _FLOATS))
    rounded = call(builder, f"llvm.rint.v{LANES}f32", _FLOATS, ratio)
    return builder.trunc(builder.fptosi(rounded, _INTEGERS), _WORDS)


@operation(VECTOR, VECTOR, VECTOR)
def fraction(builder: Any, part: Any, whole: Any) -> Any:
    """Returns `part * 32767 / whole`, computed in float32 and then rounded down.

    Both are taken as unsigned, and no lane of `whole` may be zero.
    """
    part = _unsigned_to_float(builder, part)
    whole = _unsigned_to_float(builder, whole)
    ratio = builder.fdiv(builder.fmul(part, constant(_FLOATS, float(_INT16_MAX))), whole)
    return builder.trunc(builder.fptosi(ratio, _INTEGERS), _WORDS)


@operation(VECTOR, VECTOR, VECTOR)
def signed_high_product(builder: Any, a: Any, b: Any) -> Any:
    """Returns `(a * b) >> 16` of the full signed 32-bit product, rounded towards minus infinity."""
    product = builder.mul(builder.sext(a, _INTEGERS), builder.sext(b, _INTEGERS))
    return builder.trunc(builder.lshr(product, constant(_INTEGERS, 16)), _WORDS)


@operation(VECTOR, VECTOR)
def octaves(builder: Any, a: Any) -> Any:
    """Returns `4096 * log2(a / 4)` at powers of two and its linear interpolation between, for 4 <= a < 1024.

    That is what the bits of `a` as a float32 hold: the exponent, and then the top of the mantissa.
    """
    bits = builder.bitcast(_unsigned_to_float(builder, a), _INTEGERS)
    logarithm = builder.lshr(bits, constant(_INTEGERS, _MANTISSA_BITS - _OCTAVE_BITS))
    from_four = builder.sub(logarithm, constant(_INTEGERS, _EXPONENT_OF_FOUR << _OCTAVE_BITS))
    return builder.trunc(from_four, _WORDS)


@operation(VECTOR, VECTOR)
def doubled(builder: Any, a: Any) -> Any:
    """Returns lanes 0, 0, 1, 1, ... of `a`: lane i gets lane `i // 2`."""
    return shuffle(builder, a, a, (lane // 2 for lane in range(LANES)))


@operation(VECTOR, VECTOR)
def doubled_late(builder: Any, a: Any) -> Any:
    """Returns lanes 0, 1, 1, 2, 2, ... of `a`: lane i gets lane `(i + 1) // 2`."""
    return shuffle(builder, a, a, ((lane + 1) // 2 for lane in range(LANES)))


@operation(VECTOR, VECTOR, VECTOR, VECTOR)
def where_above(builder: Any, a: Any, b: Any, then: Any) -> Any:
    """Returns `then if a > b else 0`."""
    return builder.select(builder.icmp_signed(">", a, b), then, constant(_WORDS, 0))
