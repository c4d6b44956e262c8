"""The steps of a convolutional network on words of four bytes, one word for each pixel, for kernels.

A *tile* is the sums that stay in registers: a few output channels of a run of pixels along x. Its shape
depends on the processor. Arrays are addressed by flat index, and a kernel calls each function without its
first argument.
"""

from collections.abc import Callable
from typing import Any

from llvmlite import ir

from tilestereo.simd.byte_products import Method, method_for
from tilestereo.simd.codegen import I16, I32, cgutils, constant, intrinsic, operation, shuffle, types
from tilestereo.simd.lanes import WEIGHT_BLOCK, WIDE
from tilestereo.simd.uint8 import VECTOR

_I64 = ir.IntType(64)
_WORD = 4  # bytes
_ROUNDER = 2.0**23  # adding this float32 rounds a small value to even, and leaves it in the lowest bits


def _define_constant(of_method: Callable[[Method], int]) -> Any:
    """Returns the definition of an intrinsic that gives a number of the target's method."""
    return types.int64(), lambda context, *_: _I64(of_method(method_for(context)))


@intrinsic
def tile_width(_typing: Any) -> Any:
    """Returns the number of pixels in a tile, which is at most WIDEST_TILE."""
    return _define_constant(lambda method: method.lanes * method.vectors)


@intrinsic
def tile_outputs(_typing: Any) -> Any:
    """Returns the number of channels in a tile, which is a multiple of 4 and divides WEIGHT_BLOCK."""
    return _define_constant(lambda method: method.outputs)


def _vector_at(builder: Any, start: Any, offset: int, kind: Any) -> Any:
    """Emits the address `offset` elements after a pointer, as a pointer to the vector type `kind`."""
    return builder.bitcast(builder.gep(start, [_I64(offset)]), kind.as_pointer())


def _load_to_all(builder: Any, start: Any, offset: int, lanes: int) -> Any:
    """Emits a vector that has the element `offset` after a pointer in each of its `lanes`."""
    scalar = builder.load(builder.gep(start, [_I64(offset)]))
    first = builder.insert_element(ir.VectorType(scalar.type, lanes)(ir.Undefined), scalar, I32(0))
    return shuffle(builder, first, first, [0] * lanes)


def _sum_tile(
    builder: Any, method: Method, source: Any, taps: Any, tap_count: Any, weights: Any, bias: Any
) -> list[list[Any]]:
    """Emits the loop over the taps, and returns the sums by output and vector."""
    kind = ir.VectorType(I32, method.lanes)
    biases = [_load_to_all(builder, bias, output, method.lanes) for output in range(method.outputs)]
    sums = [[cgutils.alloca_once_value(builder, start) for _ in range(method.vectors)] for start in biases]
    with cgutils.for_range(builder, tap_count) as loop:
        first_pixel = builder.gep(source, [builder.load(builder.gep(taps, [loop.index]))])
        first_weight = builder.gep(weights, [builder.mul(loop.index, _I64(WEIGHT_BLOCK))])
        pixels = [
            builder.load(_vector_at(builder, first_pixel, vector * method.lanes, kind), align=_WORD)
            for vector in range(method.vectors)
        ]
        for output, cells in enumerate(sums):
            weight = _load_to_all(builder, first_weight, output, method.lanes)
            for cell, vector in zip(cells, pixels, strict=True):
                builder.store(method.multiply_add(builder, builder.load(cell), vector, weight), cell)
    return [[builder.load(cell) for cell in cells] for cells in sums]


def _to_byte(builder: Any, sums: Any, scales: Any) -> Any:
    """Emits int32 with `clip(rint(float32(sums) * scales), 0, 255)` in the low three bytes."""
    value = builder.fmul(builder.sitofp(sums, scales.type), scales)
    for comparison, limit in ((">", constant(scales.type, 0.0)), ("<", constant(scales.type, 255.0))):
        value = builder.select(builder.fcmp_ordered(comparison, value, limit), value, limit)
    rounded = builder.fadd(value, constant(scales.type, _ROUNDER))
    return builder.bitcast(rounded, sums.type)


def _store_tile(builder: Any, sums: list[list[Any]], scale: Any, target: Any, plane_size: Any) -> None:
    """Emits the scaling of the sums to bytes, and their store, with four outputs in each plane."""
    kind = sums[0][0].type
    for first in range(0, len(sums), _WORD):
        scales = [_load_to_all(builder, scale, first + byte, kind.count) for byte in range(_WORD)]
        for vector in range(len(sums[0])):
            values = [_to_byte(builder, sums[first + byte][vector], scales[byte]) for byte in range(_WORD)]
            # The exponent fills only the top byte, which the shifts drop.
            words = builder.and_(values[0], constant(kind, 0xFF))
            for byte in range(1, _WORD):
                words = builder.or_(words, builder.shl(values[byte], constant(kind, 8 * byte)))
            builder.store(words, _vector_at(builder, target, vector * kind.count, kind), align=_WORD)
        target = builder.gep(target, [plane_size])


@intrinsic
def convolve_tile(
    _typing: Any, source: Any, taps: Any, weights: Any, bias: Any, scale: Any, target: Any, plane_size: Any
) -> Any:
    """Writes one tile of a convolution: `clip(rint(float32(sum + bias) * scale), 0, 255)`.

    Args:
        source: A pointer to words.
        taps: int64 (taps,): for the tile's first pixel, each word that it reads, counted from `source`.
        weights: A pointer to the first output's word of weights for the first tap. The next output's follows
            it, and the next tap's is WEIGHT_BLOCK words on.
        bias: A pointer to the first output's int32.
        scale: A pointer to the first output's float32.
        target: A pointer to the word of the first pixel and the first four outputs.
        plane_size: The words from there to the next four outputs.
    """

    def lower(context: Any, builder: Any, _signature: Any, values: Any) -> None:
        source, tap_array, weights, bias, scale, target, plane_size = values
        table = context.make_array(taps)(context, builder, tap_array)
        sums = _sum_tile(builder, method_for(context), source, table.data, table.nitems, weights, bias)
        _store_tile(builder, sums, scale, target, plane_size)

    return types.void(source, taps, weights, bias, scale, target, types.int64), lower


def _bytes_of(words: range | list[int]) -> list[int]:
    """Returns the lanes of the bytes of `words`."""
    return [_WORD * word + byte for word in words for byte in range(_WORD)]


@operation(VECTOR, VECTOR, VECTOR, VECTOR, VECTOR)
def halve_pixels(builder: Any, top_left: Any, top_right: Any, low_left: Any, low_right: Any) -> Any:
    """Returns the rounded means of each 2 x 2 pixels, of two rows that are each two vectors long."""
    wide = ir.VectorType(I16, WIDE)
    total = constant(wide, 2)
    for left, right in ((top_left, top_right), (low_left, low_right)):
        for first in (0, 1):
            pixels = shuffle(builder, left, right, _bytes_of(range(first, 2 * WIDE // _WORD, 2)))
            total = builder.add(total, builder.zext(pixels, wide))
    return builder.trunc(builder.lshr(total, constant(wide, 2)), top_left.type)


@operation(VECTOR, VECTOR)
def repeat_pixels(builder: Any, pixels: Any) -> Any:
    """Returns each pixel of the first half of a vector twice."""
    return shuffle(builder, pixels, pixels, _bytes_of([word // 2 for word in range(WIDE // _WORD)]))
