"""What follows the solve: the check, speckles and the fill.

Disparities are int32 in SUBPIXEL steps. Each result depends only on pixels within a stated reach.
"""

import numpy as np

from tilestereo.stereo.flags import Flag
from tilestereo.stereo.kernels import vectors as v
from tilestereo.stereo.kernels.jit import inline, kernel
from tilestereo.stereo.reach import DRIFT, SLOPE_SKIP, SLOPE_STEP
from tilestereo.stereo.units import ABSENT, NO_DATA, SUBPIXEL, Array

_NO_DATA, _NO_COUNTERPART, _FILLED = Flag.NO_DATA.value, Flag.NO_COUNTERPART.value, Flag.FILLED.value
_OCCLUDED, _MISMATCH = Flag.OCCLUDED.value, Flag.MISMATCH.value
_STRAIGHT = 3 * SUBPIXEL // 2  # the most that three points of a slope may bend
_FRACTION = SUBPIXEL.bit_length() - 1
_UNSEEN, _LARGE, _SEEN = 0, 1, 2


@inline
def _whole(disparity: int) -> int:
    return (disparity + SUBPIXEL // 2) >> _FRACTION


@inline
def _at_most(column: int, last: int) -> int:
    """A negative column becomes `last` too."""
    return int(min(np.uint32(column), np.uint32(last)))


@kernel("void(i4[:,::1], i4[:,::1], i8, i8, u1[:,::1])")
def cross_check(left: Array, right: Array, offset: int, tolerance: int, flags: Array) -> None:
    """Fills `flags`. Column x of `left` is image column x + offset of `right`."""
    height, width = left.shape
    for y in range(height):
        left_row, right_row, row = left[y], right[y], flags[y]
        for x in range(width):
            v.poke(row, x, _OCCLUDED)
        for x in range(right_row.size):
            target = x - offset + _whole(v.peek(right_row, x))
            if 0 <= target < width:
                v.poke(row, target, _MISMATCH)
        for x in range(width):
            own = v.peek(left_row, x)
            target = x + offset - _whole(own)
            other = v.peek(right_row, target) if 0 <= target < right_row.size else ABSENT
            mark = v.peek(row, x) * (abs(own - other) > tolerance)
            v.poke(row, x, _NO_DATA if own == ABSENT else _NO_COUNTERPART if other == ABSENT else mark)


@kernel("void(i4[:,::1], u1[:,::1], u2[:,::1], i8, i8, i8[::1], i4[:,::1], u1[:,::1])")
def claim_check(
    left: Array,
    support: Array,
    right_grey: Array,
    offset: int,
    tolerance: int,
    claims: Array,
    rows: Array,
    flags: Array,
) -> None:
    """As `cross_check`, where a pixel of RIGHT has the disparity of its best supported claimant.

    A pixel claims both of those that it falls between. `claims` and the three `rows` are for work, and are
    two longer than a row of either view. The steps have loops of their own, so that most are vectorised.
    """
    (height, width), columns = left.shape, right_grey.shape[1]
    targets, right, met = rows[0], rows[1], rows[2]
    v.poke(right, columns, ABSENT)
    for y in range(height):
        own, weights, grey, marks = left[y], support[y], right_grey[y], flags[y]
        for x in range(columns + 1):
            v.poke(claims, x, 0)
        for x in range(width):
            v.poke(targets, x, _at_most(x + offset - (v.peek(own, x) >> _FRACTION), columns + 1))
        for x in range(width):
            target, claim = v.peek(targets, x), v.peek(weights, x) << 32 | v.peek(own, x) - ABSENT
            v.poke(claims, target, max(v.peek(claims, target), claim))
        for x in range(columns):
            best = np.int32(max(v.peek(claims, x), v.peek(claims, x + 1)) + ABSENT)
            v.poke(right, x, ABSENT if v.peek(grey, x) == NO_DATA else best)
        for x in range(width):
            v.poke(targets, x, _at_most(x + offset - _whole(v.peek(own, x)), columns))
        for x in range(width):
            v.poke(met, x, v.peek(right, v.peek(targets, x)))
        for x in range(width):
            mark = (
                _OCCLUDED
                if np.int32(abs(np.int32(v.peek(own, x) - v.peek(met, x)))) > np.int32(tolerance)
                else 0
            )
            mark = _NO_COUNTERPART if v.peek(met, x) == ABSENT else mark
            v.poke(marks, x, _NO_DATA if v.peek(own, x) == ABSENT else mark)


@kernel("void(i4[:,::1], i4[:,::1], i8, u1[:,::1])")
def average_views(left: Array, right: Array, offset: int, flags: Array) -> None:
    """Moves each unflagged pixel half way to its counterpart's disparity."""
    height, width = left.shape
    for y in range(height):
        for x in range(width):
            if not v.peek(flags, y * width + x):
                own = v.peek(left, y * width + x)
                other = v.peek(right, y * right.shape[1] + x + offset - _whole(own))
                v.poke(left, y * width + x, (own + other) >> 1)


@kernel("void(i4[:,::1], u1[:,::1], u1[:,::1], i8[::1])")
def flag_speckles(disparity: Array, flags: Array, state: Array, members: Array) -> None:
    """Flags unflagged regions of fewer than `members.size` pixels, joined by steps of at most one pixel.

    `state` starts at zero. A search ends as soon as its region is known to be large.
    """
    height, width = disparity.shape
    for y in range(height):
        for x in range(width):
            seed = y * width + x
            if v.peek(flags, seed) or v.peek(state, seed):
                continue
            value = v.peek(disparity, seed)
            if (
                x
                and v.peek(state, seed - 1) == _LARGE
                and abs(v.peek(disparity, seed - 1) - value) <= SUBPIXEL
            ):
                v.poke(state, seed, _LARGE)
                continue
            members[0], count, visited, large = seed, 1, 0, False
            v.poke(state, seed, _SEEN)
            while visited < count and not large:
                at = members[visited]
                visited += 1
                column = at % width
                for near in at - width, at - (column > 0), at + (column < width - 1), at + width:
                    if not 0 <= near < height * width or v.peek(flags, near) or v.peek(state, near) == _SEEN:
                        continue
                    if abs(v.peek(disparity, near) - v.peek(disparity, at)) <= SUBPIXEL:
                        large = v.peek(state, near) == _LARGE or count + 1 >= members.size
                        if large:
                            break
                        v.poke(state, near, _SEEN)
                        members[count] = near
                        count += 1
            for member in range(count):
                v.poke(state, members[member], _LARGE if large else _SEEN)
                v.poke(flags, members[member], 0 if large else _MISMATCH)


@inline
def _continued(values: Array, source: int, x: int) -> int:
    """The surface that ends at `source`, at column x: along its slope if that is straight, else level."""
    way, level = 1 if source > x else -1, v.peek(values, source)
    first, step = source + way * SLOPE_SKIP, way * SLOPE_STEP
    if not 0 <= first + 2 * step < values.size:
        return level
    near, middle, far = v.peek(values, first), v.peek(values, first + step), v.peek(values, first + 2 * step)
    bend = max(abs(near + far - 2 * middle), abs(near - level))
    if bend > _STRAIGHT or not SUBPIXEL // 2 < abs(far - near) <= SLOPE_STEP * SUBPIXEL // 2:
        return level
    drift = near - level + (near - far) * abs(x - first) // (2 * SLOPE_STEP)
    return level + max(-DRIFT * SUBPIXEL, min(drift, DRIFT * SUBPIXEL))


@kernel("void(i4[:,::1], u1[:,::1], u1[:,::1], UniTuple(i8, 3), UniTuple(i8, 2), i8, i4[:,::1])")
def fill_rows(
    disparity: Array,
    flags: Array,
    support: Array,
    rule: tuple[int, int, int],
    bounds: tuple[int, int],
    start: int,
    filled: Array,
) -> None:
    """Gives each hole the farther of the two trusted values beside it, or continues the only one in reach.

    `rule` is the least support that is trusted, the reach, and 1 if nearer things have larger disparities,
    else -1. `filled` begins as a copy of some columns from `start`, and stays within `bounds`.
    """
    (least, reach, nearer), (height, width) = rule, disparity.shape
    for y in range(height):
        values, row, margins, result = disparity[y], flags[y], support[y], filled[y]
        after = 0
        while after < width:
            while after < width and not v.peek(row, after) and v.peek(margins, after) >= least:
                after += 1
            before = after - 1
            while after < width and (v.peek(row, after) or v.peek(margins, after) < least):
                after += 1
            for x in range(max(before + 1, start), min(after, start + result.size)):
                has_before = before >= 0 and x - before <= reach
                has_after = after < width and after - x <= reach
                if v.peek(row, x) == _NO_DATA or not (has_before or has_after):
                    continue
                if has_before and has_after:
                    value = nearer * min(nearer * v.peek(values, before), nearer * v.peek(values, after))
                else:
                    value = _continued(values, before if has_before else after, x)
                v.poke(result, x - start, max(bounds[0], min(value, bounds[1])))
                v.poke(row, x, v.peek(row, x) | _FILLED)
