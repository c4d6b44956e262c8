"""Evaluates the MLP of confidence in 16-bit integers, LANES pixels at a time.

The MLP has two hidden layers with clipped ReLUs, and its output is log odds. Its inputs are the logarithms of
the features. `activations` and `sums` hold one vector for each input or unit of a layer.
"""

import numpy as np

from tilestereo.arrays import Array
from tilestereo.simd import int16 as v
from tilestereo.simd import widening
from tilestereo.simd.jit import inline, kernel
from tilestereo.simd.lanes import LANES
from tilestereo.stereo.flags import Flag

# The integers that stand for 1. The high half of an activation times a weight is a term of a sum.
ACTIVATION_SCALE = 4096
WEIGHT_SCALE = 8192
SUM_SCALE = 512
MAX_ACTIVATION = 8  # where the ReLU is clipped

TABLE_SIZE = 128  # entries in the table of the sigmoid
TABLE_SHIFT = 6  # the low bits of the output that are dropped to index that table

_NO_DATA = Flag.NO_DATA.value
_OCCLUDED = Flag.OCCLUDED.value
_NO_TEXTURE = Flag.NO_TEXTURE.value
_UNROLL = 4  # units whose sums stay in registers together; a hidden layer has a multiple of this


@inline
def _product(activation: v.Vector, weights: Array, at: int) -> v.Vector:
    """Returns `activation` times the weight at flat index `at`.

    No activation is zero, so every product is rounded down, by a half on average. The biases make up for it.
    """
    return widening.signed_high_product(activation, v.splat(v.peek(weights, at)))


@inline
def _load_features(features: Array, at: int, activations: Array) -> None:
    """Fills `activations` with about log2(1 + value / 4) for each feature's values from flat index `at`."""
    map_size = features.shape[1] * features.shape[2]
    for feature in range(len(features)):
        logarithm = widening.octaves(v.load(features, feature * map_size + at) + v.splat(4))
        v.store(activations, feature * LANES, logarithm + v.splat(1))


@inline
def _load_biases(layer: Array, sums: Array) -> None:
    """Sets each unit's sum to its bias, which is in the layer's last row."""
    units = layer.shape[1]
    for unit in range(units):
        v.store(sums, unit * LANES, v.splat(v.peek(layer, layer.size - units + unit)))


@inline
def _accumulate(layer: Array, inputs: int, activations: Array, sums: Array) -> None:
    """Adds the first `inputs` activations, times their weights, to each unit's sum."""
    units = layer.shape[1]
    for unit in range(0, units, _UNROLL):
        sum0 = v.load(sums, unit * LANES)
        sum1 = v.load(sums, (unit + 1) * LANES)
        sum2 = v.load(sums, (unit + 2) * LANES)
        sum3 = v.load(sums, (unit + 3) * LANES)
        for source in range(inputs):
            activation = v.load(activations, source * LANES)
            at = source * units + unit
            sum0 = sum0 + _product(activation, layer, at)
            sum1 = sum1 + _product(activation, layer, at + 1)
            sum2 = sum2 + _product(activation, layer, at + 2)
            sum3 = sum3 + _product(activation, layer, at + 3)
        v.store(sums, unit * LANES, sum0)
        v.store(sums, (unit + 1) * LANES, sum1)
        v.store(sums, (unit + 2) * LANES, sum2)
        v.store(sums, (unit + 3) * LANES, sum3)


@inline
def _relu(sums: Array, unit: int) -> v.Vector:
    """Returns a unit's activation: its sum, clipped and rescaled, and never quite zero."""
    positive = v.maximum(v.load(sums, unit * LANES), v.splat(0))
    clipped = v.minimum(positive, v.splat(MAX_ACTIVATION * SUM_SCALE - 1))
    return clipped * v.splat(ACTIVATION_SCALE // SUM_SCALE) + v.splat(1)


@inline
def _where_flag(flags: v.Vector, flag: int, then: v.Vector, otherwise: v.Vector) -> v.Vector:
    """Returns `then` in the lanes that have the single bit `flag`, and `otherwise` in the rest."""
    bit = (flags * v.splat(2**15 // flag)) >> v.splat(15)  # shifted to the top, and then to the bottom
    return v.where_positive(bit, then, otherwise)


@inline
def _table_entry(output: v.Vector, flags: v.Vector, no_texture_cap: v.Vector, occluded_cap: int) -> v.Vector:
    """Returns the entry of the sigmoid's table for the MLP's `output`, capped as the flags demand."""
    entry = v.minimum(v.maximum(output, v.splat(0)) >> v.splat(TABLE_SHIFT), v.splat(TABLE_SIZE - 1))
    entry = _where_flag(flags, _NO_TEXTURE, v.minimum(entry, no_texture_cap), entry)
    entry = _where_flag(flags, _OCCLUDED, v.minimum(entry, v.splat(occluded_cap)), entry)
    return _where_flag(flags, _NO_DATA, v.splat(0), entry)


@kernel(
    "void(u1[:,:,::1], u1[:,:,::1], i2[:,::1], i2[:,::1], i2[:,::1], i2[:,::1],"
    " u1[:,::1], u1[:,::1], i8, f4[::1], i2[:,::1], f4[::1])",
    optional=True,
)
def probabilities(
    pixels: Array,
    squares: Array,
    pixel_weights: Array,
    square_weights: Array,
    second: Array,
    last: Array,
    flags: Array,
    no_texture_caps: Array,
    occluded_cap: int,
    sigmoid: Array,
    work: Array,
    result: Array,
) -> None:
    """Fills `result` with the probability that the MLP gives each pixel.

    A layer is int16, with a column for each unit. It has a row of weights for each input, and then a row of
    biases. The first layer comes in two parts, so that four pixels share the sums of their square's features.

    Args:
        pixels: uint8 (features, height, width). Both sides are even, and the width is at least 2 * LANES.
        squares: uint8 (features, height / 2, width / 2).
        pixel_weights: The first layer's rows for `pixels`, without biases.
        square_weights: The first layer's rows for `squares`, and its biases.
        second: The second hidden layer.
        last: The output layer, which has one unit.
        flags: uint8 (height, width).
        no_texture_caps: uint8 (height / 2, width / 2): the highest entry of `sigmoid` for NO_TEXTURE pixels.
        occluded_cap: The highest entry of `sigmoid` for OCCLUDED pixels.
        sigmoid: float32 (TABLE_SIZE,): the probabilities, with log odds of 0 in the middle. A pixel without
            data gets the first entry.
        work: int16 (3, n * LANES), where n is two more than the number of rows of any layer.
        result: float32 (height * width,).
    """
    height, width = flags.shape
    activations = work[0]
    sums = work[1]
    square_sums = work[2]
    caps_at = square_sums.size - 2 * LANES  # the squares' caps are kept behind their sums
    first_units = len(second) - 1
    for y in range(0, height, 2):
        for start in range(0, width, 2 * LANES):
            x = min(start, width - 2 * LANES)
            square = (y * width // 2 + x) // 2
            _load_features(squares, square, activations)
            _load_biases(square_weights, square_sums)
            _accumulate(square_weights, len(squares), activations, square_sums)
            v.store(square_sums, caps_at, v.load(no_texture_caps, square))

            # One vector of squares covers two rows of two vectors of pixels.
            for part in range(4):
                row = y + part // 2
                column = part % 2 * LANES
                at = row * width + x + column
                first_square = column // 2

                # The first hidden layer.
                for unit in range(pixel_weights.shape[1]):
                    of_squares = v.load(square_sums, unit * LANES + first_square)
                    v.store(sums, unit * LANES, widening.doubled(of_squares))
                _load_features(pixels, at, activations)
                _accumulate(pixel_weights, len(pixels), activations, sums)

                # The second hidden layer.
                for unit in range(first_units):
                    v.store(activations, unit * LANES, _relu(sums, unit))
                _load_biases(second, sums)
                _accumulate(second, first_units, activations, sums)

                # The output, offset so that log odds of 0 fall in the middle of the table.
                output = v.splat(v.peek(last, last.size - 1) + (TABLE_SIZE << TABLE_SHIFT) // 2)
                for unit in range(last.size - 1):
                    output = output + _product(_relu(sums, unit), last, unit)

                no_texture_cap = widening.doubled(v.load(square_sums, caps_at + first_square))
                v.store(sums, 0, _table_entry(output, v.load(flags, at), no_texture_cap, occluded_cap))
                for lane in range(LANES):
                    # Unsigned indices spare Numba's test for negative ones.
                    result[np.uint64(at + lane)] = sigmoid[np.uint64(v.peek(sums, lane))]
