"""Finds the candidates that come from another pixel of the same row or column: its *source*.

A scan carries a word for the latest source. From the top it holds the source's disparity, its grey, and the
distance to it, so that one step is an addition of 1. Along a row, leaps take the place of steps, as each step
would wait for the one before.
"""

import numpy as np

from tilestereo.arrays import Array
from tilestereo.mrf.units import SUBPIXEL
from tilestereo.simd.jit import inline, kernel, routine
from tilestereo.stereo.flags import HOLE
from tilestereo.stereo.refine.learned import layout
from tilestereo.stereo.refine.learned.kernels.encoding import size_byte
from tilestereo.stereo.units import GREY_LEVEL, NO_DATA

TRUSTED_SUPPORT = 20
SKIP = 4  # px: a trusted source lies at least so far away, or a trusted pixel would only find itself
EDGE = 5 * SUBPIXEL // 4  # a larger step between neighbours is an edge in depth

DISPARITY_STEP = SUBPIXEL // 16  # a word's 15 bits of disparity wrap around every 2,048 px
DISPARITY_SHIFT = 17
GREY_SHIFT = 6
GREY_MASK = 2**11 - 1
NONE = 2**GREY_SHIFT - 1  # the distance of no source, and the mask of any distance
FURTHEST = layout.CANDIDATE_REACH - SKIP
_LEAPS = (1, 2, 4, 8, 16, FURTHEST - 31)  # px: each at most doubles the reach of a search, to FURTHEST
WORK_ROWS = 3

# The low bits of a pixel's own word, in place of a distance.
IS_TRUSTED = 1
HAS_DATA = 2

# The inverse knees of a source's two input channels, and their bytes if there is none.
_PER_DISTANCE = 1 / 2
_PER_GREY_LEVEL = 1 / 2
_NO_LOOKS = 192 | 192 << 8

_HOLE = int(HOLE)
_U = np.uint32


@kernel("void(i4[:,::1], u2[:,::1], u1[:,::1], u1[:,::1], u4[:,::1])")
def own_words(disparity: Array, grey: Array, flags: Array, support: Array, words: Array) -> None:
    """Writes each pixel's own word. All arrays have one shape."""
    height, width = words.shape
    for y in range(height):
        for x in range(width):
            steps = _U(np.int32(disparity[y, x] + DISPARITY_STEP // 2) >> 2)
            has_data = grey[y, x] != NO_DATA
            is_trusted = has_data & (flags[y, x] & _HOLE == 0) & (support[y, x] >= TRUSTED_SUPPORT)
            level = _U(grey[y, x] // GREY_LEVEL) & _U(GREY_MASK)
            marks = _U(is_trusted * IS_TRUSTED + has_data * HAS_DATA)
            words[y, x] = _U(steps << _U(DISPARITY_SHIFT)) | _U(level << _U(GREY_SHIFT)) | marks


@inline
def _rise(word: np.uint32, base: np.uint32) -> np.int32:
    """Returns the disparity of one word less that of another, in SUBPIXEL steps."""
    top_bits = _U(2**32 - 2**DISPARITY_SHIFT)
    return np.int32((np.int32(_U(word & top_bits) - _U(base & top_bits)) >> DISPARITY_SHIFT) * DISPARITY_STEP)


@inline
def _onward(carried: np.uint32) -> np.uint32:
    """Returns a carried word one pixel further on."""
    return _U(carried + _U(1)) if _U(carried & _U(NONE)) < _U(FURTHEST) else _U(NONE)


@inline
def _trusted(carried: np.uint32, behind: np.uint32) -> np.uint32:
    """Returns the word for the nearest trusted source, given the own word of the pixel SKIP behind."""
    return _U(behind & ~_U(NONE)) if behind & _U(IS_TRUSTED) else _onward(carried)


@inline
def _beyond(carried: np.uint32, before: np.uint32, own: np.uint32) -> np.uint32:
    """Returns the word for the source beyond the nearest edge, given the own words of two neighbours."""
    is_edge = (_U(before & own & _U(HAS_DATA)) != 0) & (np.int32(abs(_rise(before, own))) > np.int32(EDGE))
    return _U(before & ~_U(NONE)) if is_edge else _onward(carried)


@routine
def _leap(near: Array, far: Array, distance: int, width: int, joined: Array) -> None:
    """Writes the carried words `near`, or where they have no source, those from `distance` px behind."""
    for x in range(width):
        onward = _U(NONE) if _U(far[x] & _U(NONE)) == _U(NONE) else _U(far[x] + _U(distance))
        joined[x] = onward if _U(near[x] & _U(NONE)) == _U(NONE) else near[x]


@routine
def _carry(carried: Array, way: int, width: int, spare: Array) -> None:
    """Carries the words of `width + FURTHEST` pixels along their row, to the last `width` in that `way`.

    The result is at the start of `carried`, since the leaps are even in number.
    """
    width += FURTHEST
    for distance in _LEAPS:
        width -= distance
        near, far = (distance, 0) if way > 0 else (0, distance)
        _leap(carried[near:], carried[far:], distance, width, spare)
        carried, spare = spare, carried


@routine
def _scan_row(words: Array, left: int, width: int, way: int, work: Array) -> None:
    """Writes the carried words of `width` pixels from `left` on: from their left, or right if `way` is -1."""
    trusted, beyond, spare = work[0], work[1], work[2]
    first = left - FURTHEST if way > 0 else left
    behind, before, own = words[first - way * SKIP :], words[first - way :], words[first:]
    for x in range(width + FURTHEST):
        trusted[x] = _trusted(_U(NONE), behind[x])
        beyond[x] = _beyond(_U(NONE), before[x], own[x])
    _carry(trusted, way, width, spare)
    _carry(beyond, way, width, spare)


@routine
def _step_down(behind: Array, before: Array, own: Array, width: int, trusted: Array, beyond: Array) -> None:
    """Takes the carried words of a scan along the columns one row on."""
    for x in range(width):
        trusted[x] = _trusted(trusted[x], behind[x])
        beyond[x] = _beyond(beyond[x], before[x], own[x])


@inline
def _looks(carried: np.uint32, own: np.uint32) -> np.uint32:
    """Returns two input channels: how far away a source lies, and how unlike the pixel's its grey is."""
    distance = _U(carried & _U(NONE))
    level = np.int32(_U(carried >> _U(GREY_SHIFT)) & _U(GREY_MASK))
    own_level = np.int32(_U(own >> _U(GREY_SHIFT)) & _U(GREY_MASK))
    far = size_byte(np.float32(np.int32(distance)), _PER_DISTANCE)
    unlike = size_byte(np.float32(np.int32(level - own_level)), _PER_GREY_LEVEL)
    return _U(_NO_LOOKS) if distance == _U(NONE) else _U(far | _U(unlike << _U(8)))


@routine
def _write_offsets(carried: Array, own: Array, offsets: Array) -> None:
    """Writes the offsets of a row's candidates from their carried words. Without a source, it is 0."""
    for x in range(len(offsets)):
        offsets[x] = np.int32(0) if _U(carried[x] & _U(NONE)) == _U(NONE) else _rise(carried[x], own[x])


@routine
def _write(trusted: Array, beyond: Array, own: Array, direction: int, offsets: Array, group: Array) -> None:
    """Writes one row of a direction's two candidates, and of its group of input channels."""
    _write_offsets(trusted, own, offsets[layout.TRUSTED + direction])
    _write_offsets(beyond, own, offsets[layout.BEYOND + direction])
    for x in range(offsets.shape[1]):
        group[x] = _U(_looks(trusted[x], own[x]) | _U(_looks(beyond[x], own[x]) << _U(16)))


@kernel("void(u4[:,::1], i8, i8, u4[:,::1], i4[:,:,::1], u4[:,:,::1])")
def find(words: Array, top: int, left: int, work: Array, offsets: Array, planes: Array) -> None:
    """Writes the candidates TRUSTED and BEYOND of a strip, and the groups SOURCES.

    Args:
        words: The pixels' own words, to at least CANDIDATE_REACH beyond the strip.
        top: The strip's first row in `words`.
        left: Its first column there.
        work: (WORK_ROWS, at least width + FURTHEST).
        offsets: (rows, CANDIDATES, width), in SUBPIXEL steps.
        planes: (GROUPS, at least rows, at least width).
    """
    rows, _, width = offsets.shape
    trusted = work[0]
    beyond = work[1]
    for direction in range(2):
        for row in range(rows):
            _scan_row(words[top + row], left, width, 1 - 2 * direction, work)
            group = planes[layout.SOURCES + direction, row]
            _write(trusted, beyond, words[top + row, left:], direction, offsets[row], group)
    for direction in range(2, layout.DIRECTIONS):
        way = 1 if direction == 2 else -1
        for x in range(width):
            trusted[x] = NONE
            beyond[x] = NONE
        for done in range(-FURTHEST, rows):
            row = done if way > 0 else rows - 1 - done
            y = top + row
            own = words[y, left:]
            _step_down(words[y - way * SKIP, left:], words[y - way, left:], own, width, trusted, beyond)
            if done >= 0:
                _write(trusted, beyond, own, direction, offsets[row], planes[layout.SOURCES + direction, row])
