"""Fills the holes that the check leaves, row by row, from the trusted pixels beside them.

Disparities are int32 in SUBPIXEL steps. A result depends only on the pixels within the fill's halo.
"""

from typing import NamedTuple

from tilestereo.arrays import Array
from tilestereo.mrf.units import SUBPIXEL
from tilestereo.simd import int16 as v
from tilestereo.simd.jit import inline, kernel
from tilestereo.simd.lanes import LANES
from tilestereo.stereo.flags import Flag
from tilestereo.stereo.refine import tuning
from tilestereo.stereo.refine.halo import DRIFT, SLOPE_SKIP, SLOPE_STEP
from tilestereo.stereo.units import ABSENT

_NO_DATA = Flag.NO_DATA.value
_FILLED = Flag.FILLED.value
_SLOPE_SPAN = 2 * SLOPE_STEP  # columns between the outer points of a slope
_MAX_RISE = tuning.FILL_MAX_SLOPE * _SLOPE_SPAN
_MAX_DRIFT = DRIFT * SUBPIXEL


class _Row(NamedTuple):
    """One row of the arguments of `fill_rows` that say what is written."""

    flags: Array
    filled: Array
    start: int
    lowest: int
    highest: int


class _End(NamedTuple):
    """The trusted pixel at one end of a hole."""

    column: int
    value: int


@inline
def _edge_value(values: Array, edge: int, step: int) -> int:
    """Returns the disparity of the surface that ends at column `edge` of the row `values`.

    The last pixel is the least reliable of its surface, so this is the median of it and the pixels `step` and
    2 * `step` columns further in, unless that median lies on another surface.
    """
    own: int = v.peek(values, edge)
    if not 0 <= edge + 2 * step < values.size:
        return own
    near = v.peek(values, edge + step)
    far = v.peek(values, edge + 2 * step)
    median: int = max(min(own, near), min(max(own, near), far))
    return median if abs(median - own) <= tuning.FILL_SAME_SURFACE else own


@inline
def _rise(values: Array, edge: int, inwards: int) -> int:
    """Returns how much the surface that ends at column `edge` rises towards it over _SLOPE_SPAN columns.

    That is 0 unless its slope is straight and moderate. It lies in the direction `inwards`, which is 1 or -1.
    """
    first = edge + inwards * SLOPE_SKIP
    step = inwards * SLOPE_STEP
    if not 0 <= first + 2 * step < values.size:
        return 0
    near = v.peek(values, first)
    middle = v.peek(values, first + step)
    far = v.peek(values, first + 2 * step)
    bend = max(abs(near + far - 2 * middle), abs(near - v.peek(values, edge)))
    rise: int = near - far
    is_slope = bend <= tuning.FILL_MAX_BEND and tuning.FILL_MIN_RISE < abs(rise) <= _MAX_RISE
    return rise if is_slope else 0


@inline
def _next_column(flags: Array, support: Array, least_support: int, start: int, is_trusted: bool) -> int:
    """Returns the first column of a row from `start` that is trusted, or is not. Failing that, its width."""
    lanes = v.count_from(0)
    none = v.splat(LANES)
    x = start
    while x + LANES <= flags.size:
        doubt = v.load(flags, x) + v.excess(v.splat(least_support), v.load(support, x))
        found = v.where_positive(doubt, none, lanes) if is_trusted else v.where_positive(doubt, lanes, none)
        lane: int = v.lowest(found)
        if lane < LANES:
            return x + lane
        x += LANES
    while x < flags.size and (not v.peek(flags, x) and v.peek(support, x) >= least_support) != is_trusted:
        x += 1
    return x


@inline
def _write(row: _Row, first: int, stop: int, value: int) -> None:
    """Fills the columns from `first` to before `stop` with one value, where they have data."""
    first = max(first, row.start)
    stop = min(stop, row.start + row.filled.size)
    value = max(row.lowest, min(value, row.highest))
    for x in range(first, stop):
        flags = v.peek(row.flags, x)
        has_data = flags != _NO_DATA
        v.poke(row.filled, x - row.start, value if has_data else ABSENT)
        v.poke(row.flags, x, flags | _FILLED if has_data else flags)


@inline
def _extrapolate(row: _Row, values: Array, edge: int, first: int, stop: int) -> None:
    """Continues the surface that ends at column `edge` over the columns from `first` to before `stop`."""
    inwards = 1 if edge > first else -1
    level = v.peek(values, edge)
    rise = _rise(values, edge, inwards)
    if rise == 0:
        _write(row, first, stop, level)
        return
    origin = edge + inwards * SLOPE_SKIP
    for x in range(first, stop):
        on_slope = v.peek(values, origin) + rise * abs(x - origin) // _SLOPE_SPAN
        _write(row, x, x + 1, level + max(-_MAX_DRIFT, min(on_slope - level, _MAX_DRIFT)))


@inline
def _lies_in_margin(own: _End, other: _End, shown: tuple[int, int]) -> bool:
    """Returns whether RIGHT would not show one end of a hole, were that on the other end's surface.

    A pixel that RIGHT does not show has only false matches to choose from, and on a bare wall both views may
    agree on one. A true edge in depth would leave a hole that is about as long as it is high.
    """
    jump = abs(own.value - other.value) // SUBPIXEL
    is_long = abs(own.column - other.column) > jump + tuning.FILL_LONG_HOLE
    is_shown = shown[0] <= own.column - other.value // SUBPIXEL < shown[1]
    return jump >= tuning.FILL_LEAST_JUMP and is_long and not is_shown


@kernel("void(i4[:,::1], u1[:,::1], u1[:,::1], i8, i8, i8, i8, UniTuple(i8, 2), i8, i8, i8, i4[:,::1])")
def fill_rows(
    disparity: Array,
    flags: Array,
    support: Array,
    least_support: int,
    reach: int,
    nearer_sign: int,
    edge_step: int,
    shown: tuple[int, int],
    lowest: int,
    highest: int,
    start: int,
    filled: Array,
) -> None:
    """Gives each hole the farther of the two trusted values beside it in its row.

    If only one side has a trusted pixel within `reach`, or if the other's lies in the margin that RIGHT does
    not show, that side's surface is extrapolated. If neither has one, the hole keeps its value, and so does a
    pixel without data.

    Args:
        disparity: int32 (height, width).
        flags: uint8 (height, width). FILLED is added wherever a value is written.
        support: uint8 (height, width).
        least_support: A pixel is trusted if it has no flag and at least this support.
        reach: How many columns from a hole a trusted pixel may lie.
        nearer_sign: 1 if nearer things have larger disparities, else -1.
        edge_step: Columns between the three pixels whose median stands for a hole's edge; 0 for no median.
        shown: RIGHT's first column and the one after its last, counted from the first of `disparity`.
        lowest: The lowest disparity that may be written.
        highest: The highest disparity that may be written.
        start: The column of `disparity` at which `filled` starts.
        filled: int32 (height, at most width - start): a copy of those columns, which is filled in place.
    """
    height, width = disparity.shape
    for y in range(height):
        values = disparity[y]
        row = _Row(flags[y], filled[y], start, lowest, highest)
        after = 0
        while after < width:
            # The next hole lies between the trusted columns `before` and `after`.
            hole = _next_column(row.flags, support[y], least_support, after, False)
            before = hole - 1
            after = _next_column(row.flags, support[y], least_support, hole, True)
            # The side before it reaches up to `before_stop`, and the side after it from `after_start`.
            before_stop = min(hole + reach, after) if before >= 0 else hole
            after_start = max(after - reach, hole) if after < width else after

            if after_start < before_stop:
                first = _End(before, _edge_value(values, before, -edge_step))
                last = _End(after, _edge_value(values, after, edge_step))
                first_in_margin = _lies_in_margin(first, last, shown)
                last_in_margin = _lies_in_margin(last, first, shown)
                if first_in_margin and not last_in_margin:
                    before_stop = after_start
                elif last_in_margin and not first_in_margin:
                    after_start = before_stop
                else:
                    farther = nearer_sign * min(nearer_sign * first.value, nearer_sign * last.value)
                    _write(row, after_start, before_stop, farther)
            if hole < min(before_stop, after_start):
                _extrapolate(row, values, before, hole, min(before_stop, after_start))
            if max(before_stop, after_start) < after:
                _extrapolate(row, values, after, max(before_stop, after_start), after)
