"""Explicit vectors of WIDE bytes: the BAND rows of a column, for each of a few successive labels.

As in `vectors`, only LLVM's portable operations are used, and arrays are addressed by flat index. The bytes
are unsigned, and + and - wrap.
"""

import operator
from collections.abc import Iterable
from typing import Any

from llvmlite import ir
from numba import types
from numba.extending import intrinsic

from tilestereo.stereo.bands import BAND, DEEP, WIDE
from tilestereo.stereo.kernels.vectors import (
    VectorType,
    broadcast,
    call,
    define_operators,
    element,
    operation,
)

_BYTES, _PAIRS, _COLUMN, _ROW = (ir.VectorType(ir.IntType(8), n) for n in (WIDE, 2 * BAND, BAND, DEEP))
_WORDS = ir.VectorType(ir.IntType(16), WIDE // 2)
_vector, _integer = VectorType(_BYTES), types.int64


def _shuffled(builder: Any, a: Any, b: Any, lanes: Iterable[int]) -> Any:
    order = list(lanes)
    return builder.shuffle_vector(a, b, ir.VectorType(ir.IntType(32), len(order))(order))


def _address(context: Any, builder: Any, array_type: Any, array: Any, index: Any, kind: Any) -> Any:
    return builder.bitcast(element(context, builder, array_type, array, index), kind.as_pointer())


def _loader(kind: Any, lanes: Iterable[int]) -> Any:
    order = list(lanes)

    def typed(_: Any, array: Any, index: Any) -> Any:
        def lower(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
            found = builder.load(_address(context, builder, array, values[0], values[1], kind), align=1)
            return _shuffled(builder, found, found, order)

        return _vector(array, _integer), lower

    return intrinsic(typed)


def _storer(kind: Any, lanes: Iterable[int]) -> Any:
    order = list(lanes)

    def typed(_: Any, array: Any, index: Any, vector: Any) -> Any:
        def lower(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
            address = _address(context, builder, array, values[0], values[1], kind)
            builder.store(_shuffled(builder, values[2], values[2], order), address, align=1)

        return types.void(array, _integer, _vector), lower

    return intrinsic(typed)


def _shuffle(lanes: Iterable[int]) -> Any:
    order = list(lanes)
    return operation(_vector, _vector, _vector)(lambda builder, a, b: _shuffled(builder, a, b, order))


def _transpose(_: Any, source: Any, start: Any, stride: Any, target: Any, to: Any, step: Any) -> Any:
    def lower(context: Any, builder: Any, _signature: Any, values: Any) -> Any:
        def rows_of(kind: Any, array: Any, first: Any, apart: Any) -> list[Any]:
            places = (builder.add(first, builder.mul(apart, apart.type(row))) for row in range(BAND))
            return [_address(context, builder, kind, array, place, _COLUMN) for place in places]

        rows, half = [builder.load(row, align=1) for row in rows_of(source, *values[:3])], BAND // 2
        for _ in range(half.bit_length()):  # so many perfect shuffles make a transposition
            rows = [
                _shuffled(builder, a, b, (first + lane // 2 + lane % 2 * BAND for lane in range(BAND)))
                for a, b in zip(rows[:half], rows[half:], strict=True)
                for first in (0, half)
            ]
        for row, address in zip(rows, rows_of(target, *values[3:]), strict=True):
            builder.store(row, address, align=1)

    return types.void(source, _integer, _integer, target, _integer, _integer), lower


# Loads take (array, index), and stores (array, index, vector).
load, store = _loader(_BYTES, range(WIDE)), _storer(_BYTES, range(WIDE))
column = _loader(_COLUMN, [*range(BAND)] * DEEP)  # a byte for each row, the same for each label
firsts, seconds = (_loader(_PAIRS, [*range(first, 2 * BAND, 2)] * DEEP) for first in (0, 1))  # from pairs
row = _loader(_ROW, [*range(DEEP)] * BAND)  # a byte for each label, over and over
store_top, store_bottom = (_storer(_ROW, range(first, WIDE, BAND)) for first in (0, BAND - 1))
# Of two successive vectors: the labels one before the second's, and those one after the first's.
labels_before, labels_after = (_shuffle(range(first, first + WIDE)) for first in (WIDE - BAND, BAND))
# A vector moved by one row, with a `row` in the one that this leaves empty.
_IN_ROW = [WIDE + lane // BAND * (BAND + 1) for lane in range(WIDE)]
moved_down = _shuffle(lane - 1 if lane % BAND else _IN_ROW[lane] for lane in range(WIDE))
moved_up = _shuffle(lane + 1 if (lane + 1) % BAND else _IN_ROW[lane] for lane in range(WIDE))
transpose = intrinsic(_transpose)  # transpose(source, index, stride, target, index, stride): BAND x BAND


@operation(_vector, _integer)
def splat(builder: Any, scalar: Any) -> Any:
    return broadcast(builder, scalar, _BYTES)


@operation(_vector, _integer)
def labels_from(builder: Any, first: Any) -> Any:
    return builder.add(broadcast(builder, first, _BYTES), _BYTES([lane // BAND for lane in range(WIDE)]))


@operation(_vector, _vector, _vector)
def minimum(builder: Any, a: Any, b: Any) -> Any:
    return call(builder, f"llvm.umin.v{WIDE}i8", _BYTES, a, b)


@operation(_vector, _vector)
def lowest(builder: Any, a: Any) -> Any:
    """Each row's minimum over the labels, the same for each label."""
    for apart in 2 * BAND, BAND:
        swapped = _shuffled(builder, a, a, (lane ^ apart for lane in range(WIDE)))
        a = call(builder, f"llvm.umin.v{WIDE}i8", _BYTES, a, swapped)
    return a


@operation(_vector, _vector, _vector)
def distance(builder: Any, a: Any, b: Any) -> Any:
    return builder.sub(*(call(builder, f"llvm.{end}.v{WIDE}i8", _BYTES, a, b) for end in ("umax", "umin")))


@operation(_vector, _vector, _vector)
def capped_sum(builder: Any, a: Any, b: Any) -> Any:
    """a + b, or 255 if that is lower."""
    return call(builder, f"llvm.uadd.sat.v{WIDE}i8", _BYTES, a, b)


@operation(_vector, _vector, _vector)
def average(builder: Any, a: Any, b: Any) -> Any:
    """Rounded up."""
    words = ir.VectorType(ir.IntType(16), WIDE)
    total = builder.add(builder.add(builder.zext(a, words), builder.zext(b, words)), words([1] * WIDE))
    return builder.trunc(builder.lshr(total, words([1] * WIDE)), _BYTES)


@operation(_vector, _vector, _integer)
def times(builder: Any, a: Any, factor: Any) -> Any:
    """Every product must fit its byte: x86 can only multiply two bytes as one word."""
    return builder.bitcast(
        builder.mul(builder.bitcast(a, _WORDS), broadcast(builder, factor, _WORDS)), _BYTES
    )


@operation(_vector, _vector, _vector)
def differing_bits(builder: Any, a: Any, b: Any) -> Any:
    return call(builder, f"llvm.ctpop.v{WIDE}i8", _BYTES, builder.xor(a, b))


@operation(_vector, _vector, _vector, _vector, _vector)
def where_below(builder: Any, a: Any, b: Any, then: Any, otherwise: Any) -> Any:
    return builder.select(builder.icmp_unsigned("<", a, b), then, otherwise)


define_operators(_vector, {operator.add: "add", operator.sub: "sub", operator.or_: "or_"})
