"""Explicit vectors of LANES int16 for the kernels, and their access to single elements.

Only LLVM's portable vector operations are used. It maps one vector to one AVX-512 register, two AVX2
registers or four NEON registers. A kernel calls each function here without its first argument, which
belongs to the compiler (see `simd.codegen`).

Operations work lane by lane, and take the lanes as signed, unless they say otherwise. The operators `+`,
`-` and `*` wrap, and `>>` shifts zeros in; each takes two vectors.

Arrays must be C-contiguous, and are addressed by flat index, in elements, with no check of bounds and no
need for alignment. A `pointer` into an array serves as an array, and is cheaper to pass.
"""

import operator
from typing import Any

from llvmlite import ir

from tilestereo.simd.codegen import (
    I16,
    I32,
    INT64,
    broadcast,
    cgutils,
    constant,
    intrinsic,
    operation,
    shuffle,
    signature,
    types,
    vector_address,
    vector_type,
)
from tilestereo.simd.codegen import call as call
from tilestereo.simd.codegen import element as element
from tilestereo.simd.lanes import LANES

# For annotations in kernels.
Vector = Any
Pointer = Any

_WORDS = ir.VectorType(I16, LANES)
_BYTES = ir.VectorType(ir.IntType(8), LANES)
_OPERATORS = {operator.add: "add", operator.sub: "sub", operator.mul: "mul", operator.rshift: "lshr"}
VECTOR = vector_type(_WORDS, _OPERATORS)


def _address(context: Any, builder: Any, array_type: Any, array: Any, index: Any) -> Any:
    """Emits a pointer to LANES elements of an array of 8-bit or 16-bit integers."""
    kind = _BYTES if array_type.dtype.bitwidth == 8 else _WORDS
    return vector_address(context, builder, array_type, array, index, kind)


@intrinsic
def load(_typing: Any, array: Any, index: Any) -> Any:
    """Returns `array[index : index + LANES]`. Bytes are widened as unsigned; 16-bit elements are kept."""

    def lower(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        lanes = builder.load(_address(context, builder, array, *values), align=1)
        return builder.zext(lanes, _WORDS) if lanes.type == _BYTES else lanes

    return signature(VECTOR, array, types.int64), lower


@intrinsic
def store(_typing: Any, array: Any, index: Any, vector: Any) -> Any:
    """Writes `vector` to `array[index : index + LANES]`. An array of bytes gets each lane's low byte."""

    def lower(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        target, at, lanes = values
        if array.dtype.bitwidth == 8:
            lanes = builder.trunc(lanes, _BYTES)
        builder.store(lanes, _address(context, builder, array, target, at), align=1)

    return signature(types.void, array, types.int64, VECTOR), lower


@intrinsic
def peek(_typing: Any, array: Any, index: Any) -> Any:
    """Returns the one element at a flat `index` as an int64, without Numba's test for negative indices."""

    def lower(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        value = builder.load(element(context, builder, array, *values))
        return context.cast(builder, value, array.dtype, types.int64)

    return types.int64(array, types.int64), lower


@intrinsic
def poke(_typing: Any, array: Any, index: Any, value: Any) -> Any:
    """Writes the integer `value` to the one element at a flat `index`, dropping bits that do not fit."""

    def lower(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        target, at, wide = values
        narrow = context.cast(builder, wide, types.int64, array.dtype)
        builder.store(narrow, element(context, builder, array, target, at))

    return types.void(array, types.int64, types.int64), lower


@intrinsic
def prefetch(_typing: Any, array: Any, index: Any) -> Any:
    """Asks for the cache line of the element at `index`. An index outside the array is harmless."""

    def lower(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        address = builder.bitcast(_address(context, builder, array, *values), cgutils.voidptr_t)
        for_reading = I32(0)
        locality = I32(2)  # on x86, into the second-level cache
        as_data = I32(1)
        call(builder, "llvm.prefetch.p0", ir.VoidType(), address, for_reading, locality, as_data)

    return types.void(array, types.int64), lower


@intrinsic
def differing_bits(_typing: Any, array: Any, index: Any, byte: Any) -> Any:
    """Returns the Hamming distance from each byte of `array[index : index + LANES]` to the integer `byte`."""

    def lower(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        source, at, scalar = values
        lanes = builder.load(_address(context, builder, array, source, at), align=1)
        differing = builder.xor(lanes, broadcast(builder, scalar, _BYTES))
        return builder.zext(call(builder, f"llvm.ctpop.v{LANES}i8", _BYTES, differing), _WORDS)

    return signature(VECTOR, array, types.int64, types.int64), lower


@intrinsic
def pointer(_typing: Any, array: Any, index: Any) -> Any:
    """Returns a pointer to the element at a flat `index`. It does not keep the array alive."""

    def lower(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        return element(context, builder, array, *values)

    return types.CPointer(array.dtype)(array, types.int64), lower


@intrinsic
def keep_apart(_typing: Any) -> Any:
    """Forbids LLVM to inline the function that calls this, which so has the registers to itself."""

    def lower(_context: Any, builder: Any, _signature: Any, _values: Any) -> None:
        builder.function.attributes.add("noinline")

    return types.void(), lower


@operation(VECTOR, INT64)
def splat(builder: Any, scalar: Any) -> Any:
    """Returns the low 16 bits of the integer `scalar` in every lane."""
    return broadcast(builder, scalar, _WORDS)


@operation(VECTOR, INT64)
def count_from(builder: Any, start: Any) -> Any:
    """Returns `start + i` in lane i."""
    return builder.add(broadcast(builder, start, _WORDS), _WORDS(list(range(LANES))))


@operation(VECTOR, VECTOR)
def halve(builder: Any, a: Any) -> Any:
    """Returns `a // 2`, rounded towards minus infinity."""
    return builder.ashr(a, constant(_WORDS, 1))


@operation(VECTOR, VECTOR)
def absolute(builder: Any, a: Any) -> Any:
    """Returns `abs(a)`. A lane of -32768 stays as it is."""
    return call(builder, f"llvm.abs.v{LANES}i16", _WORDS, a, ir.IntType(1)(0))


@operation(VECTOR, VECTOR, VECTOR)
def minimum(builder: Any, a: Any, b: Any) -> Any:
    """Returns `min(a, b)`."""
    return call(builder, f"llvm.smin.v{LANES}i16", _WORDS, a, b)


@operation(VECTOR, VECTOR, VECTOR)
def maximum(builder: Any, a: Any, b: Any) -> Any:
    """Returns `max(a, b)`."""
    return call(builder, f"llvm.smax.v{LANES}i16", _WORDS, a, b)


@operation(VECTOR, VECTOR, VECTOR)
def excess(builder: Any, a: Any, b: Any) -> Any:
    """Returns `max(a - b, 0)`, with all lanes taken as unsigned."""
    return call(builder, f"llvm.usub.sat.v{LANES}i16", _WORDS, a, b)


@operation(VECTOR, VECTOR, VECTOR)
def high_product(builder: Any, a: Any, b: Any) -> Any:
    """Returns `(a * b) >> 16` of the full 32-bit product, with all lanes taken as unsigned."""
    wide = ir.VectorType(I32, LANES)
    product = builder.mul(builder.zext(a, wide), builder.zext(b, wide))
    return builder.trunc(builder.lshr(product, constant(wide, 16)), _WORDS)


@operation(VECTOR, VECTOR, VECTOR)
def evens(builder: Any, a: Any, b: Any) -> Any:
    """Returns lanes 0, 2, 4, ... of `a`, followed by those of `b`."""
    return shuffle(builder, a, b, range(0, 2 * LANES, 2))


@operation(VECTOR, VECTOR, VECTOR)
def odds(builder: Any, a: Any, b: Any) -> Any:
    """Returns lanes 1, 3, 5, ... of `a`, followed by those of `b`."""
    return shuffle(builder, a, b, range(1, 2 * LANES, 2))


@operation(INT64, VECTOR)
def lowest(builder: Any, a: Any) -> Any:
    """Returns the minimum over all lanes of `a`, as an int64."""
    return builder.sext(call(builder, f"llvm.vector.reduce.smin.v{LANES}i16", I16, a), ir.IntType(64))


@operation(VECTOR, VECTOR, VECTOR, VECTOR)
def where_positive(builder: Any, test: Any, then: Any, otherwise: Any) -> Any:
    """Returns `then if test > 0 else otherwise`."""
    return builder.select(builder.icmp_signed(">", test, constant(_WORDS, 0)), then, otherwise)


@operation(VECTOR, VECTOR, VECTOR, VECTOR, VECTOR)
def where_below(builder: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    """Returns `then if a < b else otherwise`, with `a` and `b` taken as unsigned."""
    return builder.select(builder.icmp_unsigned("<", a, b), then, otherwise)
