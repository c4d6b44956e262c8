"""The matching cost: census 5 x 5 and a truncated difference of x-gradients."""

import numpy as np

from tilestereo.stereo.kernels import vectors as v
from tilestereo.stereo.kernels.jit import inline, kernel
from tilestereo.stereo.units import CENSUS_REACH, GREY_LEVEL, LANES, NO_DATA, Array

GRADIENT, PRESENT, FEATURES = 3, 4, 5  # the planes of features, after the three bytes of census
_GRADIENT_STEP = GREY_LEVEL


@inline
def _darker(grey: Array, at: int, centre: int) -> int:
    # A neighbour without data is never darker: NO_DATA wraps round to the brightest value.
    return np.uint8(np.uint16(v.peek(grey, at) - 1) < np.uint16(centre - 1))  # type: ignore[return-value]


@kernel("void(u2[:,::1], u1[:,:,::1])")
def describe(grey: Array, features: Array) -> None:
    """Fills `features` (FEATURES, height, width) from `grey`, which is CENSUS_REACH larger on each side."""
    _, height, width = features.shape
    stride = grey.shape[1]
    for y in range(height):
        middle = (y + CENSUS_REACH) * stride + CENSUS_REACH
        for byte in range(3):
            out = (byte * height + y) * width
            for x in range(width):
                centre, bits = v.peek(grey, middle + x), 0
                for bit in range(8):
                    place = 8 * byte + bit + (8 * byte + bit >= 12)  # 12 is the centre
                    bits |= _darker(grey, middle + x + (place // 5 - 2) * stride + place % 5 - 2, centre) << bit
                v.poke(features, out + x, bits)
        for x in range(width):
            before, after = v.peek(grey, middle + x - 1), v.peek(grey, middle + x + 1)
            rise = np.int32(after - before + _GRADIENT_STEP // 2) // np.int32(_GRADIENT_STEP)
            gradient = max(-127, min(127, rise)) if min(before, after) != NO_DATA else 0
            v.poke(features, (GRADIENT * height + y) * width + x, gradient + 128)
            v.poke(features, (PRESENT * height + y) * width + x, v.peek(grey, middle + x) != NO_DATA)


@kernel("void(u1[:,:,::1], i8, u1[:,:,::1], i8, i8, UniTuple(i8, 4), u1[:,:,::1])")
def fill_costs(
    own: Array, left: int, other: Array, start: int, way: int, weights: tuple[int, int, int, int], costs: Array
) -> None:
    """Fills `costs` for the columns of `own` from `left` on.

    Label l of column x meets column start + way * x + l of `other`, which must exist for every lane.
    """
    height, width, lanes = costs.shape
    own_plane, other_plane = height * own.shape[2], height * other.shape[2]
    census_weight, gradient_weight = v.splat(weights[0]), v.splat(weights[1])
    gradient_cut, unmatched = v.splat(weights[2]), v.splat(weights[3])
    for y in range(height):
        for x in range(width):
            here, out = y * own.shape[2] + left + x, (y * width + x) * lanes
            first, second, third = v.peek(own, here), v.peek(own, here + own_plane), v.peek(own, here + 2 * own_plane)
            gradient = v.splat(v.peek(own, here + GRADIENT * own_plane))
            absent = v.splat(1 - v.peek(own, here + PRESENT * own_plane))
            for lane in range(0, lanes, LANES):
                there = y * other.shape[2] + start + way * x + lane
                bits = v.differing_bits(other, there, first) + v.differing_bits(other, there + other_plane, second)
                bits = bits + v.differing_bits(other, there + 2 * other_plane, third)
                rise = v.absolute(v.load(other, there + GRADIENT * other_plane) - gradient)
                cost = bits * census_weight + v.minimum(rise, gradient_cut) * gradient_weight
                both_present = v.load(other, there + PRESENT * other_plane) - absent
                v.prefetch(costs, out + lane + 2048)
                v.store(costs, out + lane, v.where_positive(both_present, cost, unmatched))


@kernel("void(u2[:,:,::1], u1[:,::1], u1[:,::1])")
def contrasts(bands: Array, across: Array, down: Array) -> None:
    """Raises `across` and `down` to the largest step in any band, in grey levels, over each edge.

    `bands` is CENSUS_REACH larger than the rectangle on each side.
    """
    count, rows, stride = bands.shape
    for band in range(count):
        for edges, behind in (across, 1), (down, stride):
            height, width = edges.shape
            for y in range(height):
                start = (band * rows + y + CENSUS_REACH) * stride + CENSUS_REACH
                for x in range(width):
                    step = np.int32(abs(v.peek(bands, start + x) - v.peek(bands, start + x - behind)))
                    levels = min((step + GREY_LEVEL // 2) // GREY_LEVEL, 255)
                    v.poke(edges, y * width + x, max(v.peek(edges, y * width + x), levels))
