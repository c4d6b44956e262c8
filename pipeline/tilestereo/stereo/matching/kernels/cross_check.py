"""The left-right check, against the right view's disparities or against the left view's claims, and speckles.

Disparities are int32 in SUBPIXEL steps a pixel, and ABSENT where there is no data. The windows of both views
hold the same rows, and column x of the left one is column x + offset of the right one. So a left pixel with
disparity d has its counterpart at x + offset - d.

Look-ups have loops of their own, so that the other loops are vectorised.
"""

import numpy as np

from tilestereo.arrays import Array
from tilestereo.mrf.units import SUBPIXEL
from tilestereo.simd import int16 as v
from tilestereo.simd.jit import inline, kernel
from tilestereo.stereo.flags import Flag
from tilestereo.stereo.units import ABSENT, NO_DATA

_NO_DATA = Flag.NO_DATA.value
_NO_COUNTERPART = Flag.NO_COUNTERPART.value
_OCCLUDED = Flag.OCCLUDED.value
_MISMATCH = Flag.MISMATCH.value
_FRACTION_BITS = SUBPIXEL.bit_length() - 1

# The rows of the work array, which serves one row of the images at a time.
_RIGHT_DISPARITIES = 0
_REASONS = 1  # for each left pixel, the flag that it gets if the views disagree
_TARGETS = 2  # the columns that pixels point to in the other view
_WORK_ROWS = 3

# The states of a pixel in the search for speckles. Zero is for one that no search has reached.
_IN_LARGE_REGION = 1
_VISITED = 2  # by the search under way, or in a speckle


@inline
def _whole(disparity: int) -> int:
    """Returns a disparity rounded to whole pixels."""
    return (disparity + SUBPIXEL // 2) >> _FRACTION_BITS


@inline
def _inside_or(column: int, spare: int) -> int:
    """Returns `column` if it lies between 0 and `spare`, and otherwise the column `spare`."""
    return int(min(np.uint32(column), np.uint32(spare)))


@inline
def _flag_row(left: Array, columns: int, offset: int, tolerance: int, work: Array, flags: Array) -> None:
    """Fills one row's `flags`, given the `columns` right disparities and the reasons in `work`."""
    right = work[_RIGHT_DISPARITIES]
    reasons = work[_REASONS]
    counterparts = work[_TARGETS]  # first their columns, and then their disparities
    v.poke(right, columns, ABSENT)  # for pixels that point outside the window
    for x in range(left.size):
        v.poke(counterparts, x, _inside_or(x + offset - _whole(v.peek(left, x)), columns))
    for x in range(left.size):
        v.poke(counterparts, x, v.peek(right, v.peek(counterparts, x)))
    for x in range(left.size):
        own = v.peek(left, x)
        counterpart = v.peek(counterparts, x)
        reason = v.peek(reasons, x)
        apart = np.int32(abs(np.int32(own - counterpart)))
        flag = reason if apart > np.int32(tolerance) else 0
        flag = _NO_COUNTERPART if counterpart == ABSENT else flag
        v.poke(flags, x, _NO_DATA if own == ABSENT else flag)


@kernel("void(i4[:,::1], i4[:,::1], i8, i8, i4[:,::1], u1[:,::1])")
def _cross_check(left: Array, right: Array, offset: int, tolerance: int, work: Array, flags: Array) -> None:
    """Runs `cross_check`, with `work` from `_work_array`."""
    height, width = left.shape
    columns = right.shape[1]
    right_row = work[_RIGHT_DISPARITIES]
    reasons = work[_REASONS]
    targets = work[_TARGETS]
    for y in range(height):
        for x in range(width):
            v.poke(reasons, x, _OCCLUDED)
        for x in range(columns):
            disparity = v.peek(right, y * columns + x)
            v.poke(right_row, x, disparity)
            v.poke(targets, x, _inside_or(x - offset + _whole(disparity), width))
        for x in range(columns):
            v.poke(reasons, v.peek(targets, x), _MISMATCH)
        _flag_row(left[y], columns, offset, tolerance, work, flags[y])


@kernel("void(i4[:,::1], u1[:,::1], u2[:,::1], i8, i8, i8[::1], i4[:,::1], u1[:,::1])", optional=True)
def _claim_check(
    left: Array,
    support: Array,
    right_grey: Array,
    offset: int,
    tolerance: int,
    claims: Array,
    work: Array,
    flags: Array,
) -> None:
    """Runs `claim_check`, with `work` from `_work_array`, and `claims` as long as its rows.

    A claim has the support in its high half and the disparity, less ABSENT, in its low half. So the highest
    claim has the best support, and of equals the larger disparity. No claim at all reads as ABSENT.
    `claims[x]` is the highest of the pixels whose counterpart lies after column x - 1, up to column x.
    """
    height, width = left.shape
    columns = right_grey.shape[1]
    right_row = work[_RIGHT_DISPARITIES]
    targets = work[_TARGETS]
    for y in range(height):
        left_row = left[y]
        support_row = support[y]
        grey_row = right_grey[y]
        for x in range(columns + 1):
            v.poke(claims, x, 0)
        for x in range(width):
            v.poke(targets, x, _inside_or(x + offset - (v.peek(left_row, x) >> _FRACTION_BITS), columns + 1))
        for x in range(width):
            target = v.peek(targets, x)
            claim = (v.peek(support_row, x) << 32) | (v.peek(left_row, x) - ABSENT)
            v.poke(claims, target, max(v.peek(claims, target), claim))
        for x in range(columns):
            best = np.int32(max(v.peek(claims, x), v.peek(claims, x + 1)) + ABSENT)  # drops the support
            v.poke(right_row, x, ABSENT if v.peek(grey_row, x) == NO_DATA else best)
        _flag_row(left_row, columns, offset, tolerance, work, flags[y])


def _work_array(left: Array, right: Array) -> Array:
    """Returns a work array with two spare columns, in which every reason is OCCLUDED."""
    return np.full((_WORK_ROWS, max(left.shape[1], right.shape[1]) + 2), _OCCLUDED, np.int32)


def cross_check(left: Array, right: Array, offset: int, tolerance: int, flags: Array) -> None:
    """Fills `flags` by comparing each left disparity with that of its counterpart in the right view.

    A pixel gets the first of these that applies, or else zero: NO_DATA; NO_COUNTERPART; and if the two
    disagree, MISMATCH where some right pixel points to it and OCCLUDED where none does.

    Args:
        left: (height, width). The left view's disparities.
        right: (height, columns). The right view's disparities.
        offset: The column of `right` that lies at column 0 of `left`.
        tolerance: The largest difference at which two disparities agree, in SUBPIXEL steps.
        flags: uint8 (height, width).
    """
    _cross_check(left, right, offset, tolerance, _work_array(left, right), flags)


def claim_check(left: Array, support: Array, grey: Array, offset: int, tolerance: int, flags: Array) -> None:
    """Fills `flags` as `cross_check` does, when the right view was not solved.

    Each left pixel claims both right pixels that its counterpart falls between, and a right pixel takes the
    disparity of its best supported claimant. No right pixel then points to a loser, so a loser is OCCLUDED.

    Args:
        left: (height, width). The left view's disparities.
        support: uint8 (height, width). The strength of each pixel's claim.
        grey: uint16 (height, columns). The right view, which shows where it has data.
        offset: The column of `grey` that lies at column 0 of `left`.
        tolerance: The largest difference at which two disparities agree, in SUBPIXEL steps.
        flags: uint8 (height, width).
    """
    work = _work_array(left, grey)
    claims = np.empty(work.shape[1], np.int64)
    _claim_check(left, support, grey, offset, tolerance, claims, work, flags)


@kernel("void(i4[:,::1], i4[:,::1], i8, u1[:,::1])")
def average_views(left: Array, right: Array, offset: int, flags: Array) -> None:
    """Moves each unflagged disparity of `left` half way to its counterpart's, in place.

    The arguments are as for `cross_check`, whose `flags` ensure that each such counterpart lies in `right`.
    """
    height, width = left.shape
    for y in range(height):
        for x in range(width):
            if not v.peek(flags, y * width + x):
                own = v.peek(left, y * width + x)
                counterpart = v.peek(right, y * right.shape[1] + x + offset - _whole(own))
                v.poke(left, y * width + x, (own + counterpart) >> 1)


@kernel("void(i4[:,::1], u1[:,::1], u1[:,::1], i8[::1])")
def flag_speckles(disparity: Array, flags: Array, state: Array, members: Array) -> None:
    """Flags small regions as MISMATCH, in place.

    A region is a 4-connected set of unflagged pixels, joined by steps of at most one pixel of disparity.
    Each is found by a breadth-first search, which ends as soon as the region is known to be large.

    Args:
        disparity: (height, width).
        flags: uint8 (height, width).
        state: uint8 (height, width), all zeros. Work space.
        members: int64, work space. A region is small if it has fewer pixels than this array has entries.
    """
    height, width = disparity.shape
    for y in range(height):
        for x in range(width):
            seed = y * width + x
            if v.peek(flags, seed) or v.peek(state, seed):
                continue
            # Most pixels need no search, since they join a large region on their left.
            value = v.peek(disparity, seed)
            beside_large = x > 0 and v.peek(state, seed - 1) == _IN_LARGE_REGION
            if beside_large and abs(v.peek(disparity, seed - 1) - value) <= SUBPIXEL:
                v.poke(state, seed, _IN_LARGE_REGION)
                continue

            members[0] = seed
            count = 1
            expanded = 0
            large = False
            v.poke(state, seed, _VISITED)
            while expanded < count and not large:
                at = members[expanded]
                expanded += 1
                # At either end of a row, the pixel stands in for its neighbour, and is skipped as visited.
                column = at % width
                before = at - 1 if column > 0 else at
                after = at + 1 if column < width - 1 else at
                for near in at - width, before, after, at + width:
                    inside = 0 <= near < height * width
                    if not inside or v.peek(flags, near) or v.peek(state, near) == _VISITED:
                        continue
                    if abs(v.peek(disparity, near) - v.peek(disparity, at)) <= SUBPIXEL:
                        large = v.peek(state, near) == _IN_LARGE_REGION or count + 1 >= members.size
                        if large:
                            break
                        v.poke(state, near, _VISITED)
                        members[count] = near
                        count += 1
            for member in range(count):
                v.poke(state, members[member], _IN_LARGE_REGION if large else _VISITED)
                v.poke(flags, members[member], 0 if large else _MISMATCH)
