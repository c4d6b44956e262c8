"""The loops of ingest over every pixel: quantising, reducing and resampling."""

import math

import numpy as np

from tilestereo.arrays import Array
from tilestereo.simd import int16 as v
from tilestereo.simd.jit import kernel
from tilestereo.stereo.ingest.offset_grid import STEPS
from tilestereo.stereo.units import NO_DATA

RUN = 16  # columns that `move_rows` moves by the same amount
_TAP_BITS = 8
TAP_SUM = 1 << _TAP_BITS  # of the four weights with which it interpolates
_DARKEST = NO_DATA + 1
_BRIGHTEST = 65535
_CURVE_RUN = 2048  # values that stay in the first cache while each piece of a curve passes over them


@kernel("void(f4[::1], f4[::1], f4[::1], i8, i8, i8, u2[::1])")
def apply_curve(
    values: Array, knots: Array, gains: Array, first: int, last: int, rise: int, levels: Array
) -> None:
    """Fills `levels` with a piecewise linear function of `values`, rounded. Only NaN becomes NO_DATA.

    Args:
        values: float32, flat.
        knots: float32, rising: where each piece starts. Up to the first, all gets the darkest level.
        gains: float32: each piece's slope. The last is 0.
        first: The first piece in which any value lies.
        last: The last such piece.
        rise: The difference in level from one knot to the next.
        levels: uint16, flat.
    """
    for start in range(0, values.size, _CURVE_RUN):
        run = values[start : start + _CURVE_RUN]
        out = levels[start : start + _CURVE_RUN]
        for at in range(run.size):
            out[at] = NO_DATA if math.isnan(run[at]) else _DARKEST + first * rise
        # Each piece adds its part of the rise. That makes vector code, which a search would not.
        for piece in range(first, last + 1):
            knot = knots[piece]
            gain = gains[piece]
            for at in range(run.size):
                risen = (run[at] - knot) * gain + np.float32(0.5)
                risen = risen if risen > np.float32(0) else np.float32(0)  # which is also what NaN adds
                risen = risen if risen < np.float32(rise) else np.float32(rise)
                out[at] = np.uint16(out[at] + np.uint16(np.int32(risen)))


@kernel("void(u2[::1], u2[::1], u2[::1])")
def look_up(table: Array, values: Array, levels: Array) -> None:
    """Fills `levels` with the entry of `table` for each of `values`. All are flat uint16."""
    for at in range(values.size):
        levels[at] = table[values[at]]


@kernel("void(u2[:,::1], i8, i8, i4[:,::1], u2[:,::1])")
def reduce(grey: Array, rows: int, columns: int, work: Array, small: Array) -> None:
    """Fills `small` with the mean of each block's data, or with NO_DATA where half of a block has none.

    Args:
        grey: uint16 (height, width).
        rows: A block's height.
        columns: A block's width.
        work: int32 (2, width), overwritten.
        small: uint16 (height // rows, width // columns).
    """
    height, width = small.shape
    column_sums = work[0]
    column_counts = work[1]
    for y in range(height):
        for x in range(column_sums.size):
            column_sums[x] = 0
            column_counts[x] = 0
        for row in range(y * rows, (y + 1) * rows):
            values = grey[row]
            for x in range(column_sums.size):
                column_sums[x] += values[x]
                present = 1 if values[x] != NO_DATA else 0
                column_counts[x] += present
        for x in range(width):
            total = 0
            count = 0
            for column in range(x * columns, (x + 1) * columns):
                total += v.peek(column_sums, column)
                count += v.peek(column_counts, column)
            enough = 2 * count > rows * columns
            small[y, x] = np.uint32(total + count // 2) // np.uint32(count) if enough else NO_DATA


@kernel("void(u2[:,::1], i4[:,::1], i4[:,::1], u2[:,::1])")
def move_rows(grey: Array, source_rows: Array, weights: Array, moved: Array) -> None:
    """Fills `moved` by interpolating `grey` between its rows.

    A pixel has no data if the nearest source pixel has none. Any other tap without data takes that pixel's
    value.

    Args:
        grey: uint16 (any height, width).
        source_rows: int32 (height, width // RUN): the row of `grey` at which each run is read, in STEPS.
        weights: int32 (STEPS, 4): the taps for each fraction of a row, which add up to TAP_SUM.
        moved: uint16 (height, width).
    """
    height, width = moved.shape
    runs = source_rows.shape[1]
    for y in range(height):
        first = 0
        for stop in range(1, runs + 1):
            source = v.peek(source_rows, y * runs + first)
            if stop < runs and v.peek(source_rows, y * runs + stop) == source:
                continue  # runs that move alike make one long loop
            start = source // STEPS * width + first * RUN
            phase = source % STEPS
            nearest = start + (width if 2 * phase > STEPS else 0)
            taps = weights[phase, 0], weights[phase, 1], weights[phase, 2], weights[phase, 3]
            for x in range((stop - first) * RUN):
                centre = np.int32(v.peek(grey, nearest + x))
                total = np.int32(TAP_SUM // 2)
                for tap in range(4):
                    value = np.int32(v.peek(grey, start + (tap - 1) * width + x))
                    total = np.int32(total + taps[tap] * (centre if value == NO_DATA else value))
                level = min(max(np.int32(total >> _TAP_BITS), np.int32(_DARKEST)), np.int32(_BRIGHTEST))
                v.poke(moved, y * width + first * RUN + x, NO_DATA if centre == NO_DATA else level)
            first = stop
