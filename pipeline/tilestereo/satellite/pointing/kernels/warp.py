"""Cuts turned and scaled windows out of an image."""

import math
from typing import Any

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


@kernel("void(u2[:,::1], f8[:,::1], f8[:,::1], u2[:,:,::1])")
def warp(grey: Array, starts: Array, steps: Array, windows: Array) -> None:
    """Fills `windows` by cubic interpolation, with NO_DATA wherever a tap has none or lies outside.

    Args:
        grey: uint16 (any height, any width).
        starts: float64 (2, count): the row and the column in `grey` of each window's first pixel.
        steps: float64 (2, 2): the matrix that takes a window's row and column to those of `grey`.
        windows: uint16 (count, height, width).
    """
    rows, columns = grey.shape
    count, height, width = windows.shape
    for n in range(count):
        for y in range(height):
            for x in range(width):
                row = starts[0, n] + steps[0, 0] * y + steps[0, 1] * x
                column = starts[1, n] + steps[1, 0] * y + steps[1, 1] * x
                level = NO_DATA
                if 1 <= row < rows - 2 and 1 <= column < columns - 2:
                    top = math.floor(row)
                    left = math.floor(column)
                    down = _cubic_taps(row - top)
                    across = _cubic_taps(column - left)
                    total = 0.5
                    darkest = _BRIGHTEST
                    for i in range(4):
                        line = 0.0
                        for j in range(4):
                            value = v.peek(grey, (top + i - 1) * columns + left + j - 1)
                            darkest = min(darkest, value)
                            line += across[j] * value
                        total += down[i] * line
                    if darkest != NO_DATA:
                        level = min(max(math.floor(total), NO_DATA + 1), _BRIGHTEST)
                v.poke(windows, (n * height + y) * width + x, level)
