"""Writes the network's input channels for a strip of rows. `layout` names their groups.

What each candidate meets in RIGHT is read from a table with one word for each half pixel of the row. From the
top a word holds the grey, the right view's disparity and the descriptor.
"""

import numpy as np

from tilestereo.arrays import Array
from tilestereo.mrf.units import SUBPIXEL
from tilestereo.nets.squash import SQUASHED_ZERO, squash
from tilestereo.simd.jit import inline, kernel, routine
from tilestereo.stereo.flags import Flag
from tilestereo.stereo.refine.learned import layout
from tilestereo.stereo.refine.learned.kernels.local_planes import BIASES, FITS
from tilestereo.stereo.units import GREY_LEVEL, NO_DATA

# The rows of the work array.
_PLACES = 0
_COSTS = 1  # two: one pixel below the filtered disparity, and one above
WORK_ROWS = 3

_HALF_PIXEL_SHIFT = 5  # from SUBPIXEL steps
_STORED_SHIFT = 2  # the table's disparities are in sixteenths, and wrap around
_UNSEEN = int(Flag.OCCLUDED | Flag.NO_COUNTERPART)
_MISMATCH = int(Flag.MISMATCH)
_NOTHING_MET = SQUASHED_ZERO << 8 | 255 << 16 | SQUASHED_ZERO << 24

_U = np.uint32
_I = np.int32
_F = np.float32
_W = np.uint64


@inline
def _group(first: np.uint32, second: np.uint32, third: np.uint32, fourth: np.uint32) -> np.uint32:
    """Returns four bytes as one word."""
    return _U(_U(first) | _U(_U(second) << _U(8)) | _U(_U(third) << _U(16)) | _U(_U(fourth) << _U(24)))


@inline
def _size(value: np.float32, inverse_knee: float) -> np.uint32:
    """Returns the byte for a value's size: `squash` of it, lowered so that usual sizes lie around zero."""
    return _U(squash(abs(value), inverse_knee) - _U(32))


@inline
def _cost(descriptor: np.uint32, met: np.uint64) -> np.uint32:
    """Returns the byte for the Hamming distance to a word of the table. Eight bits are zero."""
    bits = _U(descriptor ^ _U(met))
    bits = _U(bits - _U(_U(bits >> _U(1)) & _U(0x55555555)))
    bits = _U(_U(bits & _U(0x33333333)) + _U(_U(bits >> _U(2)) & _U(0x33333333)))
    bits = _U(_U(bits + _U(bits >> _U(4))) & _U(0x0F0F0F0F))
    count = _U(_U(bits * _U(0x01010101)) >> _U(24))
    return min(_U(_U(80) + _U(count * _U(6))), _U(255))


@routine
def _fill_table(grey: Array, disparity: Array, descriptors: Array, table: Array) -> None:
    """Writes the table of one row of RIGHT. Its first and last words stay zero, for all that lies outside."""
    width = len(grey)
    for x in range(width - 1):
        here = _U(grey[x])
        after = _U(grey[x + 1])
        between = here if (after == NO_DATA) | (here == NO_DATA) else _U(_U(here + after + _U(1)) >> _U(1))
        rest = _W(descriptors[x]) | _W(np.uint16(_I(disparity[x]) >> _I(_STORED_SHIFT))) << _W(32)
        table[2 * x + 1] = rest | _W(here) << _W(48)
        table[2 * x + 2] = rest | _W(between) << _W(48)
    x = width - 1
    rest = _W(descriptors[x]) | _W(np.uint16(_I(disparity[x]) >> _I(_STORED_SHIFT))) << _W(32)
    table[2 * x + 1] = rest | _W(grey[x]) << _W(48)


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
    for x in range(len(met)):
        word = met[x]
        offset = squash(_F(offsets[x]), 4 / SUBPIXEL)
        right_grey = _I(word >> _W(48))
        stored = _I(_I(disparity[x] + offsets[x]) >> _I(_STORED_SHIFT))
        nearer = _I(np.int16(_I(word >> _W(32)) - stored))
        difference = _F(_I(grey[x] - right_grey)) - biases[x] * _F(GREY_LEVEL)
        seen = _group(
            _U(0), _cost(descriptors[x], word), squash(_F(nearer), 1 / 8), _size(difference, 1 / 16)
        )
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
        shift = across * differences[x] / (_F(8) + across * across + differences[x] * differences[x])
        group[x] = _group(squash(across, 1), squash(down, 1), squash(curvature, 0.5), squash(shift, 16))


@routine
def _surface_group(
    above: Array, disparity: Array, below: Array, lower: Array, higher: Array, group: Array
) -> None:
    """Writes the group SURFACE. The three rows of disparity start one pixel before the first."""
    for x in range(len(lower)):
        across = squash(_F(_I(disparity[x + 2] - disparity[x])), 4 / SUBPIXEL)
        down = squash(_F(_I(below[x + 1] - above[x + 1])), 4 / SUBPIXEL)
        group[x] = _group(across, down, lower[x], higher[x])


@routine
def _match_group(margin: Array, support: Array, flags: Array, width: int, group: Array) -> None:
    """Writes the group MATCH."""
    for x in range(width):
        unseen = _U(176) if flags[x] & _UNSEEN else _U(SQUASHED_ZERO)
        mismatch = _U(176) if flags[x] & _MISMATCH else _U(SQUASHED_ZERO)
        group[x] = _group(_size(_F(margin[x]), 0.1), _size(_F(support[x]), 0.1), unseen, mismatch)


@routine
def _context_group(narrow: Array, wide: Array, grey: Array, differences: Array, group: Array) -> None:
    """Writes the group CONTEXT. Its brightness is far below any other where there is no data."""
    for x in range(len(differences)):
        brightness = _U(32) if grey[x] == NO_DATA else _size(_F(grey[x]), 1 / (32 * GREY_LEVEL))
        group[x] = _group(_size(narrow[x], 16), _size(wide[x], 16), brightness, squash(differences[x], 1))


@routine
def _costs_at(met: Array, descriptors: Array, costs: Array) -> None:
    """Writes the byte for each pixel's cost."""
    for x in range(len(met)):
        costs[x] = _U(SQUASHED_ZERO) if met[x] >> _W(48) == NO_DATA else _cost(descriptors[x], met[x])


@routine
def _differences_at(met: Array, grey: Array, biases: Array, differences: Array) -> None:
    """Writes LEFT less RIGHT less the bias, in grey levels."""
    for x in range(len(met)):
        right_grey = np.uint16(met[x] >> _W(48))
        differences[x] = _F(0) if right_grey == NO_DATA else _rise(right_grey, grey[x]) - biases[x]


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
    table, met, work, differences = spaces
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
            _meet(table, start, disparity, offset, work[_PLACES], met)
            _candidate_group(met, offset, disparity, grey, descriptors, biases, planes[candidate, row])
            if candidate == layout.FILTERED:
                _differences_at(met, grey, biases, differences)
        for side in range(2):
            moved = start + (1 - 2 * side) * SUBPIXEL
            _meet(table, moved, disparity, offsets[row, layout.FILTERED], work[_PLACES], met)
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
