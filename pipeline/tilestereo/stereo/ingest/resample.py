"""Resamples the copy: reduces it, and takes the vertical offset out of RIGHT. Importing this loads Numba."""

import math
from collections.abc import Callable

import numpy as np

from tilestereo.arrays import Array
from tilestereo.grid import Box
from tilestereo.stereo.ingest import offset_grid
from tilestereo.stereo.ingest.kernels import pixels
from tilestereo.stereo.ingest.kernels.pixels import RUN, TAP_SUM
from tilestereo.stereo.ingest.offset_grid import STEPS
from tilestereo.stereo.units import NO_DATA

_TAP_REACH = 2  # rows beyond the offset


def _cubic_taps() -> Array:
    """Returns int32 (STEPS, 4): the weights of the rows -1, 0, 1 and 2 for each fraction of a row.

    They are those of Keys, "Cubic convolution interpolation for digital image processing" (1981).
    """
    t = np.arange(STEPS) / STEPS
    taps = np.zeros((STEPS, 4))
    taps[:, 0] = (2 * t - t * t - 1) * t / 2
    taps[:, 2] = (4 * t - 3 * t * t + 1) * t / 2
    taps[:, 3] = (t - 1) * t * t / 2
    taps = np.rint(TAP_SUM * taps)
    taps[:, 1] = TAP_SUM - taps.sum(axis=1)  # so that the sum is exact after rounding
    return taps.astype(np.int32)


_TAPS = _cubic_taps()


def align_rows(read: Callable[[Box], Array], box: Box, grid: Array, shape: tuple[int, int]) -> Array:
    """Returns a window of RIGHT with the vertical offset taken out, as uint16.

    A pixel's value does not depend on the window in which it is read. At a step of the offset it has no data.

    Args:
        read: Returns any box of RIGHT as it is, as uint16.
        box: The window.
        grid: The grid of `offset_grid`, in pixels.
        shape: RIGHT's shape.
    """
    # Whole runs, counted from the image's first column. Each moves by the offset at its middle.
    left = box.left // RUN * RUN
    right = -(-box.right // RUN) * RUN
    runs = Box(box.top, left, box.bottom, right)
    rows = np.arange(box.top, box.bottom)
    middles = np.arange(left + RUN // 2, right, RUN)
    offsets = np.rint(offset_grid.at_crossings(grid, shape, rows, middles) * STEPS)

    source = runs.grown(math.ceil(np.abs(offsets).max(initial=0) / STEPS) + _TAP_REACH, 0)
    source_rows = (offsets + (rows[:, None] - source.top) * STEPS).astype(np.int32, "C")
    moved = np.empty(runs.shape, np.uint16)
    pixels.move_rows(read(source), source_rows, _TAPS, moved)
    is_step = offset_grid.at_steps(grid, shape, rows, middles)
    if is_step is not None:
        moved.reshape(*is_step.shape, RUN)[is_step] = NO_DATA
    return moved[box.within(runs)]


def reduced(grey: Array, factors: tuple[int, int]) -> Array:
    """Returns the uint16 mean of each block of `factors` (rows, columns). Partial blocks are dropped."""
    height, width = grey.shape
    rows, columns = factors
    small = np.empty((height // rows, width // columns), np.uint16)
    work = np.empty((2, width), np.int32)
    pixels.reduce(np.ascontiguousarray(grey), rows, columns, work, small)
    return small
