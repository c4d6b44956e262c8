"""The matching cost (a 5 x 5 census and a truncated difference of x-gradients) and the contrast of edges.

The census transform is that of Zabih and Woodfill, "Non-parametric Local Transforms for Computing Visual
Correspondence", ECCV 1994, with a dead zone. Grey is uint16, in GREY_LEVEL steps a level, with NO_DATA (zero)
where there is none.
"""

import numpy as np

from tilestereo.arrays import Array
from tilestereo.simd import int16 as v
from tilestereo.simd.jit import inline, kernel
from tilestereo.simd.lanes import LANES
from tilestereo.stereo.units import CENSUS_REACH, GREY_LEVEL, NO_DATA

DEAD_ZONE = GREY_LEVEL // 2  # a neighbour must be darker by more than this, or census would describe noise

# The planes of features. The first three hold the census: a bit for each of the 24 neighbours.
_CENSUS_BYTES = 3
GRADIENT = 3  # the right neighbour less the left one, in grey levels, plus FLAT_GRADIENT
PRESENT = 4  # 1 where the pixel has data, and 0 where it has none
FEATURES = 5

FLAT_GRADIENT = 128
CUT_EDGE = 255  # in place of the contrast between two pixels without data
_STEEPEST = 127  # grey levels at which a gradient is clipped
_WINDOW = 2 * CENSUS_REACH + 1
_CENTRE = _WINDOW**2 // 2  # in the window's raster order
_PREFETCH_BYTES = 2048


@kernel("void(u2[:,::1], i8, u2[:,::1])")
def soften(grey: Array, blur: int, soft: Array) -> None:
    """Fills `soft` with `grey` blurred over three rows, which calms noise and slightly misaligned rows.

    Args:
        grey: (height + 2, width).
        blur: The weight of the row above and of the row below, in sixteenths. The pixel itself stands in for
            a neighbour without data.
        soft: (height, width). A pixel without data stays so.
    """
    width = grey.shape[1]
    for at in range(soft.size):
        # The narrow types give LLVM more lanes.
        above = np.uint16(v.peek(grey, at))
        centre = np.uint16(v.peek(grey, at + width))
        below = np.uint16(v.peek(grey, at + 2 * width))
        upper = np.uint32(centre if above == NO_DATA else above)
        lower = np.uint32(centre if below == NO_DATA else below)
        mixed = np.uint32(blur * (upper + lower) + (16 - 2 * blur) * centre + 8) >> np.uint32(4)
        v.poke(soft, at, NO_DATA if centre == NO_DATA else mixed)


@inline
def _census_byte(soft: Array, middle: int, byte: int, limit: v.Vector) -> v.Vector:
    """Returns one byte of the census of the LANES pixels from the flat index `middle`.

    A neighbour's bit is set if its grey, less one, is below `limit`.
    """
    bits = v.splat(0)
    for bit in range(8):
        neighbour = 8 * byte + bit
        place = neighbour + 1 if neighbour >= _CENTRE else neighbour
        down = place // _WINDOW - CENSUS_REACH
        across = place % _WINDOW - CENSUS_REACH
        near = v.load(soft, middle + down * soft.shape[1] + across)
        # Less one, NO_DATA wraps to the brightest value, and so is never darker.
        bits = v.where_below(near - v.splat(1), limit, bits + v.splat(1 << bit), bits)
    return bits


@inline
def clipped_rise(before: v.Vector, after: v.Vector, limit: int) -> v.Vector:
    """Returns the grey `after` less that `before`, clipped to ±`limit`. It is zero if one has no data."""
    zero = v.splat(0)
    steepest = v.splat(limit)
    # Grey takes all 16 bits, so rises and falls are clipped apart, as unsigned numbers.
    up = v.excess(after, before)
    down = v.excess(before, after)
    rise = v.where_below(up, steepest, up, steepest) - v.where_below(down, steepest, down, steepest)
    return v.where_below(zero, before, v.where_below(zero, after, rise, zero), zero)


@inline
def _gradient(before: v.Vector, after: v.Vector) -> v.Vector:
    """Returns the GRADIENT of pixels from their left and right neighbours. It is flat if one has no data."""
    rise = clipped_rise(before, after, _STEEPEST * GREY_LEVEL)
    offset = v.splat(FLAT_GRADIENT * GREY_LEVEL + GREY_LEVEL // 2)  # the half rounds to the nearest level
    return v.high_product(rise + offset, v.splat(2**16 // GREY_LEVEL))


@kernel("void(u2[:,::1], i8, u1[:,:,::1])")
def describe(soft: Array, row_step: int, features: Array) -> None:
    """Fills `features` with each pixel's census, x-gradient and presence of data.

    Args:
        soft: Softened grey, with a halo of CENSUS_REACH on each side.
        row_step: Row y of `features` describes row y * row_step.
        features: uint8 (FEATURES, height, width), at least LANES wide.
    """
    _, height, width = features.shape
    plane = height * width
    zero = v.splat(0)
    for y in range(height):
        for column in range(0, width, LANES):
            x = min(column, width - LANES)  # a row's last vector overlaps the one before
            middle = (y * row_step + CENSUS_REACH) * soft.shape[1] + CENSUS_REACH + x
            to = y * width + x
            centre = v.load(soft, middle)
            limit = v.excess(centre, v.splat(DEAD_ZONE + 1))
            for byte in range(_CENSUS_BYTES):
                v.store(features, byte * plane + to, _census_byte(soft, middle, byte, limit))
            gradient = _gradient(v.load(soft, middle - 1), v.load(soft, middle + 1))
            v.store(features, GRADIENT * plane + to, gradient)
            v.store(features, PRESENT * plane + to, v.where_below(zero, centre, v.splat(1), zero))


@kernel("void(u1[:,:,::1], u1[:,:,::1], i8, i8, i8, i8, i8, i8, u1[:,:,::1])", optional=True)
def fill_costs(
    own: Array,
    other: Array,
    way: int,
    census_weight: int,
    gradient_weight: int,
    gradient_cut: int,
    ceiling: int,
    unmatched: int,
    costs: Array,
) -> None:
    """Fills `costs` with the weighted sum of the censuses' Hamming distance and the gradients' difference.

    Args:
        own: uint8 (FEATURES, height, width), from `describe`.
        other: uint8 (FEATURES, height, width + lanes - 1), mirrored if `way` is -1.
        way: 1 or -1. Label l of column x meets column x + l of `other`, with x counted from the end if -1.
        census_weight: The cost of each differing bit.
        gradient_weight: The cost of each grey level by which the gradients differ.
        gradient_cut: Grey levels at which that difference is truncated.
        ceiling: The highest cost of a match.
        unmatched: The cost where either pixel has no data.
        costs: uint8 (height, width, lanes).
    """
    height, width, lanes = costs.shape
    own_plane = height * width
    other_plane = height * other.shape[2]
    for y in range(height):
        for x in range(width):
            here = y * width + x
            start = y * other.shape[2] + (x if way > 0 else width - 1 - x)
            census = v.peek(own, here), v.peek(own, here + own_plane), v.peek(own, here + 2 * own_plane)
            gradient = v.splat(v.peek(own, here + GRADIENT * own_plane))
            absent = v.splat(1 - v.peek(own, here + PRESENT * own_plane))
            for lane in range(0, lanes, LANES):
                there = start + lane
                bits = v.differing_bits(other, there, census[0])
                bits = bits + v.differing_bits(other, there + other_plane, census[1])
                bits = bits + v.differing_bits(other, there + 2 * other_plane, census[2])
                apart = v.absolute(v.load(other, there + GRADIENT * other_plane) - gradient)
                census_cost = bits * v.splat(census_weight)
                gradient_cost = v.minimum(apart, v.splat(gradient_cut)) * v.splat(gradient_weight)
                cost = v.minimum(census_cost + gradient_cost, v.splat(ceiling))
                both_present = v.load(other, there + PRESENT * other_plane) - absent
                v.prefetch(costs, here * lanes + lane + _PREFETCH_BYTES)
                v.store(costs, here * lanes + lane, v.where_positive(both_present, cost, v.splat(unmatched)))


@kernel("void(u2[:,::1], i8, u1[:,::1])")
def contrasts(soft: Array, behind: int, edges: Array) -> None:
    """Fills `edges` with the absolute difference across each edge, in whole grey levels below CUT_EDGE.

    Args:
        soft: Softened grey, with a halo of CENSUS_REACH on each side.
        behind: How far before a pixel its neighbour lies in memory: 1 for the one to its left, or the width
            of `soft` for the one above.
        edges: uint8 (height, width + 1) or (height + 1, width): the edge left of or above each pixel.
    """
    height, width = edges.shape
    for y in range(height):
        start = (y + CENSUS_REACH) * soft.shape[1] + CENSUS_REACH
        for x in range(width):
            here = v.peek(soft, start + x)
            there = v.peek(soft, start + x - behind)
            contrast = min((abs(here - there) + GREY_LEVEL // 2) // GREY_LEVEL, CUT_EDGE - 1)
            v.poke(edges, y * width + x, CUT_EDGE if here | there == NO_DATA else contrast)
