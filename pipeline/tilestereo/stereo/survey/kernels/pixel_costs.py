"""Computes the matching costs of full-size pixels near the coarse disparities.

Features are uint8 (FEATURES, rows, columns) as `matching.kernels.census` defines them, on every second row.
"""

import numpy as np

from tilestereo.arrays import Array
from tilestereo.simd import int16 as v
from tilestereo.simd import uint8 as c
from tilestereo.simd.jit import inline, kernel
from tilestereo.simd.lanes import LANES
from tilestereo.stereo.matching.kernels.census import GRADIENT, PRESENT
from tilestereo.stereo.survey.tuning import CENSUS_WEIGHT, GRADIENT_CAP, GRADIENT_WEIGHT, MISSING_COST
from tilestereo.stereo.units import NO_DATA

BLOCK = 8  # pixels along the side of a block, which has one disparity
BLOCK_ROWS = BLOCK // 2  # of the features
CENSUS_PLANES = GRADIENT  # they come before the gradient
_BRIGHTEST = 2**16 - 1


@kernel("void(u2[:,::1], u2[:,::1])")
def denoise(grey: Array, means: Array) -> None:
    """Fills `means`, which is one pixel smaller on each side, as `pixel_costs.denoised` describes."""
    height, width = means.shape
    stride = grey.shape[1]
    for y in range(height):
        for x in range(width):
            total = np.uint32(0)
            darkest = np.uint16(_BRIGHTEST)
            for neighbour in range(9):
                value = np.uint16(v.peek(grey, (y + neighbour // 3) * stride + x + neighbour % 3))
                total = np.uint32(total + value)
                darkest = min(darkest, value)
            half_mean = total // np.uint32(2 * 9) + 1  # never NO_DATA by rounding
            v.poke(means, y * width + x, NO_DATA if darkest == NO_DATA else half_mean)


@inline
def byte_costs(differing_bits: v.Vector, gradient_distance: v.Vector) -> v.Vector:
    """Returns matching costs from their two parts, all as vectors of bytes."""
    capped = c.minimum(gradient_distance, c.splat(GRADIENT_CAP))
    return c.times(differing_bits, CENSUS_WEIGHT) + c.times(capped, GRADIENT_WEIGHT)


@inline
def _costs_of_pixel(left: Array, here: int, right: Array, there: int) -> v.Vector:
    """Returns as int16 the costs of LEFT's pixel `here` at LANES pixels of RIGHT from `there` on."""
    left_plane = left.shape[1] * left.shape[2]
    right_plane = right.shape[1] * right.shape[2]
    bits = v.differing_bits(right, there, v.peek(left, here))
    bits = bits + v.differing_bits(right, there + right_plane, v.peek(left, here + left_plane))
    bits = bits + v.differing_bits(right, there + 2 * right_plane, v.peek(left, here + 2 * left_plane))
    gradient = v.splat(v.peek(left, here + GRADIENT * left_plane))
    distance = v.absolute(v.load(right, there + GRADIENT * right_plane) - gradient)
    capped = v.minimum(distance, v.splat(GRADIENT_CAP))
    cost = bits * v.splat(CENSUS_WEIGHT) + capped * v.splat(GRADIENT_WEIGHT)
    return v.where_positive(v.load(right, there + PRESENT * right_plane), cost, v.splat(MISSING_COST))


@inline
def _costs_along_row(left: Array, here: int, right: Array, there: int) -> v.Vector:
    """Returns as bytes the costs of BAND pairs of pixels: LEFT's from `here`, RIGHT's from `there`."""
    left_plane = left.shape[1] * left.shape[2]
    right_plane = right.shape[1] * right.shape[2]
    bits = c.splat(0)
    for plane in range(CENSUS_PLANES):
        left_census = c.column(left, here + plane * left_plane)
        right_census = c.column(right, there + plane * right_plane)
        bits = bits + c.differing_bits(left_census, right_census)
    left_gradient = c.column(left, here + GRADIENT * left_plane)
    right_gradient = c.column(right, there + GRADIENT * right_plane)
    cost = byte_costs(bits, c.distance(left_gradient, right_gradient))
    present = c.column(right, there + PRESENT * right_plane)
    return c.where_below(c.splat(0), present, cost, c.splat(MISSING_COST))


@inline
def _first_lowest_lane(values: v.Vector) -> int:
    """Returns the index of the first lane that holds the lowest value."""
    above_lowest = values - v.splat(v.lowest(values))
    lane: int = v.lowest(v.where_positive(above_lowest, v.splat(LANES), v.count_from(0)))
    return lane


@kernel("void(u1[:,:,::1], u1[:,:,::1], i4[:,::1], i8, u1[::1], u1[:,::1], u1[:,::1])")
def lower_costs(
    left: Array,
    right: Array,
    starts: Array,
    parities: int,
    outside_block: Array,
    left_cost: Array,
    right_cost: Array,
) -> None:
    """Lowers both maps of costs to what each pair of pixels costs at its block's best disparity.

    Args:
        left: LEFT's features.
        right: RIGHT's features.
        starts: int32 (block rows, block columns): the first of the LANES columns of `right` at which each
            block's first column is tried.
        parities: 1 if the pixels on one colour of a chessboard choose the disparity, and 2 if all do.
        outside_block: uint8 (WIDE): zero in the first BLOCK bytes, and 255 in the rest.
        left_cost: uint8, like a plane of `left`. Its memory must go on for another WIDE bytes.
        right_cost: The same for `right`.
    """
    left_width = left.shape[2]
    right_width = right.shape[2]
    for row in range(starts.shape[0]):
        for column in range(starts.shape[1]):
            left_start = row * BLOCK_ROWS * left_width + column * BLOCK
            right_start = row * BLOCK_ROWS * right_width + starts[row, column]
            total = v.splat(0)
            for parity in range(parities):
                for y in range(BLOCK_ROWS):
                    for pair in range(BLOCK // 2):
                        x = 2 * pair + (y + parity) % 2
                        here = left_start + y * left_width + x
                        there = right_start + y * right_width + x
                        total = total + _costs_of_pixel(left, here, right, there)
            best = _first_lowest_lane(total)
            for y in range(BLOCK_ROWS):
                here = left_start + y * left_width
                there = right_start + y * right_width + best
                costs = _costs_along_row(left, here, right, there) | c.load(outside_block, 0)
                c.store(left_cost, here, c.minimum(costs, c.load(left_cost, here)))
                c.store(right_cost, there, c.minimum(costs, c.load(right_cost, there)))
