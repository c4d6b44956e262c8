"""The loops of the survey: quantising and reducing an image, correlating patches, and moving rows."""

import math

import numpy as np

from tilestereo.stereo.kernels import vectors as v
from tilestereo.stereo.kernels.jit import kernel
from tilestereo.stereo.units import NO_DATA, Array

PATCH = 16
RUN = 16  # columns that move by the same amount


@kernel("void(f4[::1], f4, f4, f4, u2[::1])")
def quantise(values: Array, zero: float, gain: float, offset: float, levels: Array) -> None:
    """Rounded down, and NO_DATA only for NaN."""
    lowest, highest = np.float32(NO_DATA + 1), np.float32(65535)
    for at in range(values.size):
        level = (values[at] - zero) * gain + offset
        inside = lowest if level < lowest else highest if level > highest else level
        levels[at] = np.int32(np.float32(NO_DATA) if math.isnan(level) else inside)


@kernel("void(u2[:,::1], i8, i8, i4[:,::1], u2[:,::1])")
def reduce(grey: Array, rows: int, columns: int, sums: Array, small: Array) -> None:
    """The mean of each block, or NO_DATA where half of it has none. `sums` is (2, width), for work."""
    height, width = small.shape
    total, count = sums[0], sums[1]
    for y in range(height):
        for x in range(total.size):
            total[x] = count[x] = 0
        for row in range(y * rows, (y + 1) * rows):
            values = grey[row]
            for x in range(total.size):
                total[x] += values[x]
                count[x] += values[x] != NO_DATA
        for x in range(width):
            block = present = 0
            for column in range(x * columns, (x + 1) * columns):
                block += v.peek(total, column)
                present += v.peek(count, column)
            enough = 2 * present > rows * columns
            small[y, x] = np.uint32(block + present // 2) // np.uint32(present) if enough else NO_DATA


@kernel("void(i2[:,:,::1], i2[:,:,::1], i2[:,::1], f8[:,:,::1])")
def correlate(patches: Array, areas: Array, band: Array, scores: Array) -> None:
    """The normalised correlation of each PATCH square at every place in its area.

    Values are within 2,000 of zero, so that no sum overflows. `band` is (an area's rows, PATCH), for work.
    """
    count, height, width = scores.shape
    stride, pixels = areas.shape[2], PATCH * PATCH
    for n in range(count):
        patch, area = patches[n], areas[n]
        own = own_squares = 0
        for at in range(pixels):
            own += v.peek(patch, at)
            own_squares += v.peek(patch, at) ** 2
        for x in range(width):
            for row in range(len(band)):  # in the band, every square is contiguous
                for column in range(PATCH):
                    v.poke(band, row * PATCH + column, v.peek(area, row * stride + x + column))
            for y in range(height):
                products = squares = total = np.int32(0)
                for at in range(patch.size):
                    value = v.peek(band, y * PATCH + at)
                    products = np.int32(products + value * v.peek(patch, at))
                    squares = np.int32(squares + value * value)
                    total = np.int32(total + value)
                spread = float(pixels * own_squares - own**2) * float(pixels * squares - np.int64(total) ** 2)
                scores[n, y, x] = (pixels * products - own * total) / math.sqrt(max(spread, 1))


@kernel("void(u2[:,::1], i4[:,::1], i4[:,::1], u2[:,::1])")
def move_rows(grey: Array, sources: Array, weights: Array, moved: Array) -> None:
    """Each RUN of `moved` is read at that row of `grey`, given in steps of 1 / len(weights).

    `weights` has four taps that add up to 256. A tap without data takes the nearest one's value.
    """
    height, width = moved.shape
    phases = len(weights)
    for y in range(height):
        for run in range(sources.shape[1]):
            row, phase = divmod(v.peek(sources, y * sources.shape[1] + run), phases)
            start = row * width + run * RUN
            nearest = start + (width if 2 * phase > phases else 0)
            taps = weights[phase, 0], weights[phase, 1], weights[phase, 2], weights[phase, 3]
            for x in range(RUN):
                centre, total = np.int32(v.peek(grey, nearest + x)), np.int32(128)
                for tap in range(4):
                    value = np.int32(v.peek(grey, start + (tap - 1) * width + x))
                    total = np.int32(total + taps[tap] * (centre if value == NO_DATA else value))
                mixed = min(max(int(total) >> 8, NO_DATA + 1), 65535)
                v.poke(moved, y * width + run * RUN + x, NO_DATA if centre == NO_DATA else mixed)
