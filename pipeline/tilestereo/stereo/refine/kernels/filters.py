"""Filters over small neighbourhoods, LANES pixels at a time.

The arrays of a call have one shape (height, width) unless they are described otherwise. Within a filter's
radius of their edges, its result is undefined, but a pixel without data stays ABSENT. Disparities are int32
in SUBPIXEL steps. `taps` are the flat offsets of a pixel's neighbours, in rising order and symmetric about
the pixel.

A loop's last vector is moved back to end with the data, so it may repeat some pixels.
"""

import numpy as np

from tilestereo.arrays import Array
from tilestereo.mrf.units import SUBPIXEL
from tilestereo.simd import int16 as v
from tilestereo.simd import widening
from tilestereo.simd.jit import inline, kernel
from tilestereo.simd.lanes import LANES
from tilestereo.stereo.flags import Flag
from tilestereo.stereo.refine import tuning
from tilestereo.stereo.refine.halo import MEDIAN_TAPS, SUPPORT, WIDE_TAPS
from tilestereo.stereo.units import ABSENT

_NO_DATA = Flag.NO_DATA.value

_MEDIAN_SIZE = len(MEDIAN_TAPS)
_FAR = 2**14 - 1  # a neighbour this many steps away, as any without data is, has no weight in the median
_STEEP = _FAR // 2  # the largest step on a slope of the wide mean: no step opposite it can make up for _FAR
# These gains use the range of int16, and keep twice the sum of the median's weights within it.
_CLOSENESS_GAIN = (2**15 - 1) // tuning.MEDIAN_MAX_CONTRAST
_SUPPORT_GAIN = 2**12 // (2 * tuning.MEDIAN_FULL_SUPPORT)


@inline
def _counted_margin(margin: Array, flags: Array, neutral: int, at: int) -> v.Vector:
    """Returns the margins from flat index `at`, with `neutral` for no data and 0 for any other flag."""
    own_flags = v.load(flags, at)
    if_flagged = v.where_positive(own_flags - v.splat(_NO_DATA), v.splat(0), v.splat(neutral))
    return v.where_positive(own_flags, if_flagged, v.load(margin, at))


@kernel("void(u1[:,::1], u1[:,::1], i8, i2[:,::1], u1[:,::1])")
def mean_margin(margin: Array, flags: Array, neutral: int, work: Array, support: Array) -> None:
    """Fills `support` with the mean margin within SUPPORT px. A flagged pixel counts as 0.

    Args:
        margin: uint8.
        flags: uint8.
        neutral: What a pixel without data counts as.
        work: int16 (2, width), all zero. The rows take turns to hold the running sums down the columns.
        support: uint8: the result.
    """
    height, width = margin.shape
    side = 2 * SUPPORT + 1
    reciprocal = v.splat(2**16 // side**2 + 1)
    for bottom in range(height):
        column_sums = work[bottom % 2]
        earlier_sums = work[1 - bottom % 2]
        for start in range(0, width, LANES):
            x = min(start, width - LANES)
            total = v.load(earlier_sums, x) + _counted_margin(margin, flags, neutral, bottom * width + x)
            if bottom >= side:
                total = total - _counted_margin(margin, flags, neutral, (bottom - side) * width + x)
            v.store(column_sums, x, total)
        y = bottom - SUPPORT
        if y < SUPPORT:
            continue
        for start in range(SUPPORT, width - SUPPORT, LANES):
            x = min(start, width - SUPPORT - LANES)
            total = v.splat(0)
            for column in range(-SUPPORT, SUPPORT + 1):
                total = total + v.load(column_sums, x + column)
            v.store(support, y * width + x, v.high_product(total, reciprocal))


@inline
def _copy_ends(disparity: Array, count: int, result: Array) -> None:
    """Copies the first and the last `count` pixels, which a filter cannot reach."""
    for at in range(count):
        v.poke(result, at, v.peek(disparity, at))
        v.poke(result, result.size - 1 - at, v.peek(disparity, result.size - 1 - at))


@inline
def _step(disparity: Array, near: int, at: int) -> v.Vector:
    """Returns the disparities from flat index `near` less those from `at`, clipped to _FAR either way."""
    step = widening.difference(disparity, near, disparity, at)
    return v.maximum(v.minimum(step, v.splat(_FAR)), v.splat(-_FAR))


@inline
def _contrast(grey: Array, near: int, own_grey: v.Vector) -> v.Vector:
    """Returns the unsigned difference between the grey from flat index `near` and `own_grey`."""
    near_grey = v.load(grey, near)
    return v.excess(near_grey, own_grey) + v.excess(own_grey, near_grey)


@inline
def _median_weight(grey: Array, support: Array, near: int, own_grey: v.Vector, step: v.Vector) -> v.Vector:
    """Returns the weights of the neighbours from flat index `near`, whose disparities are `step` away.

    A weight falls as a parabola with the contrast, and rises with the neighbour's support.
    """
    contrast = _contrast(grey, near, own_grey)
    closeness = v.excess(v.splat(tuning.MEDIAN_MAX_CONTRAST), contrast) * v.splat(_CLOSENESS_GAIN)
    of_grey = v.high_product(closeness, closeness)  # under 2 ** 14
    of_grey = v.where_positive(v.splat(_FAR) - v.absolute(step), of_grey, v.splat(0))
    full = v.splat(tuning.MEDIAN_FULL_SUPPORT)
    of_support = (v.minimum(v.load(support, near), full) + full) * v.splat(_SUPPORT_GAIN)
    return v.high_product(of_grey, of_support)


@kernel("void(i4[:,::1], u2[:,::1], u1[:,::1], u1[:,::1], i8[::1], i2[::1], i4[:,::1])")
def weighted_median(
    disparity: Array, grey: Array, support: Array, sure: Array, taps: Array, work: Array, result: Array
) -> None:
    """Fills `result` with the median of each pixel's neighbours, weighted by like grey and by support.

    Args:
        disparity: int32.
        grey: uint16.
        support: uint8.
        sure: uint8. Where it is not 0, a pixel stays on its own surface, however thin that is.
        taps: int64: as many offsets as MEDIAN_TAPS has.
        work: int16 (2 * len(taps) * LANES,): for a vector of steps and one of weights for each neighbour.
        result: int32.
    """
    radius = taps[_MEDIAN_SIZE - 1]
    _copy_ends(disparity, radius, result)
    for start in range(radius, disparity.size - radius, LANES):
        at = min(start, disparity.size - radius - LANES)
        own_grey = v.load(grey, at)
        total_weight = v.splat(0)
        # The median is of the steps from the pixel's own disparity, since those fit int16.
        for tap in range(_MEDIAN_SIZE):
            near = at + v.peek(taps, tap)
            step = _step(disparity, near, at)
            weight = _median_weight(grey, support, near, own_grey, step)
            v.store(work, tap * LANES, step)
            v.store(work, (_MEDIAN_SIZE + tap) * LANES, weight)
            total_weight = total_weight + weight

        # It is the lowest step that has less than half of the weight above it.
        median = v.splat(_FAR)
        for tap in range(_MEDIAN_SIZE):
            step = v.load(work, tap * LANES)
            above = v.splat(0)
            for other in range(_MEDIAN_SIZE):
                weight = v.load(work, (_MEDIAN_SIZE + other) * LANES)
                above = above + widening.where_above(v.load(work, other * LANES), step, weight)
            median = v.where_positive(total_weight - above - above, v.minimum(median, step), median)

        too_far = v.absolute(median) - v.splat(tuning.MEDIAN_MAX_SURE_MOVE)
        stays = v.minimum(v.load(sure, at), too_far)  # positive where both are
        widening.store_moved(result, disparity, at, v.where_positive(stays, v.splat(0), median))


@inline
def _step_if_alike(disparity: Array, grey: Array, near: int, at: int) -> v.Vector:
    """Returns what `_step` does for the neighbours of like grey, and _FAR for the others."""
    contrast = _contrast(grey, near, v.load(grey, at))
    return v.where_below(
        contrast, v.splat(tuning.WIDE_MAX_CONTRAST), _step(disparity, near, at), v.splat(_FAR)
    )


@kernel("void(i4[:,::1], u2[:,::1], u1[:,::1], i8, i8, i4[:,::1])")
def wide_mean(
    disparity: Array, grey: Array, support: Array, stride: int, looseness: int, result: Array
) -> None:
    """Fills `result` with the mean of each pixel's far neighbours along one axis, if they are on its surface.

    Such a neighbour has a like grey, and a disparity within a tolerance that falls with the pixel's support.
    Two opposite neighbours also count if their mean is close, so that a slope is smoothed and not flattened.

    Args:
        disparity: int32.
        grey: uint16.
        support: uint8.
        stride: The flat offset of the next pixel along the axis.
        looseness: The tolerance times the support, in SUBPIXEL steps.
        result: int32.
    """
    radius = WIDE_TAPS[-1] * stride
    _copy_ends(disparity, radius, result)
    zero = v.splat(0)
    one = v.splat(1)
    for start in range(radius, disparity.size - radius, LANES):
        at = min(start, disparity.size - radius - LANES)
        tolerance = widening.quotient(
            v.splat(looseness), v.load(support, at) + v.splat(tuning.WIDE_LEAST_SUPPORT)
        )
        pair_tolerance = tolerance + v.halve(tolerance)
        total = zero
        count = one
        for distance in WIDE_TAPS:
            before = _step_if_alike(disparity, grey, at - distance * stride, at)
            after = _step_if_alike(disparity, grey, at + distance * stride, at)
            limit = v.where_below(v.absolute(before + after), pair_tolerance, v.splat(_STEEP), tolerance)
            total = v.where_below(v.absolute(before), limit, total + before, total)
            total = v.where_below(v.absolute(after), limit, total + after, total)
            count = v.where_below(v.absolute(before), limit, count + one, count)
            count = v.where_below(v.absolute(after), limit, count + one, count)
        widening.store_moved(result, disparity, at, widening.quotient(total, count))


@kernel("void(i4[:,::1], i8[::1], i8, i4[:,::1])")
def close_mean(disparity: Array, taps: Array, tolerance: int, result: Array) -> None:
    """Fills `result` with the mean of those neighbours whose disparity is close to the pixel's.

    This is the sigma filter of Lee, "Digital image smoothing and the sigma filter", CVGIP 1983.

    Args:
        disparity: int32.
        taps: int64.
        tolerance: The largest close difference, in SUBPIXEL steps. Times len(taps), it must fit int16.
        result: int32.
    """
    radius = taps[taps.size - 1]
    _copy_ends(disparity, radius, result)
    limit = v.splat(tolerance)
    floor = v.splat(-tolerance - 1)  # keeps a step from -2 ** 15, which has no absolute value in int16
    for start in range(radius, disparity.size - radius, LANES):
        at = min(start, disparity.size - radius - LANES)
        total = v.splat(0)
        count = v.splat(0)
        for tap in range(taps.size):
            near = at + v.peek(taps, tap)
            step = v.maximum(widening.difference(disparity, near, disparity, at), floor)
            too_far = v.absolute(step) - limit
            total = v.where_positive(too_far, total, total + step)
            count = v.where_positive(too_far, count, count + v.splat(1))
        widening.store_moved(result, disparity, at, widening.quotient(total, count))


@kernel("void(i4[:,::1], i8, i8, f4[:,::1])")
def in_pixels(disparity: Array, top: int, left: int, result: Array) -> None:
    """Fills the float32 `result` with the part of `disparity` from (top, left), in px. ABSENT becomes NaN."""
    for y in range(len(result)):
        first = (top + y) * disparity.shape[1] + left
        row = result[y]
        for x in range(row.size):
            steps = np.int32(v.peek(disparity, first + x))
            row[x] = np.float32(np.nan) if steps == ABSENT else np.float32(steps) * np.float32(1 / SUBPIXEL)
