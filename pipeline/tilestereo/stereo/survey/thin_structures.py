"""Finds thin structures, which reduction wipes out, at full size on every second row.

Pixels that the coarse disparities do not explain vote, cell by cell, for other disparities at which they meet
pixels of RIGHT that are unexplained too. A disparity that stands out is then tested for a connected shape.

Votes are int16 (cell rows, cell columns, THIN_LABELS). A cell's label l stands for the disparity `top - l`,
where `tops` has the highest disparity that each cell can vote for.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from tilestereo.arrays import Array
from tilestereo.grid import Box
from tilestereo.mrf.label_windows import CELL
from tilestereo.simd.lanes import LANES, WIDE
from tilestereo.stereo.matching.kernels.census import GRADIENT, PRESENT
from tilestereo.stereo.neighbourhoods import over_square
from tilestereo.stereo.survey import tuning
from tilestereo.stereo.survey.kernels import thin_structures as kernels
from tilestereo.stereo.survey.kernels.pixel_costs import BLOCK, BLOCK_ROWS
from tilestereo.stereo.survey.pixel_costs import CostMap, cost_map_of, lower_costs, read_cost_map
from tilestereo.stereo.survey.tuning import KNOWN_DISTANCE, THIN_LABELS
from tilestereo.stereo.units import IMAGE_REACH

_BLOCKS_A_CELL = CELL // BLOCK  # along one side
_ZERO_GRADIENT = 128  # in the plane GRADIENT


class _Peak(NamedTuple):
    """A cell, and the label that stands out in its votes."""

    row: int
    column: int
    label: int


def _masked(values: Array, keep: Array, out: Array | None = None) -> Array:
    """Returns `np.where(keep, values, 0)`. On masks as irregular as these, a product is many times faster."""
    masked: Array = np.multiply(values, keep.view(np.uint8), out=out)
    return masked


def _common_sign(guide: Array) -> int:
    """Returns 1 or -1 if the disparities all have that sign and are mostly well away from zero, or else 0."""
    percentiles = np.array([tuning.ONE_SIDED_STRAY_PERCENT, 50, 100 - tuning.ONE_SIDED_STRAY_PERCENT])
    low, median, high = np.sort(guide, None)[percentiles * guide.size // 100].tolist()
    if median >= tuning.ONE_SIDED_DISPARITY and low > -KNOWN_DISTANCE:
        return 1
    if median <= -tuning.ONE_SIDED_DISPARITY and high < KNOWN_DISTANCE:
        return -1
    return 0


def _top_disparities(centres: Array, sign: int) -> Array:
    """Returns the highest disparity for which each cell can vote, given the coarse one at its centre.

    Where disparities have one sign, nearer things lie further from zero, so the labels move that way.
    """
    outwards = np.maximum(tuning.MIN_OUTWARD_SHIFT, THIN_LABELS // 2 - np.abs(centres))
    tops: Array = centres + THIN_LABELS // 2 + sign * outwards
    return tops


def _excuse_unmatchable(left: CostMap, right: CostMap, guide: Array) -> None:
    """Sets LEFT's cost to zero in each block whose centre meets no data in RIGHT at the guide's disparity.

    Such pixels are unexplained too, and in a wide border of them chance would find things.
    """
    height, width = left.cost.shape
    rows = np.arange(BLOCK_ROWS // 2, height, BLOCK_ROWS)
    right_columns = np.arange(BLOCK // 2, width, BLOCK) - guide - right.origin
    has_counterpart = right.features[PRESENT, rows[:, None], right_columns]
    by_block_row = left.cost.reshape(len(rows), BLOCK_ROWS, width)
    _masked(by_block_row, has_counterpart.repeat(BLOCK, axis=1)[:, None], out=by_block_row)


def _vote(left: CostMap, right: CostMap, tops: Array) -> Array:
    """Returns the votes of LEFT's unexplained pixels, smoothed over the labels by (1, 2, 1).

    It overwrites RIGHT's plane PRESENT.
    """
    _masked(right.features[GRADIENT], right.cost > tuning.EXPLAINED_COST, out=right.features[PRESENT])
    cell_lefts = np.arange(0, left.cost.shape[1], CELL)
    starts = (cell_lefts - tops - right.origin).astype(np.int32, "C")
    voters = np.empty(CELL * CELL // 2, np.int32)
    pending = np.zeros(THIN_LABELS, np.uint8)
    votes = np.zeros((*tops.shape, THIN_LABELS), np.int16)
    data = right.data_columns
    kernels.vote(
        left.features, right.features, left.cost, starts, data.start, data.stop, voters, pending, votes
    )
    smoothed: Array = votes + votes
    smoothed[:, :, 1:] += votes[:, :, :-1]
    smoothed[:, :, :-1] += votes[:, :, 1:]
    return smoothed


def _background_votes(votes: Array) -> Array:
    """Returns for each cell the number of votes that a label can get without meaning anything."""
    ordered = np.sort(votes[:, :, ::2].astype(np.int32), axis=2)
    percentile = ordered[:, :, ordered.shape[2] * tuning.BACKGROUND_PERCENTILE // 100]
    return np.asarray(percentile + tuning.STRAY_VOTES)


def _labels_between(tops: Array, low: Array | int, high: Array | int) -> Array:
    """Returns a mask, shaped like the votes, of the labels whose disparities are from `low` to `high`."""

    def label_of(disparity: Array | int) -> Array:
        clipped: Array = np.minimum(np.maximum(tops - disparity, -1), THIN_LABELS)
        return clipped.astype(np.int16)[:, :, None]

    labels = np.arange(THIN_LABELS, dtype=np.int16)
    between: Array = (labels >= label_of(high)) & (labels <= label_of(low))
    return between


def _peaks(votes: Array, background: Array) -> Iterator[_Peak]:
    """Yields the few cells whose best label stands out most from their background, the highest first."""
    heights = votes.max(axis=2) / background
    for index in np.argsort(-heights, axis=None, kind="stable")[: tuning.MAX_PEAKS]:
        row, column = divmod(int(index), votes.shape[1])
        if heights[row, column] > tuning.MIN_PEAK_RATIO:
            yield _Peak(row, column, int(votes[row, column].argmax()))


def _shape_score(left: CostMap, right: CostMap, area: Box, disparity: int) -> int:
    """Returns how much cost the strokes in an area of LEFT's map save at this disparity."""
    shift = -disparity - right.origin
    work = np.empty((2, *area.shape), np.int16)
    new_costs = np.empty(WIDE, np.uint8)
    total = kernels.stroke_gains(
        left.features, right.features, left.cost, right.cost, area.top, area.left, shift, work, new_costs
    )
    return total // kernels.STROKE_PIXELS


def _is_distinct_shape(left: CostMap, right: CostMap, area: Box, disparity: int, needed: int) -> bool:
    """Returns whether an area's shape scores `needed` at this disparity, beyond what it does to either side.

    Blank patches and long, nearly level edges resemble each other at any disparity, and so tell none.
    """
    score = _shape_score(left, right, area, disparity)
    if score < needed:
        return False
    beside = (disparity - tuning.RIVAL_SHIFT, disparity + tuning.RIVAL_SHIFT)
    rival = max(_shape_score(left, right, area, other) for other in beside)
    return score >= needed + tuning.RIVAL_WEIGHT * rival


def _is_repeat(right: CostMap, area: Box, disparity: int, lowest: int, highest: int) -> bool:
    """Returns whether what an area meets at `disparity` is a copy of RIGHT at a known one, as in a mosaic.

    The known disparities are those from `lowest` to `highest`.
    """

    def profile(low: int, high: int) -> Array:
        """Returns the column sums of the gradients that the area meets at these disparities."""
        columns = slice(area.left - high - right.origin, area.right - low - right.origin)
        gradients = right.features[GRADIENT, area.top : area.bottom, columns]
        return np.asarray((gradients.astype(np.int32) - _ZERO_GRADIENT).sum(axis=0))

    met = profile(disparity, disparity)
    at_known = sliding_window_view(profile(lowest, highest), len(met))
    smallest_difference = np.abs(at_known - met).sum(axis=1).min()
    return bool(smallest_difference < tuning.REPEAT_DIFFERENCE * np.abs(met).sum())


def find(
    left_grey: Array, read_right: Callable[[int, int], Array], right_columns: range, guide: Array
) -> Array:
    """Finds the structures in a piece of LEFT whose disparities the coarse match has missed.

    All coordinates count from the piece's top left, without its halo.

    Args:
        left_grey: uint16, whole cells with a halo of IMAGE_REACH.
        read_right: Returns the same rows of RIGHT from one column to before another, with that halo.
        right_columns: The columns that RIGHT has.
        guide: The coarse disparity of every block, in whole pixels.

    Returns:
        int64 rows of (y, x, disparity), at the centre of each cell in which something was found.
    """
    width = left_grey.shape[1] - 2 * IMAGE_REACH
    by_cell = guide.reshape(-1, _BLOCKS_A_CELL, width // CELL, _BLOCKS_A_CELL)
    lows = by_cell.min(axis=(1, 3))
    highs = by_cell.max(axis=(1, 3))
    sign = _common_sign(guide)
    tops = _top_disparities(by_cell[:, _BLOCKS_A_CELL // 2, :, _BLOCKS_A_CELL // 2], sign)

    highest_met = max(int(tops.max()) + tuning.RIVAL_SHIFT, int(highs.max()) + LANES)
    lowest_met = min(int(tops.min()) - THIN_LABELS - tuning.RIVAL_SHIFT, int(lows.min()) - LANES)
    left = cost_map_of(left_grey)
    right = read_cost_map(read_right, range(-highest_met, width - lowest_met), right_columns)
    lower_costs(left, right, guide, every_pixel=False)
    _excuse_unmatchable(left, right, guide)
    votes = _vote(left, right, tops)
    background = _background_votes(votes)

    # Votes do not count past zero if all else has one sign, nor near the disparities of the cells around.
    local_lows = over_square(np.minimum, np.pad(lows, 1, "edge"), 1)
    local_highs = over_square(np.maximum, np.pad(highs, 1, "edge"), 1)
    possible = _labels_between(tops, 0 if sign > 0 else tops - THIN_LABELS, 0 if sign < 0 else tops)
    known_nearby = _labels_between(tops, local_lows - KNOWN_DISTANCE, local_highs + KNOWN_DISTANCE)
    votes = _masked(votes, possible & ~known_nearby)

    # Disparities that are new to the whole piece are ranked apart, so that others cannot crowd them out.
    lowest = int(lows.min()) - KNOWN_DISTANCE
    highest = int(highs.max()) + KNOWN_DISTANCE
    known_in_piece = _labels_between(tops, lowest, highest)
    new_peaks = _peaks(_masked(votes, ~known_in_piece), background)
    other_peaks = _peaks(_masked(votes, known_in_piece), background)

    structures = []
    for row, column, label in [*new_peaks, *other_peaks]:
        y = row * CELL + CELL // 2
        x = column * CELL + CELL // 2
        disparity = int(tops[row, column]) - label
        area = Box((y - CELL) // 2, x - CELL, (y + CELL) // 2, x + CELL).clipped(Box(0, 0, *left.cost.shape))
        distance = max(local_lows[row, column] - disparity, disparity - local_highs[row, column])
        needed = tuning.MIN_SHAPE_SCORE + tuning.SHAPE_SCORE_PER_LABEL * distance
        if not _is_distinct_shape(left, right, area, disparity, needed):
            continue
        if known_in_piece[row, column, label] or not _is_repeat(right, area, disparity, lowest, highest):
            structures.append((y, x, disparity))
    return np.array(structures, np.int64).reshape(-1, 3)
