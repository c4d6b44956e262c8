"""Interpolates across narrow gaps in the data."""

from tilestereo.arrays import Array
from tilestereo.simd.jit import inline, kernel
from tilestereo.stereo.units import NO_DATA


@inline
def _bridge_line(line: Array, widest: int) -> None:
    """Fills each gap of up to `widest` pixels between two with data, in a straight line."""
    last = -widest - 2  # the latest pixel with data
    for at in range(len(line)):
        if line[at] == NO_DATA:
            continue
        steps = at - last
        if 1 < steps <= widest + 1:
            for step in range(1, steps):
                line[last + step] = (line[last] * (steps - step) + line[at] * step) // steps
        last = at


@kernel("void(u2[:,::1], i8)")
def bridge(grey: Array, widest: int) -> None:
    """Fills gaps of up to `widest` pixels in place: along the rows, and then down the columns."""
    for y in range(grey.shape[0]):
        _bridge_line(grey[y], widest)
    for x in range(grey.shape[1]):
        _bridge_line(grey[:, x], widest)
