"""The image operations behind the features of confidence, LANES pixels at a time.

The arrays of a call have one shape (height, width) unless they are described otherwise. Within a kernel's
radius of their edges, its result is undefined. `taps` are the int64 flat offsets of a pixel's neighbours, of
which the last must be the furthest.

A loop's last vector is moved back to end with the data, so it may repeat some pixels.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tilestereo.arrays import Array
from tilestereo.mrf.units import SUBPIXEL
from tilestereo.simd import int16 as v
from tilestereo.simd import widening
from tilestereo.simd.jit import inline, kernel
from tilestereo.simd.lanes import LANES
from tilestereo.stereo.refine.confidence import tuning
from tilestereo.stereo.units import ABSENT, NO_DATA

Offset = tuple[int, int]  # rows and columns
COMPASS = [(-1, -1), (-1, 0), (-1, 1), (0, -1), (0, 1), (1, -1), (1, 0), (1, 1)]

_SUBPIXEL_BITS = SUBPIXEL.bit_length() - 1
_RING_WEIGHT_BITS = 4  # a neighbour's weight in a ring is under 2 ** this
_CENSUS_GAIN = 8  # what one differing comparison counts, so that a mean of bytes keeps some fraction


class RingFeatures(NamedTuple):
    """Maps of uint8 that compare each pixel with a ring of neighbours.

    A step is a neighbour's disparity less the pixel's. Weights favour the neighbours of like grey. The
    fields' names are parts of the keys of `weights.json`.
    """

    margin: Array  # the neighbours' weighted mean margin
    backing: Array  # the mean of weight * margin / 16, counting 0 for a neighbour 1 px or more away
    sag: Array  # 1/128 px: the weighted mean size of the steps down
    drop: Array  # 1/16 px: the largest step down
    peak: Array  # 1/16 px: the largest step up
    bend: Array  # 1/128 px: the size of the mean step
    glow: Array  # 128, plus how much brighter the neighbours are on average, in quarters of a grey level


def flat_offsets(offsets: Sequence[Offset], array: Array) -> Array:
    """Returns the offsets as steps of the flat index of the C-contiguous `array`."""
    return np.array([y * array.shape[1] + x for y, x in offsets])


@inline
def _clip(value: v.Vector, limit: int) -> v.Vector:
    """Returns `value`, clipped to the range from -limit to limit."""
    return v.maximum(v.minimum(value, v.splat(limit)), v.splat(-limit))


@kernel("void(i2[:,::1], i2[:,::1], u2[:,::1], u1[:,::1], i8[::1], UniTuple(u1[:,::1], 7))", optional=True)
def _ring(
    own: Array, others: Array, grey: Array, margin: Array, taps: Array, maps: tuple[Array, ...]
) -> None:
    """Fills `maps`, which are in the order of `RingFeatures`. `ring` describes the other arguments."""
    margin_map, backing_map, sag_map, drop_map, peak_map, bend_map, glow_map = maps
    radius = taps[taps.size - 1]
    log_count = 4 if taps.size == 16 else 3  # a shift by this divides by the number of neighbours
    zero = v.splat(0)
    for start in range(radius, grey.size - radius, LANES):
        at = min(start, grey.size - radius - LANES)
        own_grey = v.load(grey, at)
        own_disparity = v.load(own, at)
        total_weight = zero
        total_margin = zero
        backing = zero
        sag = zero
        lowest_step = zero
        highest_step = zero
        total_step = zero
        total_brighter = zero
        for tap in range(taps.size):
            near = at + v.peek(taps, tap)
            near_grey = v.load(grey, near)
            brighter = _clip(near_grey - own_grey, tuning.RING_MAX_GLOW)
            # The weight falls as a parabola with the contrast. The shifts keep it within _RING_WEIGHT_BITS.
            closeness = v.excess(v.splat(tuning.RING_MAX_CONTRAST), v.absolute(brighter)) >> v.splat(1)
            weight = (closeness * closeness) >> v.splat(15 - _RING_WEIGHT_BITS)
            weighted_margin = weight * v.load(margin, near)

            step = v.load(others, near) - own_disparity
            step = v.where_below(zero, near_grey, step, zero)  # 0 for a neighbour without data
            highest_step = v.maximum(highest_step, step)
            lowest_step = v.minimum(lowest_step, step)
            step = _clip(step, tuning.RING_MAX_STEP)

            backing = backing + v.where_positive(v.splat(SUBPIXEL) - v.absolute(step), weighted_margin, zero)
            total_weight = total_weight + weight
            total_margin = total_margin + weighted_margin
            sag = sag - weight * v.minimum(step, zero)
            total_step = total_step + step
            total_brighter = total_brighter + brighter

        # A high product with this divides by the total weight. The shifts give the units of `RingFeatures`.
        reciprocal = widening.fraction(v.splat(2), total_weight + v.splat(tuning.RING_PRIOR_WEIGHT))
        v.store(margin_map, at, v.high_product(total_margin, reciprocal))
        v.store(backing_map, at, backing >> v.splat(log_count + _RING_WEIGHT_BITS))
        v.store(sag_map, at, v.high_product(sag + sag, reciprocal))
        v.store(drop_map, at, v.minimum((zero - lowest_step) >> v.splat(2), v.splat(255)))
        v.store(peak_map, at, v.minimum(highest_step >> v.splat(2), v.splat(255)))
        v.store(bend_map, at, v.absolute(total_step) >> v.splat(log_count - 1))
        glow_shift = log_count + 2
        v.store(glow_map, at, (total_brighter + v.splat(128 << glow_shift)) >> v.splat(glow_shift))


def ring(own: Array, others: Array, grey: Array, margin: Array, taps: Array) -> RingFeatures:
    """Compares each pixel with a ring of neighbours.

    Args:
        own: int16: the pixels' disparities in SUBPIXEL steps, which may have wrapped around.
        others: int16: the disparities that are read for the neighbours, in the same form.
        grey: uint16.
        margin: uint8.
        taps: The offsets of either 8 or 16 neighbours.
    """
    maps = tuple(np.empty_like(margin) for _ in RingFeatures._fields)
    _ring(own, others, grey, margin, taps, maps)
    return RingFeatures(*maps)


@kernel("void(u2[:,::1], i4[:,::1], i8, u2[:,::1])", optional=True)
def warp(right: Array, disparity: Array, offset: int, result: Array) -> None:
    """Fills `result` with RIGHT's grey at each pixel's counterpart, interpolated linearly.

    Args:
        right: uint16 (height, any width).
        disparity: int32, in SUBPIXEL steps. ABSENT gives NO_DATA.
        offset: Column x of `disparity` is column x + offset of `right`.
        result: uint16.
    """
    height, width = disparity.shape
    right_width = right.shape[1]
    for y in range(height):
        for x in range(width):
            value = v.peek(disparity, y * width + x)
            position = (x + offset) * SUBPIXEL - value
            # A negative column is huge as an unsigned number, so one comparison keeps every read in the row.
            column = int(min(np.uint64(position >> _SUBPIXEL_BITS), np.uint64(right_width - 2)))
            fraction = position & (SUBPIXEL - 1)
            before = v.peek(right, y * right_width + column)
            after = v.peek(right, y * right_width + column + 1)
            interpolated = before + (((after - before) * fraction) >> _SUBPIXEL_BITS)
            v.poke(result, y * width + x, NO_DATA if value == ABSENT else interpolated)


@kernel("void(u2[:,::1], u2[:,::1], i8[::1], u1[:,::1])", optional=True)
def census_distance(left: Array, warped: Array, taps: Array, result: Array) -> None:
    """Fills the uint8 `result` with the Hamming distance between two uint16 images' census transforms.

    Each neighbour that is brighter than the pixel in only one of the images counts _CENSUS_GAIN. See Zabih
    and Woodfill, "Non-parametric local transforms for computing visual correspondence", ECCV 1994.
    """
    radius = taps[taps.size - 1]
    zero = v.splat(0)
    gain = v.splat(_CENSUS_GAIN)
    for start in range(radius, left.size - radius, LANES):
        at = min(start, left.size - radius - LANES)
        left_centre = v.load(left, at)
        warped_centre = v.load(warped, at)
        total = zero
        for tap in range(taps.size):
            near = at + v.peek(taps, tap)
            in_left = v.where_positive(v.load(left, near) - left_centre, gain, zero)
            in_warped = v.where_positive(v.load(warped, near) - warped_centre, gain, zero)
            total = total + v.absolute(in_left - in_warped)
        v.store(result, at, total)


@kernel("void(u2[:,::1], i8[::1], i2[:,::1])", optional=True)
def gradient(grey: Array, taps: Array, result: Array) -> None:
    """Fills the int16 `result` with the sum of `grey` at `taps`, less that at -taps. It may wrap around."""
    radius = taps[taps.size - 1]
    for start in range(radius, grey.size - radius, LANES):
        at = min(start, grey.size - radius - LANES)
        total = v.splat(0)
        for tap in range(taps.size):
            offset = v.peek(taps, tap)
            total = total + v.load(grey, at + offset) - v.load(grey, at - offset)
        v.store(result, at, total)


@kernel("void(i2[:,::1], i2[:,::1], i8, i8, u1[:,::1])", optional=True)
def absolute_difference(one: Array, other: Array, shift: int, cut: int, result: Array) -> None:
    """Fills `result` with the truncated absolute difference of two arrays, in 256ths of `cut`.

    Args:
        one: int16.
        other: int16.
        shift: The flat offset at which `other` is read.
        cut: A power of two. Differences are truncated just below it.
        result: uint8.
    """
    radius = abs(shift)
    gain = v.splat(2**16 // cut)
    for start in range(radius, one.size - radius, LANES):
        at = min(start, one.size - radius - LANES)
        difference = v.absolute(_clip(v.load(one, at) - v.load(other, at + shift), cut - 1))
        v.store(result, at, (difference * gain) >> v.splat(8))


@kernel("void(u1[:,::1], u1[:,::1], u1[:,::1], u1[:,::1])", optional=True)
def lead(own: Array, before: Array, after: Array, result: Array) -> None:
    """Fills `result` with min(before, after) - own + LEAD_OFFSET, clipped to a byte. All are uint8."""
    for start in range(0, own.size, LANES):
        at = min(start, own.size - LANES)
        rival = v.minimum(v.load(before, at), v.load(after, at)) + v.splat(tuning.LEAD_OFFSET)
        v.store(result, at, v.minimum(v.excess(rival, v.load(own, at)), v.splat(255)))


@kernel("void(u1[:,::1], i8, i8, u1[:,::1])", optional=True)
def _mean_along_axis(values: Array, radius: int, stride: int, result: Array) -> None:
    """Fills `result` with the mean of 2 * radius + 1 values that lie `stride` flat indices apart."""
    count = 2 * radius + 1
    flat_radius = radius * stride
    reciprocal = v.splat(256 // count)
    for start in range(flat_radius, values.size - flat_radius, LANES):
        at = min(start, values.size - flat_radius - LANES)
        total = v.splat(0)
        for tap in range(count):
            total = total + v.load(values, at - flat_radius + tap * stride)
        v.store(result, at, (total * reciprocal + v.splat(128)) >> v.splat(8))


def box_mean(values: Array, radius: int) -> Array:
    """Returns the mean of a uint8 array over the square within `radius`.

    The reciprocal of the side is rounded down to 256ths, so the mean falls short by up to 8 %.
    """
    down_columns = np.empty_like(values)
    _mean_along_axis(values, radius, values.shape[1], down_columns)
    result = np.empty_like(values)
    _mean_along_axis(down_columns, radius, 1, result)
    return result
