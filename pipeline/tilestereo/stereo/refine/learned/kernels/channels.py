"""Writes the network's input channels for a strip of rows. `layout` names their groups.

What each candidate meets in RIGHT is read from a table with one word for each half pixel of the row. From the
top a word holds the grey, the right view's disparity and the descriptor. It is fetched whole, but then read
as two halves, since a loop with any 64-bit value gets half as many lanes.
"""

import numpy as np

from tilestereo.arrays import Array
from tilestereo.mrf.units import SUBPIXEL
from tilestereo.nets.squash import SQUASHED_ZERO, squash
from tilestereo.simd.jit import inline, kernel, routine
from tilestereo.stereo.flags import Flag
from tilestereo.stereo.refine.learned import layout
from tilestereo.stereo.refine.learned.kernels.encoding import size_byte, word_of
from tilestereo.stereo.refine.learned.kernels.local_planes import BIASES, FITS
from tilestereo.stereo.units import GREY_LEVEL, NO_DATA

# The rows of the work array.
_PLACES = 0
_COSTS = 1  # two: one pixel below the filtered disparity, and one above
WORK_ROWS = 3

_GREY_SHIFT = 48  # in a word of the table
_DISPARITY_SHIFT = 32
_HALF_PIXEL_SHIFT = 5  # from SUBPIXEL steps
_STORED_SHIFT = 2  # the table's disparities are in sixteenths, and wrap around
_UNSEEN = int(Flag.OCCLUDED | Flag.NO_COUNTERPART)
_MISMATCH = int(Flag.MISMATCH)

# The inverse knees of the channels, for `squash`. The weights are trained for these, and for the bytes below.
_PER_OFFSET = 4 / SUBPIXEL
_PER_SIXTEENTH = 1 / 8
_PER_GREY = 1 / GREY_LEVEL
_PER_BRIGHTNESS = 1 / (32 * GREY_LEVEL)
_PER_CURVATURE = 1 / 2
_PER_SHIFT = 16
_PER_MARGIN = 0.1
_PER_FIT = 16
_SHIFT_DAMPING = 8  # grey levels squared

_LEAST_COST = 80  # the byte for equal descriptors; 8 bits apart give the byte for zero
_BIT_COST = 6
_FLAGGED = 176
_NO_BRIGHTNESS = 32
_NOTHING_MET = SQUASHED_ZERO << 8 | 255 << 16 | SQUASHED_ZERO << 24

_U = np.uint32
_I = np.int32
_F = np.float32
_W = np.uint64


@inline
def _fields(halves: Array, x: int) -> tuple[np.int32, np.int32, np.uint32]:
    """Returns the grey, the stored disparity and the descriptor of word `x`, given the halves of words."""
    upper = halves[2 * x + 1]
    return _I(upper >> _U(16)), _I(upper), halves[2 * x]


@inline
def _cost(descriptor: np.uint32, other: np.uint32) -> np.uint32:
    """Returns the byte for the Hamming distance of two descriptors."""
    bits = _U(descriptor ^ other)
    bits = _U(bits - _U(_U(bits >> _U(1)) & _U(0x55555555)))
    bits = _U(_U(bits & _U(0x33333333)) + _U(_U(bits >> _U(2)) & _U(0x33333333)))
    bits = _U(_U(bits + _U(bits >> _U(4))) & _U(0x0F0F0F0F))
    count = _U(_U(bits * _U(0x01010101)) >> _U(24))
    return min(_U(_U(_LEAST_COST) + _U(count * _U(_BIT_COST))), _U(255))


@routine
def _fill_table(grey: Array, disparity: Array, descriptors: Array, table: Array) -> None:
    """Writes the table of one row of RIGHT. Its first and last words stay zero, for all that lies outside."""
    width = len(grey)
    for x in range(width - 1):
        here = _U(grey[x])
        after = _U(grey[x + 1])
        between = here if (after == NO_DATA) | (here == NO_DATA) else _U(_U(here + after + _U(1)) >> _U(1))
        rest = _W(descriptors[x]) | _W(np.uint16(_I(disparity[x]) >> _I(_STORED_SHIFT))) << _W(
            _DISPARITY_SHIFT
        )
        table[2 * x + 1] = rest | _W(here) << _W(_GREY_SHIFT)
        table[2 * x + 2] = rest | _W(between) << _W(_GREY_SHIFT)
    x = width - 1
    rest = _W(descriptors[x]) | _W(np.uint16(_I(disparity[x]) >> _I(_STORED_SHIFT))) << _W(_DISPARITY_SHIFT)
    table[2 * x + 1] = rest | _W(grey[x]) << _W(_GREY_SHIFT)


@routine
def _meet(table: Array, start: int, disparity: Array, offsets: Array, places: Array, met: Array) -> None:
    """Writes the table's word at each pixel's counterpart. Pixel 0 is at `start`, in SUBPIXEL steps."""
    last = _I(len(table) - 1)
    first = _I(start + 3 * SUBPIXEL // 4)  # rounds to the nearest half pixel, after the first word
    for x in range(len(met)):
        place = _I(_I(first + _I(x * SUBPIXEL) - disparity[x] - offsets[x]) >> _I(_HALF_PIXEL_SHIFT))
        places[x] = min(max(place, _I(0)), last)
    for x in range(len(met)):
        met[x] = table[places[x]]


@routine
def _candidate_group(
    met: Array, offsets: Array, disparity: Array, grey: Array, descriptors: Array, biases: Array, group: Array
) -> None:
    """Writes a candidate's offset, cost and difference in grey, and how much nearer RIGHT's surface is."""
    for x in range(len(offsets)):
        right_grey, right_disparity, right_descriptor = _fields(met, x)
        offset = squash(_F(offsets[x]), _PER_OFFSET)
        cost = _cost(descriptors[x], right_descriptor)
        stored = _I(_I(disparity[x] + offsets[x]) >> _I(_STORED_SHIFT))
        nearer = squash(_F(_I(np.int16(right_disparity - stored))), _PER_SIXTEENTH)
        difference = _F(_I(_I(grey[x]) - right_grey)) - biases[x] * _F(GREY_LEVEL)
        seen = word_of(_U(0), cost, nearer, size_byte(difference, _PER_GREY))
        group[x] = _U(offset | (_U(_NOTHING_MET) if right_grey == NO_DATA else seen))


@inline
def _rise(before: np.uint16, after: np.uint16) -> np.float32:
    """Returns the grey `after` less that `before` in grey levels, or 0 if one has no data."""
    rise = _F(_I(_I(after) - _I(before))) * _F(1 / GREY_LEVEL)
    return _F(0) if (before == NO_DATA) | (after == NO_DATA) else rise


@routine
def _image_group(above: Array, grey: Array, below: Array, differences: Array, group: Array) -> None:
    """Writes the group IMAGE. The three rows of grey start one pixel before the first."""
    for x in range(len(differences)):
        own = grey[x + 1]
        across = _rise(grey[x], grey[x + 2])
        down = _rise(above[x + 1], below[x + 1])
        curvature = (
            _rise(own, grey[x])
            + _rise(own, grey[x + 2])
            + _rise(own, above[x + 1])
            + _rise(own, below[x + 1])
        )
        shift = (
            across * differences[x] / (_F(_SHIFT_DAMPING) + across * across + differences[x] * differences[x])
        )
        group[x] = word_of(
            squash(across, 1), squash(down, 1), squash(curvature, _PER_CURVATURE), squash(shift, _PER_SHIFT)
        )


@routine
def _surface_group(
    above: Array, disparity: Array, below: Array, lower: Array, higher: Array, group: Array
) -> None:
    """Writes the group SURFACE. The three rows of disparity start one pixel before the first."""
    for x in range(len(lower)):
        across = squash(_F(_I(disparity[x + 2] - disparity[x])), _PER_OFFSET)
        down = squash(_F(_I(below[x + 1] - above[x + 1])), _PER_OFFSET)
        group[x] = word_of(across, down, lower[x], higher[x])


@routine
def _match_group(margin: Array, support: Array, flags: Array, width: int, group: Array) -> None:
    """Writes the group MATCH."""
    for x in range(width):
        unseen = _U(_FLAGGED) if flags[x] & _UNSEEN else _U(SQUASHED_ZERO)
        mismatch = _U(_FLAGGED) if flags[x] & _MISMATCH else _U(SQUASHED_ZERO)
        group[x] = word_of(
            size_byte(_F(margin[x]), _PER_MARGIN), size_byte(_F(support[x]), _PER_MARGIN), unseen, mismatch
        )


@routine
def _context_group(narrow: Array, wide: Array, grey: Array, differences: Array, group: Array) -> None:
    """Writes the group CONTEXT. Its brightness is far below any other where there is no data."""
    for x in range(len(differences)):
        brightness = _U(_NO_BRIGHTNESS) if grey[x] == NO_DATA else size_byte(_F(grey[x]), _PER_BRIGHTNESS)
        group[x] = word_of(
            size_byte(narrow[x], _PER_FIT),
            size_byte(wide[x], _PER_FIT),
            brightness,
            squash(differences[x], 1),
        )


@routine
def _costs_at(met: Array, descriptors: Array, costs: Array) -> None:
    """Writes the byte for each pixel's cost."""
    for x in range(len(costs)):
        right_grey, _, right_descriptor = _fields(met, x)
        cost = _cost(descriptors[x], right_descriptor)
        costs[x] = _U(SQUASHED_ZERO) if right_grey == NO_DATA else cost


@routine
def _differences_at(words: Array, grey: Array, biases: Array, differences: Array) -> None:
    """Writes LEFT less RIGHT less the bias, in grey levels."""
    for x in range(len(differences)):
        right_grey = np.uint16(words[x] >> _W(_GREY_SHIFT))
        difference = _rise(right_grey, grey[x]) - biases[x]
        differences[x] = _F(0) if right_grey == NO_DATA else difference


@routine
def _lacks_data(grey: Array, width: int) -> bool:
    """Returns whether any of so many pixels has no data."""
    darkest = np.uint16(1)
    for x in range(width):
        darkest = min(darkest, grey[x])
    return bool(darkest == NO_DATA)


@routine
def _blank(grey: Array, width: int, group: Array) -> None:
    """Sets a group to zero at the pixels without data."""
    for x in range(width):
        group[x] = _U(SQUASHED_ZERO * 0x01010101) if grey[x] == NO_DATA else group[x]


_LEFT = "Tuple((i4[:,::1], u2[:,::1], u4[:,::1], u1[:,::1], u1[:,::1], u1[:,::1]))"
_RIGHT = "Tuple((i4[:,::1], u2[:,::1], u4[:,::1]))"
_WORK = "Tuple((u8[::1], u8[::1], u4[:,::1], f4[::1]))"


@kernel(f"void({_LEFT}, {_RIGHT}, UniTuple(i8, 3), i4[:,:,::1], f4[:,:,:,::1], {_WORK}, u4[:,:,::1])")
def write(
    left_view: tuple[Array, ...],
    right_view: tuple[Array, ...],
    place: tuple[int, int, int],
    offsets: Array,
    blended: Array,
    spaces: tuple[Array, ...],
    planes: Array,
) -> None:
    """Writes all groups but SOURCES. A pixel without data gets zero in each group but CONTEXT.

    Args:
        left_view: The filtered disparity, grey, descriptors, margin, support and flags. They extend at least
            one pixel beyond the strip.
        right_view: The disparity, grey and descriptors over the same rows.
        place: The strip's first row and column in `left_view`, and that column in `right_view`.
        offsets: (rows, CANDIDATES, width), in SUBPIXEL steps.
        blended: (2, rows, BLENDED, width): of the narrow and the wide planes, from `local_planes.blend`.
        spaces: The table, zero and of twice RIGHT's width and one more, and then three of the strip's width.
        planes: (GROUPS, at least rows, at least width).
    """
    filtered, greys, all_descriptors, margin, support, flags = left_view
    right_disparity, right_grey, right_descriptors = right_view
    top, left, left_in_right = place
    table, words, work, differences = spaces
    met = words.view(np.uint32)
    rows, _, width = offsets.shape
    start = left_in_right * SUBPIXEL
    before = left - 1
    for row in range(rows):
        y = top + row
        disparity = filtered[y, left:]
        grey = greys[y, left:]
        descriptors = all_descriptors[y, left:]
        biases = blended[0, row, BIASES]
        _fill_table(right_grey[y], right_disparity[y], right_descriptors[y], table)
        for candidate in range(layout.CANDIDATES):
            offset = offsets[row, candidate]
            _meet(table, start, disparity, offset, work[_PLACES], words)
            _candidate_group(met, offset, disparity, grey, descriptors, biases, planes[candidate, row])
            if candidate == layout.FILTERED:
                _differences_at(words, grey, biases, differences)
        for side in range(2):
            moved = start + (1 - 2 * side) * SUBPIXEL
            _meet(table, moved, disparity, offsets[row, layout.FILTERED], work[_PLACES], words)
            _costs_at(met, descriptors, work[_COSTS + side])

        _match_group(margin[y, left:], support[y, left:], flags[y, left:], width, planes[layout.MATCH, row])
        _image_group(
            greys[y - 1, before:],
            greys[y, before:],
            greys[y + 1, before:],
            differences,
            planes[layout.IMAGE, row],
        )
        _surface_group(
            filtered[y - 1, before:],
            filtered[y, before:],
            filtered[y + 1, before:],
            work[_COSTS],
            work[_COSTS + 1],
            planes[layout.SURFACE, row],
        )
        _context_group(
            blended[0, row, FITS], blended[1, row, FITS], grey, differences, planes[layout.CONTEXT, row]
        )
        if _lacks_data(grey, width):
            for group in range(layout.CONTEXT):
                _blank(grey, width, planes[group, row])
