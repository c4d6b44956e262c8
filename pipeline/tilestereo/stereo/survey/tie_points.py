"""Tie points, which tell how far out of line the rows are: small patches are sought in two dimensions.

Normalised cross-correlation finds a patch to a whole pixel, and least squares to a fraction of a row.
"""

import math
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from tilestereo.arrays import Array
from tilestereo.grid import Box
from tilestereo.mrf.units import SUBPIXEL
from tilestereo.stereo.neighbourhoods import over_square
from tilestereo.stereo.plan import View
from tilestereo.stereo.survey import tuning
from tilestereo.stereo.survey.kernels import correlation, least_squares
from tilestereo.stereo.survey.kernels.correlation import PATCH
from tilestereo.stereo.survey.strips import absolute_steps
from tilestereo.stereo.survey.tuning import TieSearch
from tilestereo.stereo.units import ABSENT, NO_DATA

PATCH_RADIUS = PATCH // 2 + 1  # pixels around a point that its patch needs; the blur takes one


class TieOffsets(NamedTuple):
    """The vertical offsets of some points, as float64."""

    offsets: Array  # rows by which each lies lower in RIGHT
    weights: Array  # up to 1, and 0 for a point that was not found
    misfits: Array  # the share of each patch's variance that the other view does not explain
    columns: Array  # whole columns by which each lies to the right of where it was sought


class Windows(NamedTuple):
    """The windows around some points, as `correlation.cut_out` makes them."""

    grey: Array  # int16 (points, height, width)
    complete: Array  # bool: whether all of a window has data


def has_data_around(grey: Array, radius: int) -> Array:
    """Returns where all pixels within `radius` lie inside the array and have data."""
    has_data: Array = over_square(np.minimum, np.pad(grey, radius), radius) != NO_DATA
    return has_data


def match_preference(coarse: Array) -> Array:
    """Returns as int32 how well each pixel of a coarse map suits a tie point, or 0 if it has no match.

    Any match can give one, but those away from edges in depth are far better.
    """
    padded = np.pad(coarse, 1, constant_values=ABSENT)
    spread = over_square(np.maximum, padded, 1) - over_square(np.minimum, padded, 1)
    is_level = spread <= tuning.LEVEL_SPREAD * SUBPIXEL
    preference = np.where(is_level, np.int32(tuning.LEVEL_PREFERENCE), np.int32(1))
    preference[coarse == ABSENT] = 0
    return preference


def corners(grey: Array, preference: Array, count: int) -> tuple[Array, Array]:
    """Returns the rows and columns of well-spread pixels at which the image changes most in both directions.

    Args:
        grey: uint16 (height, width).
        preference: int32 of the same shape, which multiplies each pixel's score. Zero rules a pixel out.
        count: About how many pixels to choose. The best is taken in each square of a lattice.
    """
    across = absolute_steps(grey, axis=1)
    down = absolute_steps(grey, axis=0)
    to_both_sides = across + np.roll(across, -1, axis=1)
    up_and_down = down + np.roll(down, -1, axis=0)
    scores = np.minimum(to_both_sides, up_and_down) * preference

    side = max(tuning.MIN_POINT_SPACING, math.isqrt(grey.size // count) + 1)
    scores = np.pad(scores, [(0, -length % side) for length in scores.shape])
    rows = scores.shape[0] // side
    columns = scores.shape[1] // side
    squares = scores.reshape(rows, side, columns, side).swapaxes(1, 2).reshape(rows, columns, side**2)
    row, column = np.nonzero(squares.any(axis=2))
    dy, dx = np.divmod(squares.argmax(axis=2)[row, column], side)
    return row * side + dy, column * side + dx


def read_windows(read: Callable[[Box], Array], ys: Array, xs: Array, rows: int, columns: int) -> Windows:
    """Returns each point's patch, with so many more rows and columns on every side."""
    radius_down = PATCH_RADIUS + rows
    radius_across = PATCH_RADIUS + columns
    points = Box(int(ys.min()), int(xs.min()), int(ys.max()) + 1, int(xs.max()) + 1)
    grey = read(points.grown(radius_down, radius_across))
    top_lefts = ((ys - points.top) * grey.shape[1] + xs - points.left).astype(np.int64)
    work = np.empty((2 * radius_down, 2 * radius_across), np.int32)
    windows = np.empty((len(ys), PATCH + 2 * rows, PATCH + 2 * columns), np.int16)
    complete = np.empty(len(ys), bool)
    correlation.cut_out(grey, top_lefts, work, windows, complete)
    return Windows(windows, complete)


def correlations(patches: Array, areas: Array) -> Array:
    """Returns float32 (points, rows, columns): each patch's correlation at every position in its area."""
    count, height, width = areas.shape
    rows = height - PATCH + 1
    columns = width - PATCH + 1
    band = np.empty((height, PATCH), np.int16)
    table = np.zeros((height + 1, width + 1), np.int64)
    variances = np.empty(rows * columns, np.float32)
    scores = np.empty((count, rows * columns), np.float32)
    correlation.correlate(patches, areas, band, table, variances, scores)
    return scores.reshape(count, rows, columns)


def row_fractions(patches: Array, areas: Array, rows: Array, columns: Array) -> Array:
    """Returns the fraction of a row by which each patch lies below this position in its area.

    A regression is used because a slanted surface would bias the peak of the correlation.

    Returns:
        (3, points): the fractions, and the weights and misfits of `TieOffsets`.
    """
    starts = (rows * areas.shape[2] + columns).astype(np.int64)
    work = np.zeros((least_squares.WORK_ROWS, PATCH**2), np.int16)
    products = np.empty((len(patches), least_squares.TERMS, least_squares.TERMS))
    least_squares.regress(patches, areas, starts, work, products)
    gradient_square = products[:, least_squares.SHIFT_DOWN, least_squares.SHIFT_DOWN]
    covariance = products[:, least_squares.SHIFT_DOWN, least_squares.DIFFERENCE]
    difference_square = products[:, least_squares.DIFFERENCE, least_squares.DIFFERENCE]
    residual_square = difference_square - covariance**2 / gradient_square
    misfits = residual_square / 2  # of one view
    precision = gradient_square / (misfits + tuning.MIN_PATCH_NOISE)
    weights = np.minimum(precision / tuning.FULL_WEIGHT_PRECISION, 1)
    return np.stack([covariance / gradient_square, weights, misfits])


def measure(
    read: Callable[[View, Box], Array], ys: Array, xs: Array, right_xs: Array, search: TieSearch
) -> TieOffsets:
    """Seeks points of LEFT in RIGHT, and returns their vertical offsets.

    Args:
        read: Returns any box of either view, as uint16.
        ys: The points' rows.
        xs: Their columns in LEFT.
        right_xs: The columns of RIGHT around which they are sought.
        search: How far to look, and how clearly the best match must lead.
    """
    if not ys.size:
        return TieOffsets(*np.empty((len(TieOffsets._fields), 0)))
    patches, complete = read_windows(lambda box: read("left", box), ys, xs, 0, 0)
    areas = read_windows(lambda box: read("right", box), ys, right_xs, search.rows, search.columns).grey
    scores = correlations(patches, areas)

    points = np.arange(len(ys))
    best_by_row = scores.max(axis=2)
    row = best_by_row.argmax(axis=1)
    column = scores[points, row].argmax(axis=1)
    best = best_by_row[points, row]
    is_rival_row = np.abs(np.arange(best_by_row.shape[1]) - row[:, None]) >= tuning.RIVAL_DISTANCE
    rival = best_by_row.max(axis=1, where=is_rival_row, initial=-1)

    # A peak on the edge of the area may belong to a higher one outside it.
    is_inside = (np.abs(row - search.rows) < search.rows) & (np.abs(column - search.columns) < search.columns)
    leads = 1 - rival > search.rival_ratio * (1 - best) + tuning.RIVAL_MARGIN
    found = complete & is_inside & (best > tuning.MIN_CORRELATION) & leads

    refined = np.zeros((3, len(ys)))
    refined[:, found] = row_fractions(patches[found], areas[found], row[found], column[found])
    fractions, weights, misfits = refined
    weights[np.abs(fractions) >= 1] = 0
    return TieOffsets(row - search.rows + fractions, weights, misfits, column - search.columns)
