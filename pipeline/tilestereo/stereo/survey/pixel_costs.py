"""The matching cost of each full-size pixel near the coarse disparities, on every second row.

A guide is a map of whole disparities, with one for every block of BLOCK x BLOCK pixels of LEFT.
"""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from tilestereo.arrays import Array
from tilestereo.simd.lanes import LANES, WIDE
from tilestereo.stereo.matching.energy import features_of
from tilestereo.stereo.matching.kernels.census import FEATURES, PRESENT
from tilestereo.stereo.survey import tuning
from tilestereo.stereo.survey.kernels import pixel_costs as kernels
from tilestereo.stereo.survey.kernels.pixel_costs import BLOCK, BLOCK_ROWS
from tilestereo.stereo.units import IMAGE_REACH, SURVEY_BLUR

_ROWS_AT_ONCE = 128  # so many stay in the cache while their features are computed
_HIGHEST_COST = 255


class CostMap(NamedTuple):
    """Every second row of some columns of one view."""

    features: Array  # uint8 (FEATURES, rows, columns), as `features_of` gives them
    cost: Array  # uint8 (rows, columns): the lowest that each pixel has been given
    data_columns: range  # the columns of both arrays outside which there is no data
    origin: int  # the column of LEFT's map that lies where both arrays start, at a disparity of zero


def read_cost_map(read: Callable[[int, int], Array], columns: range, existing: range) -> CostMap:
    """Returns the map of some columns, in which each pixel with data costs what a chance match does.

    Args:
        read: Returns the uint16 grey from one column to before another, with a halo of IMAGE_REACH.
        columns: The columns of the map.
        existing: The columns that the image has. Only those are read.
    """
    first = columns.start
    start = min(max(first, existing.start), columns.stop) - first
    stop = min(max(first, existing.stop), columns.stop) - first
    grey = read(first + start, first + stop)
    height = len(grey) // 2 - IMAGE_REACH
    width = len(columns)

    features = np.empty((FEATURES, height, width), np.uint8)
    features[:, :, :start] = 0
    features[:, :, stop:] = 0
    for top in range(0, height, _ROWS_AT_ONCE):
        rows = grey[2 * top : 2 * (top + _ROWS_AT_ONCE + IMAGE_REACH)]
        features[:, top : top + _ROWS_AT_ONCE, start:stop] = features_of(rows, SURVEY_BLUR, 2)

    memory = np.empty(height * width + WIDE, np.uint8)  # the kernel's last vector runs past the map
    cost = memory[:-WIDE].reshape(height, width)
    np.multiply(features[PRESENT], np.uint8(tuning.CHANCE_COST), out=cost)
    return CostMap(features, cost, range(start, stop), first)


def cost_map_of(grey: Array, origin: int = 0) -> CostMap:
    """Returns the map, as `read_cost_map` makes it, of all but the halo of a window of grey."""
    columns = range(origin, origin + grey.shape[1] - 2 * IMAGE_REACH)
    return read_cost_map(lambda _start, _stop: grey, columns, columns)


def lower_costs(left: CostMap, right: CostMap, guide: Array, *, every_pixel: bool) -> None:
    """Lowers both maps to what each pair of pixels costs at its block's best disparity near the guide.

    That disparity is chosen among LANES, by every pixel of the block's rows or else by every second one.
    """
    block_lefts = np.arange(0, left.cost.shape[1], BLOCK)
    starts = (block_lefts - guide - LANES // 2 - right.origin).astype(np.int32, "C")
    parities = 2 if every_pixel else 1
    outside_block = np.full(WIDE, _HIGHEST_COST, np.uint8)
    outside_block[:BLOCK] = 0
    kernels.lower_costs(left.features, right.features, starts, parities, outside_block, left.cost, right.cost)


def denoised(grey: Array) -> Array:
    """Returns the 3 x 3 mean of uint16 grey at half the contrast, one pixel smaller on each side.

    That takes a sensor's noise out of the mismatch. The noise is white, so BP averages it away at any
    strength. A mean has no data if any of its pixels has none.
    """
    means = np.empty_like(grey[1:-1, 1:-1])
    kernels.denoise(grey, means)
    return means


def _block_means(plane: Array, shape: tuple[int, ...]) -> Array:
    """Returns the mean of a map's plane over each block of a guide of this shape."""
    rows, columns = shape
    column_sums = plane.reshape(rows, BLOCK_ROWS, columns * BLOCK).sum(axis=1, dtype=np.uint16)
    means: Array = column_sums.reshape(rows, columns, BLOCK) @ np.full(BLOCK, 1 / (BLOCK * BLOCK_ROWS))
    return means


def block_costs(left_grey: Array, right_grey: Array, guide: Array, right_origin: int) -> Array:
    """Returns the mean cost of each block at its best disparity near the guide.

    It is NaN for a block that lacks data in either view.

    Args:
        left_grey: uint16, whole blocks with a halo of IMAGE_REACH.
        right_grey: The same rows of RIGHT, with that halo, over all the columns that the blocks can meet.
        guide: A disparity for each block.
        right_origin: The column of `left_grey` at which `right_grey` starts.
    """
    left = cost_map_of(left_grey)
    right = cost_map_of(right_grey, right_origin)
    left.cost[:] = _HIGHEST_COST
    lower_costs(left, right, guide, every_pixel=True)
    columns = np.arange(left.cost.shape[1]) - guide.repeat(BLOCK, axis=1) - right.origin
    has_counterpart = np.take_along_axis(right.features[PRESENT], columns.repeat(BLOCK_ROWS, axis=0), axis=1)
    is_complete = _block_means(left.features[PRESENT] & has_counterpart, guide.shape) == 1
    return np.where(is_complete, _block_means(left.cost, guide.shape), np.nan)
