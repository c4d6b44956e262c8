"""Cuts turned and scaled windows out of an image."""

import math
from typing import Any

import numpy as np

from tilestereo.arrays import Array
from tilestereo.simd import int16 as v
from tilestereo.simd.jit import inline, kernel
from tilestereo.stereo.units import NO_DATA

_BRIGHTEST = 65535


@inline
def _cubic_taps(t: float) -> tuple[Any, Any, Any, Any]:
    """Returns the weights of the pixels -1, 0, 1 and 2 for a fraction of a pixel (Keys, 1981)."""
    first = (2 * t - t * t - 1) * t / 2
    third = (4 * t - 3 * t * t + 1) * t / 2
    fourth = (t - 1) * t * t / 2
    return first, 1 - first - third - fourth, third, fourth


@inline
def _cubic(grey: Array, at: int, down: float, across: float) -> float:
    """Returns the value at fractions of a row and a column beyond a flat index, or -inf near NO_DATA."""
    row_taps = _cubic_taps(down)
    column_taps = _cubic_taps(across)
    total = 0.0
    darkest = _BRIGHTEST
    for i in range(4):
        line = 0.0
        for j in range(4):
            value = v.peek(grey, at + (i - 1) * grey.shape[1] + j - 1)
            darkest = min(darkest, value)
            line += column_taps[j] * value
        total += row_taps[i] * line
    return total if darkest != NO_DATA else -math.inf


@inline
def _linear(grey: Array, at: int, down: float, across: float) -> float:
    """Returns what `_cubic` does, from four pixels."""
    below = at + grey.shape[1]
    a, b = np.int64(v.peek(grey, at)), np.int64(v.peek(grey, at + 1))
    c, d = np.int64(v.peek(grey, below)), np.int64(v.peek(grey, below + 1))
    upper = a + across * (b - a)
    lower = c + across * (d - c)
    return float(upper + down * (lower - upper)) if min(a, b, c, d) != NO_DATA else -math.inf


@kernel("void(u2[:,::1], f8[:,::1], f8[:,::1], b1, u2[:,:,::1])")
def warp(grey: Array, starts: Array, steps: Array, is_cubic: bool, windows: Array) -> None:
    """Fills `windows` by interpolation, with NO_DATA where a tap has none, and within a pixel of the edge.

    Args:
        grey: uint16 (any height, any width).
        starts: float64 (2, count): the row and the column in `grey` of each window's first pixel.
        steps: float64 (2, 2): the matrix that takes a window's row and column to those of `grey`.
        is_cubic: Whether to use 4 x 4 taps, and not 2 x 2.
        windows: uint16 (count, height, width).
    """
    rows, columns = grey.shape
    count, height, width = windows.shape
    for n in range(count):
        for y in range(height):
            first_row = starts[0, n] + steps[0, 0] * y
            first_column = starts[1, n] + steps[1, 0] * y
            for x in range(width):
                row = first_row + steps[0, 1] * x
                column = first_column + steps[1, 1] * x
                value = -math.inf
                if 1 <= row < rows - 2 and 1 <= column < columns - 2:
                    top = int(row)
                    left = int(column)
                    if is_cubic:
                        value = _cubic(grey, top * columns + left, row - top, column - left)
                    else:
                        value = _linear(grey, top * columns + left, row - top, column - left)
                level = int(min(max(value + 0.5, NO_DATA + 1), _BRIGHTEST)) if value > -math.inf else NO_DATA
                v.poke(windows, (n * height + y) * width + x, level)
