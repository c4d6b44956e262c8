"""What follows the solve: the left-right check, speckles, the fill and the smoothing.

Disparities are int32 in SUBPIXEL steps. Each result depends only on pixels within a stated reach.
"""

import numpy as np

from tilestereo.stereo.flags import Flag
from tilestereo.stereo.kernels import vectors as v
from tilestereo.stereo.kernels.jit import inline, kernel
from tilestereo.stereo.units import ABSENT, SUBPIXEL, Array

_NO_DATA, _NO_COUNTERPART, _FILLED = Flag.NO_DATA.value, Flag.NO_COUNTERPART.value, Flag.FILLED.value
_OCCLUDED, _MISMATCH = Flag.OCCLUDED.value, Flag.MISMATCH.value
_HOLE = _NO_COUNTERPART | _OCCLUDED | _MISMATCH
_UNSEEN, _LARGE, _SEEN = 0, 1, 2


@inline
def _whole(disparity: int) -> int:
    return (disparity + SUBPIXEL // 2) // SUBPIXEL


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
            if own == ABSENT:
                v.poke(row, x, _NO_DATA)
            elif other == ABSENT:
                v.poke(row, x, _NO_COUNTERPART)
            elif abs(own - other) <= tolerance:
                v.poke(row, x, 0)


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


@kernel("void(i4[:,::1], u1[:,::1], i8, i8)")
def fill_rows(disparity: Array, flags: Array, reach: int, nearer: int) -> None:
    """Gives each hole the farther of the two measured values beside it, of those within `reach`.

    `nearer` is 1 if nearer things have larger disparities, else -1.
    """
    height, width = disparity.shape
    for y in range(height):
        values, row = disparity[y], flags[y]
        before = -1
        for after in range(width + 1):
            if after < width and v.peek(row, after):
                continue
            for x in range(before + 1, after):
                has_before = before >= 0 and x - before <= reach
                has_after = after < width and after - x <= reach
                if row[x] & _HOLE and (has_before or has_after):
                    take_before = has_before and (
                        not has_after or nearer * (values[after] - values[before]) > 0
                    )
                    values[x] = values[before if take_before else after]
                    row[x] |= _FILLED
            before = after


@kernel("void(i4[:,::1], i8, i8, i4[::1], i4[::1], f4[:,::1])")
def smooth(padded: Array, radius: int, tolerance: int, total: Array, count: Array, result: Array) -> None:
    """The mean, in pixels, of the neighbours within `tolerance`. `padded` is `radius` larger on each side."""
    height, width = result.shape
    stride = padded.shape[1]
    for y in range(height):
        middle = (y + radius) * stride + radius
        for x in range(width):
            total[x] = count[x] = 0
        for dy in range(-radius, radius + 1):
            for dx in range(-radius, radius + 1):
                near = middle + dy * stride + dx
                for x in range(width):
                    step = np.int32(v.peek(padded, near + x) - v.peek(padded, middle + x))
                    close = np.int32(abs(step)) <= np.int32(tolerance)
                    total[x] += step if close else np.int32(0)
                    count[x] += close
        for x in range(width):
            centre = v.peek(padded, middle + x)
            mean = (centre + np.rint(total[x] / count[x])) / SUBPIXEL
            result[y, x] = np.nan if centre == ABSENT else mean
