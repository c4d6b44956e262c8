"""Turns the disparities that were seen in some cells into a label window for every cell.

What was seen takes two forms, both int32 and in whole pixels:

- Spans are rows of (cell row, cell column, lowest disparity, highest disparity).
- Bounds are (2, cell rows, cell columns): each cell's lowest disparity, and its highest one negated, so that
  one minimum widens both.
"""

from typing import NamedTuple

import numpy as np

from tilestereo.grid import Box
from tilestereo.mrf.label_windows import Integers
from tilestereo.stereo.survey import tuning

GROUP = max(tuning.SQUARE_OVERHEADS)  # cells along the side of the largest square that shares a window
_EMPTY = 2**30  # both bounds of a cell in which nothing was seen


class CellWindows(NamedTuple):
    """The label window of each cell."""

    first: Integers  # its lowest label
    labels: Integers  # how many it holds


def to_bounds(spans: Integers, cells: Box) -> Integers:
    """Returns the bounds of a box of cells. Spans may share a cell, and those outside the box are ignored."""
    height, width = cells.shape
    rows, columns, lows, highs = spans.T
    rows = rows - cells.top
    columns = columns - cells.left
    inside = (rows >= 0) & (rows < height) & (columns >= 0) & (columns < width)
    indices = rows[inside] * width + columns[inside]  # one flat index is four times as fast as two
    bounds = np.full((2, height, width), _EMPTY, np.int32)
    np.minimum.at(bounds[0].reshape(-1), indices, lows[inside])
    np.minimum.at(bounds[1].reshape(-1), indices, -highs[inside])
    return bounds


def cell_spans(rows: Integers, columns: Integers, disparities: Integers) -> Integers:
    """Returns one span for each cell that has any of these disparities, given the cell of each."""
    if not len(rows):
        return np.empty((0, 4), np.int32)
    cells = Box(int(rows.min()), int(columns.min()), int(rows.max()) + 1, int(columns.max()) + 1)
    single = np.stack([rows, columns, disparities, disparities], axis=1).astype(np.int32)
    lows, negated_highs = to_bounds(single, cells)
    seen = lows != _EMPTY
    seen_rows, seen_columns = np.nonzero(seen)
    spans = np.stack(
        [seen_rows + cells.top, seen_columns + cells.left, lows[seen], -negated_highs[seen]], axis=1
    )
    return spans.astype(np.int32)


def _widened(bounds: Integers) -> Integers:
    """Returns bounds in which each cell also holds those of its eight neighbours."""
    for _ in range(2):  # each axis in turn
        wider = bounds.copy()
        np.minimum(wider[:, 1:], bounds[:, :-1], out=wider[:, 1:])
        np.minimum(wider[:, :-1], bounds[:, 1:], out=wider[:, :-1])
        bounds = wider.swapaxes(1, 2)
    return bounds


def fill_and_spread(bounds: Integers, otherwise: tuple[int, int]) -> Integers:
    """Gives empty cells the nearest bounds, and then widens each cell's by those around it.

    If all cells are empty, they get the span `otherwise`.
    """
    empty = bounds == _EMPTY
    if empty.all():
        low, high = otherwise
        return np.broadcast_to(np.array([low, -high], np.int32)[:, None, None], bounds.shape)
    while empty.any():
        bounds = np.where(empty, _widened(bounds), bounds)
        empty = bounds == _EMPTY
    for _ in range(tuning.WINDOW_SPREAD):
        bounds = _widened(bounds)
    return bounds


def with_margins(low: Integers, high: Integers, unit: int, most: int) -> CellWindows:
    """Returns windows that hold these spans of disparities with a margin.

    Little is added past zero, which for most cameras is infinitely far: only false matches would use it.

    Args:
        low: The lowest disparity of each span.
        high: The highest.
        unit: Labels cost time in multiples of this, so a window gets a few more if they are free.
        most: The most labels that a window may have.
    """
    margin = tuning.WINDOW_MARGIN + (high - low) // tuning.SPAN_PER_MARGIN_LABEL
    lowest_allowed = np.minimum(low, 0) * tuning.NEAR_ZERO_PERCENT // 100 - tuning.WINDOW_MARGIN
    highest_allowed = np.maximum(high, 0) * tuning.NEAR_ZERO_PERCENT // 100 + tuning.WINDOW_MARGIN
    floor = np.maximum(low - margin, lowest_allowed)
    ceiling = np.minimum(high + margin, highest_allowed)

    wanted = ceiling - floor + 1
    padding = np.minimum(-wanted % unit, tuning.MAX_WINDOW_PADDING)
    labels = np.minimum(np.maximum(wanted + padding, tuning.LEAST_LABELS), most)

    # The window is centred, unless the padding would then reach further past zero.
    centred = (floor + ceiling + 1 - labels) // 2
    first_if_positive = np.maximum(centred, np.minimum(floor, 0))
    first_if_negative = np.minimum(centred, np.maximum(ceiling, 0) + 1 - labels)
    return CellWindows(np.where(low + high >= 0, first_if_positive, first_if_negative), labels)


def cheapest_windows(bounds: Integers, unit: int, most: int) -> CellWindows:
    """Returns the windows of up to GROUP x GROUP cells, shared in squares of the size that costs least.

    No cell of `bounds` may be empty. `unit` and `most` are those of `with_margins`.
    """
    _, rows, columns = bounds.shape
    padded = np.pad(bounds, [(0, 0), (0, GROUP - rows), (0, GROUP - columns)], "edge")

    def shared_in_squares(side: int) -> CellWindows:
        by_square = padded.reshape(2, GROUP // side, side, GROUP // side, side).min(axis=(2, 4))
        low, negated_high = by_square.repeat(side, axis=1).repeat(side, axis=2)[:, :rows, :columns]
        return with_margins(low, -negated_high, unit, most)

    choices = {side: shared_in_squares(side) for side in tuning.SQUARE_OVERHEADS}

    def cost(side: int) -> float:
        in_whole_units = -(-choices[side].labels // unit) * unit
        return float(in_whole_units.mean()) + tuning.SQUARE_OVERHEADS[side]

    return choices[min(choices, key=cost)]
