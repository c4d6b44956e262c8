"""The matching cost (census 5 x 5 and a truncated difference of x-gradients) and the contrast of edges."""

import numpy as np

from tilestereo.stereo.kernels import vectors as v
from tilestereo.stereo.kernels.jit import kernel
from tilestereo.stereo.units import CENSUS_REACH, GREY_LEVEL, LANES, NO_DATA, Array

GRADIENT, PRESENT, FEATURES = 3, 4, 5  # the planes of features, after the three bytes of census
DEAD_ZONE = GREY_LEVEL // 2  # a neighbour must be darker by more than this, or census would describe noise
_PREFETCH_BYTES = 2048


@kernel("void(u2[:,::1], u2[:,::1])")
def soften(grey: Array, soft: Array) -> None:
    """Blurs over rows by (3, 10, 3) / 16, which calms noise and slightly misaligned rows at no cost in x."""
    width = grey.shape[1]
    for at in range(soft.size):
        above, centre, below = v.peek(grey, at), v.peek(grey, at + width), v.peek(grey, at + 2 * width)
        around = (centre if above == NO_DATA else above) + (centre if below == NO_DATA else below)
        v.poke(soft, at, NO_DATA if centre == NO_DATA else (3 * around + 10 * centre + 8) >> 4)


@kernel("void(u2[:,::1], u1[:,:,::1])")
def describe(soft: Array, features: Array) -> None:
    """Fills `features` (FEATURES, height, width) from `soft`, which is CENSUS_REACH larger on each side."""
    _, height, width = features.shape
    stride = soft.shape[1]
    for y in range(height):
        middle = (y + CENSUS_REACH) * stride + CENSUS_REACH
        for byte in range(3):
            for x in range(width):
                # Less one in uint16, NO_DATA is the brightest value, and so is never darker.
                limit, bits = np.uint16(max(v.peek(soft, middle + x) - DEAD_ZONE - 1, 0)), 0
                for bit in range(8):
                    place = 8 * byte + bit + (8 * byte + bit >= 12)  # 12 is the centre
                    near = v.peek(soft, middle + x + (place // 5 - 2) * stride + place % 5 - 2)
                    bits |= 1 << bit if np.uint16(near - 1) < limit else 0
                v.poke(features, (byte * height + y) * width + x, bits)
        for x in range(width):
            before, after = v.peek(soft, middle + x - 1), v.peek(soft, middle + x + 1)
            rise = max(-127, min(127, (after - before + GREY_LEVEL // 2) // GREY_LEVEL))
            v.poke(features, (GRADIENT * height + y) * width + x, 128 + (rise if before and after else 0))
        for x in range(width):
            v.poke(features, (PRESENT * height + y) * width + x, v.peek(soft, middle + x) != NO_DATA)


@kernel("void(u1[:,:,::1], u1[:,:,::1], i8, UniTuple(i8, 5), u1[:,:,::1])")
def fill_costs(own: Array, other: Array, way: int, weights: tuple[int, ...], costs: Array) -> None:
    """Label l of column x meets column x + l of `other`, counting x from the end if `way` is -1."""
    height, width, lanes = costs.shape
    own_plane, plane = height * width, height * other.shape[2]
    census_weight, gradient_weight = v.splat(weights[0]), v.splat(weights[1])
    gradient_cut, ceiling, unmatched = v.splat(weights[2]), v.splat(weights[3]), v.splat(weights[4])
    for y in range(height):
        for x in range(width):
            here, start = y * width + x, y * other.shape[2] + (x if way > 0 else width - 1 - x)
            census = v.peek(own, here), v.peek(own, here + own_plane), v.peek(own, here + 2 * own_plane)
            gradient = v.splat(v.peek(own, here + GRADIENT * own_plane))
            absent = v.splat(1 - v.peek(own, here + PRESENT * own_plane))
            for lane in range(0, lanes, LANES):
                there = start + lane
                bits = v.differing_bits(other, there, census[0])
                bits = bits + v.differing_bits(other, there + plane, census[1])
                bits = bits + v.differing_bits(other, there + 2 * plane, census[2])
                rise = v.absolute(v.load(other, there + GRADIENT * plane) - gradient)
                cost = v.minimum(
                    bits * census_weight + v.minimum(rise, gradient_cut) * gradient_weight, ceiling
                )
                both_present = v.load(other, there + PRESENT * plane) - absent
                v.prefetch(costs, here * lanes + lane + _PREFETCH_BYTES)
                v.store(costs, here * lanes + lane, v.where_positive(both_present, cost, unmatched))


@kernel("void(u2[:,::1], i8, u1[:,::1])")
def contrasts(soft: Array, behind: int, edges: Array) -> None:
    """The step in grey levels from each pixel to the one `behind` places before it in memory."""
    height, width = edges.shape
    for y in range(height):
        start = (y + CENSUS_REACH) * soft.shape[1] + CENSUS_REACH
        for x in range(width):
            step = abs(v.peek(soft, start + x) - v.peek(soft, start + x - behind))
            v.poke(edges, y * width + x, min((step + GREY_LEVEL // 2) // GREY_LEVEL, 255))
