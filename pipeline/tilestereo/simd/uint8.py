"""Explicit vectors of WIDE bytes: the BAND rows of a column, for each of DEEP successive labels.

Lane `label * BAND + row` of a vector `a` is written `a[label, row]` below. Operations work lane by lane, and
take the bytes as unsigned, unless they say otherwise. The operators are `+` and `-`, which wrap, and
`&`, `|` and `^`.

As in `simd.int16`, only LLVM's portable operations are used, arrays are addressed by flat index, and a
kernel calls each function without its first argument.
"""

import operator
from collections.abc import Iterable
from typing import Any

from llvmlite import ir

from tilestereo.simd.codegen import (
    I16,
    I32,
    INT64,
    broadcast,
    call,
    constant,
    intrinsic,
    operation,
    shuffle,
    signature,
    types,
    vector_address,
    vector_type,
)
from tilestereo.simd.lanes import BAND, DEEP, WIDE

_BYTES = ir.VectorType(ir.IntType(8), WIDE)
_COLUMN = ir.VectorType(ir.IntType(8), BAND)  # a byte for each row
_PAIRS = ir.VectorType(ir.IntType(8), 2 * BAND)  # two bytes for each row
_WORDS = ir.VectorType(I16, WIDE // 2)  # a whole vector, two lanes at a time
_OPERATORS = {
    operator.add: "add",
    operator.sub: "sub",
    operator.and_: "and_",
    operator.or_: "or_",
    operator.xor: "xor",
}
VECTOR = vector_type(_BYTES, _OPERATORS)

# For each lane of a queue, its place in memory: see `queue_down` and `queue_up`.
_QUEUE_DOWN = [(BAND - 1 - row) * DEEP + label for label in range(DEEP) for row in range(BAND)]
_QUEUE_UP = [row * DEEP + label for label in range(DEEP) for row in range(BAND)]


def _define_load(array: Any, kind: Any, places: Iterable[int]) -> Any:
    """Returns the definition of an intrinsic that reads one `kind`, and puts byte `places[i]` in lane i."""
    order = list(places)

    def lower(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        source, at = values
        loaded = builder.load(vector_address(context, builder, array, source, at, kind), align=1)
        return shuffle(builder, loaded, loaded, order)

    return signature(VECTOR, array, types.int64), lower


def _define_store(array: Any, places: Iterable[int]) -> Any:
    """Returns the definition of an intrinsic that writes a whole vector, with lane i at byte `places[i]`."""
    order = list(places)
    inverse = [order.index(place) for place in range(WIDE)]

    def lower(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        target, at, vector = values
        address = vector_address(context, builder, array, target, at, _BYTES)
        builder.store(shuffle(builder, vector, vector, inverse), address, align=1)

    return signature(types.void, array, types.int64, VECTOR), lower


@intrinsic
def load(_typing: Any, array: Any, index: Any) -> Any:
    """Returns `array[index : index + WIDE]`."""
    return _define_load(array, _BYTES, range(WIDE))


@intrinsic
def store(_typing: Any, array: Any, index: Any, vector: Any) -> Any:
    """Writes `vector` to `array[index : index + WIDE]`."""
    return _define_store(array, range(WIDE))


@intrinsic
def store_uncached(_typing: Any, array: Any, index: Any, vector: Any) -> Any:
    """Does what `store` does for a whole cache line that is not needed soon, without fetching it first.

    Other threads see it once this one has done an atomic update.
    """

    def lower(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        target, at, lanes = values
        stored = builder.store(lanes, vector_address(context, builder, array, target, at, _BYTES), align=WIDE)
        stored.set_metadata("nontemporal", builder.module.add_metadata([I32(1)]))

    return signature(types.void, array, types.int64, VECTOR), lower


@intrinsic
def column(_typing: Any, array: Any, index: Any) -> Any:
    """Returns `array[index + row]` in each row, the same for each label."""
    return _define_load(array, _COLUMN, list(range(BAND)) * DEEP)


@intrinsic
def firsts(_typing: Any, array: Any, index: Any) -> Any:
    """Reads BAND pairs of bytes at `index`, and returns the first of each in its row, for each label."""
    return _define_load(array, _PAIRS, list(range(0, 2 * BAND, 2)) * DEEP)


@intrinsic
def seconds(_typing: Any, array: Any, index: Any) -> Any:
    """Reads BAND pairs of bytes at `index`, and returns the second of each in its row, for each label."""
    return _define_load(array, _PAIRS, list(range(1, 2 * BAND, 2)) * DEEP)


@intrinsic
def queue_down(_typing: Any, array: Any, index: Any) -> Any:
    """Returns WIDE successive labels of one pixel as a queue, which `moved_down` gives out DEEP at a time.

    The last row leaves first, so `result[label, row] = array[index + (BAND - 1 - row) * DEEP + label]`.
    """
    return _define_load(array, _BYTES, _QUEUE_DOWN)


@intrinsic
def queue_up(_typing: Any, array: Any, index: Any) -> Any:
    """Returns WIDE successive labels of one pixel as a queue, which `moved_up` gives out DEEP at a time.

    The first row leaves first, so `result[label, row] = array[index + row * DEEP + label]`.
    """
    return _define_load(array, _BYTES, _QUEUE_UP)


@intrinsic
def unqueue_down(_typing: Any, array: Any, index: Any, queue: Any) -> Any:
    """Writes `queue` to `array[index : index + WIDE]`, as the inverse of `queue_down`."""
    return _define_store(array, _QUEUE_DOWN)


@intrinsic
def unqueue_up(_typing: Any, array: Any, index: Any, queue: Any) -> Any:
    """Writes `queue` to `array[index : index + WIDE]`, as the inverse of `queue_up`."""
    return _define_store(array, _QUEUE_UP)


def _transposed(builder: Any, rows: list[Any]) -> list[Any]:
    """Emits the transposition of BAND vectors of BAND bytes, as log2(BAND) perfect shuffles."""
    half = BAND // 2
    front_halves = [lane for first in range(half) for lane in (first, BAND + first)]  # interleaved
    back_halves = [lane + half for lane in front_halves]
    for _ in range(half.bit_length()):
        shuffled = []
        for a, b in zip(rows[:half], rows[half:], strict=True):
            shuffled.append(shuffle(builder, a, b, front_halves))
            shuffled.append(shuffle(builder, a, b, back_halves))
        rows = shuffled
    return rows


@intrinsic
def transpose(
    _typing: Any, source: Any, start: Any, stride: Any, target: Any, target_start: Any, target_stride: Any
) -> Any:
    """Copies a square of BAND x BAND bytes, transposed.

    For all i and j below BAND, `target[target_start + j * target_stride + i]` becomes
    `source[start + i * stride + j]`. A stride may be negative.
    """

    def lower(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        def row_addresses(array_type: Any, array: Any, first: Any, apart: Any) -> list[Any]:
            addresses = []
            for row in range(BAND):
                at = builder.add(first, builder.mul(apart, apart.type(row)))
                addresses.append(vector_address(context, builder, array_type, array, at, _COLUMN))
            return addresses

        rows = [builder.load(address, align=1) for address in row_addresses(source, *values[:3])]
        columns = _transposed(builder, rows)
        for lanes, address in zip(columns, row_addresses(target, *values[3:]), strict=True):
            builder.store(lanes, address, align=1)

    return types.void(source, types.int64, types.int64, target, types.int64, types.int64), lower


@operation(VECTOR, VECTOR, VECTOR)
def labels_before(builder: Any, previous: Any, current: Any) -> Any:
    """Returns `current[label - 1, row]`. Label 0 gets the last label of the `previous` vector."""
    return shuffle(builder, previous, current, range(WIDE - BAND, 2 * WIDE - BAND))


@operation(VECTOR, VECTOR, VECTOR)
def labels_after(builder: Any, current: Any, following: Any) -> Any:
    """Returns `current[label + 1, row]`. The last label gets label 0 of the `following` vector."""
    return shuffle(builder, current, following, range(BAND, WIDE + BAND))


@operation(VECTOR, VECTOR, VECTOR)
def moved_down(builder: Any, a: Any, b: Any) -> Any:
    """Returns `a[label, row - 1]`. Row 0 gets the last row of `b`."""
    lanes = [WIDE + lane + BAND - 1 if lane % BAND == 0 else lane - 1 for lane in range(WIDE)]
    return shuffle(builder, a, b, lanes)


@operation(VECTOR, VECTOR, VECTOR)
def moved_up(builder: Any, a: Any, b: Any) -> Any:
    """Returns `a[label, row + 1]`. The last row gets row 0 of `b`."""
    lanes = [WIDE + lane - (BAND - 1) if lane % BAND == BAND - 1 else lane + 1 for lane in range(WIDE)]
    return shuffle(builder, a, b, lanes)


@operation(VECTOR, INT64)
def splat(builder: Any, scalar: Any) -> Any:
    """Returns the low byte of the integer `scalar` in every lane."""
    return broadcast(builder, scalar, _BYTES)


@operation(VECTOR, INT64)
def labels_from(builder: Any, first: Any) -> Any:
    """Returns the low byte of `first + label`, the same for each row."""
    return builder.add(broadcast(builder, first, _BYTES), _BYTES([lane // BAND for lane in range(WIDE)]))


@operation(VECTOR, INT64)
def rows_from(builder: Any, first: Any) -> Any:
    """Returns the low byte of `first + row`, the same for each label."""
    return builder.add(broadcast(builder, first, _BYTES), _BYTES([lane % BAND for lane in range(WIDE)]))


@operation(VECTOR, VECTOR, VECTOR)
def minimum(builder: Any, a: Any, b: Any) -> Any:
    """Returns `min(a, b)`."""
    return call(builder, f"llvm.umin.v{WIDE}i8", _BYTES, a, b)


@operation(VECTOR, VECTOR)
def lowest(builder: Any, a: Any) -> Any:
    """Returns each row's minimum over the DEEP labels, the same for each label."""
    for apart in 2 * BAND, BAND:
        swapped = shuffle(builder, a, a, (lane ^ apart for lane in range(WIDE)))
        a = call(builder, f"llvm.umin.v{WIDE}i8", _BYTES, a, swapped)
    return a


@operation(VECTOR, VECTOR, VECTOR)
def distance(builder: Any, a: Any, b: Any) -> Any:
    """Returns `abs(a - b)`."""
    higher = call(builder, f"llvm.umax.v{WIDE}i8", _BYTES, a, b)
    lower = call(builder, f"llvm.umin.v{WIDE}i8", _BYTES, a, b)
    return builder.sub(higher, lower)


@operation(VECTOR, VECTOR, VECTOR)
def signed_distance(builder: Any, a: Any, b: Any) -> Any:
    """Returns `abs(a - b)` of signed bytes. It is exact up to 127, and is 127 or 128 beyond that."""
    difference = call(builder, f"llvm.ssub.sat.v{WIDE}i8", _BYTES, a, b)
    return call(builder, f"llvm.abs.v{WIDE}i8", _BYTES, difference, ir.IntType(1)(0))


@operation(VECTOR, VECTOR, VECTOR)
def capped_sum(builder: Any, a: Any, b: Any) -> Any:
    """Returns `min(a + b, 255)`."""
    return call(builder, f"llvm.uadd.sat.v{WIDE}i8", _BYTES, a, b)


@operation(VECTOR, VECTOR, VECTOR)
def average(builder: Any, a: Any, b: Any) -> Any:
    """Returns `(a + b + 1) // 2`. The sum does not wrap."""
    words = ir.VectorType(I16, WIDE)
    total = builder.add(builder.zext(a, words), builder.zext(b, words))
    rounded_up = builder.add(total, constant(words, 1))
    return builder.trunc(builder.lshr(rounded_up, constant(words, 1)), _BYTES)


@operation(VECTOR, VECTOR, INT64)
def times(builder: Any, a: Any, factor: Any) -> Any:
    """Returns `a * factor`, for an integer `factor` with which every product fits its byte.

    x86 can only multiply two bytes as one word, so a product that does not fit can spoil the next lane.
    """
    product = builder.mul(builder.bitcast(a, _WORDS), broadcast(builder, factor, _WORDS))
    return builder.bitcast(product, _BYTES)


@operation(VECTOR, VECTOR, VECTOR)
def differing_bits(builder: Any, a: Any, b: Any) -> Any:
    """Returns the Hamming distance between `a` and `b`: the number of bits set in `a ^ b`."""
    return call(builder, f"llvm.ctpop.v{WIDE}i8", _BYTES, builder.xor(a, b))


@operation(VECTOR, VECTOR, VECTOR, VECTOR, VECTOR)
def where_below(builder: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    """Returns `then if a < b else otherwise`."""
    return builder.select(builder.icmp_unsigned("<", a, b), then, otherwise)


@operation(VECTOR, VECTOR, VECTOR, VECTOR, VECTOR)
def where_signed_below(builder: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    """Returns `then if a < b else otherwise`, with `a` and `b` taken as signed."""
    return builder.select(builder.icmp_signed("<", a, b), then, otherwise)
