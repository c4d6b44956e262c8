"""Sums of table entries, which `stereo.confidence` takes for log odds."""

from tilestereo.stereo.kernels import vectors as v
from tilestereo.stereo.kernels.jit import kernel
from tilestereo.stereo.units import Array


@kernel("void(u1[:,::1], i8, i8, i2[::1], i2[:,::1])")
def add_entries(feature: Array, top: int, left: int, table: Array, odds: Array) -> None:
    """`odds` lies at `top` and `left` in `feature`."""
    height, width = odds.shape
    for y in range(height):
        first = (top + y) * feature.shape[1] + left
        for x in range(width):
            entry = v.peek(table, v.peek(feature, first + x))
            v.poke(odds, y * width + x, v.peek(odds, y * width + x) + entry)


@kernel("void(i2[::1], i8, f4[::1], f4[::1])")
def look_up(odds: Array, shift: int, curve: Array, result: Array) -> None:
    """Zero is the middle of `curve`, whose ends hold for all beyond."""
    for at in range(odds.size):
        result[at] = curve[max(0, min((odds[at] >> shift) + curve.size // 2, curve.size - 1))]
