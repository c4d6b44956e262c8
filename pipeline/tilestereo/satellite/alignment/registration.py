"""Finds the shift in three dimensions between two rasters of heights on one grid.

A task takes the evidence of one window, and the driver pools it. docs/design/pointing.md has the method.
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from tilestereo.arrays import Array
from tilestereo.satellite.alignment import relief, tuning
from tilestereo.satellite.alignment.relief import Sideways


class Shift(NamedTuple):
    """What to add to the moving raster."""

    rows: float  # cells
    columns: float
    up: float  # metres


class Fit(NamedTuple):
    """How well two rasters agree once one is moved."""

    misfit: float  # metres: the median difference
    spread: float  # metres: the median distance of the moving heights from their own median
    is_sideways: bool  # whether the relief has fixed any direction


class Evidence(NamedTuple):
    """What one window says of the shift."""

    sideways: Sideways
    cells: int  # that both rasters have, at that shift
    rises: Array  # evenly spaced quantiles of the fixed heights less the moving ones, at that shift
    slope: Array  # (2): metres by which the ground rises a row, and a column
    spread: float  # as `Fit` has it


def evidence(moving: Array, fixed: Array, reach: int) -> Evidence:
    """Compares two windows of heights in metres, with NaN for holes, up to `reach` cells apart each way."""
    moving, fixed = (np.where(np.isfinite(each), each, np.nan).astype(np.float32) for each in (moving, fixed))
    spread = _spread(moving)
    slope = relief.slope_of(fixed)
    rows, columns = np.ogrid[: len(fixed), : fixed.shape[1]]
    # Without the plane that they share, a hole's edge is no step in a smoothed raster.
    plane = (slope[0] * rows).astype(np.float32) + (slope[1] * columns).astype(np.float32)
    moving -= plane
    fixed -= plane
    sideways = relief.sideways_shift(moving, fixed, reach)
    rises = relief.moved(fixed, sideways.shift) - moving
    rises = np.sort(rises[np.isfinite(rises)])
    picks = (np.arange(tuning.QUANTILES) + 0.5) * len(rises) / tuning.QUANTILES
    quantiles = rises[picks.astype(int)] if rises.size else rises
    return Evidence(sideways, len(rises), quantiles + slope @ sideways.shift, slope, spread)


def _spread(heights: Array) -> float:
    """Returns the median distance of a sample of the heights from their median, or 0 if there are none."""
    known = heights[::4, ::4][np.isfinite(heights[::4, ::4])]
    return float(np.median(np.abs(known - np.median(known)))) if known.size else 0


def shift_from(windows: Sequence[Evidence]) -> Shift | None:
    """Returns the shift on which most windows agree, or None if the rasters share too few cells.

    It has no part in a direction that the relief does not fix.
    """
    windows = [window for window in windows if window.cells]
    if sum(window.cells for window in windows) < tuning.LEAST_CELLS:
        return None
    windows = _agreeing(windows)
    shift = _pooled([window.sideways for window in windows])
    rises = [window.rises + window.slope @ (shift - window.sideways.shift) for window in windows]
    weights = np.repeat([window.cells for window in windows], tuning.QUANTILES)
    rows, columns = (shift + 0.0).tolist()
    return Shift(rows, columns, relief.mode_of(np.concatenate(rises), weights))


def fit_of(windows: Sequence[Evidence], shift: Shift) -> Fit:
    """Returns what remains after the shift that these windows have given."""
    windows = [window for window in windows if window.cells]
    differences = np.abs(np.concatenate([window.rises for window in windows]) - shift.up)
    weights = np.repeat([window.cells for window in windows], tuning.QUANTILES)
    misfit = np.quantile(differences, 0.5, weights=weights, method="inverted_cdf")
    spread = np.average([window.spread for window in windows], weights=[window.cells for window in windows])
    return Fit(float(misfit), float(spread), any(window.sideways.directions.size for window in windows))


def _agreeing(windows: Sequence[Evidence]) -> list[Evidence]:
    """Returns the windows whose relief allows the shift that most cells allow."""
    found = [window.sideways for window in windows]
    # Two ridges fix a shift that neither does alone.
    trials = [each.shift for each in found if each.directions.size] + [_pooled(found)]
    allows = np.array([[each.allows(trial) for each in found] for trial in trials])
    votes = allows @ [window.cells * len(window.sideways.directions) for window in windows]
    return [window for window, agrees in zip(windows, allows[votes.argmax()], strict=True) if agrees]


def _pooled(found: Sequence[Sideways]) -> Array:
    """Returns the weighted mean shift, (2), along the directions in which it is more than noise."""
    directions = np.concatenate([each.directions for each in found])
    lengths = np.concatenate([each.directions @ each.shift for each in found])
    sigmas = np.concatenate([each.sigmas for each in found])
    spreads, axes = np.linalg.eigh(directions.T @ directions)
    axes = axes[:, spreads > min(tuning.LEAST_SPREAD * spreads.max(), tuning.AMPLE_SPREAD)]

    terms = directions @ axes / sigmas[:, None]
    precisions, turn = np.linalg.eigh(terms.T @ terms)
    parts = turn.T @ terms.T @ (lengths / sigmas) / precisions
    errors = precisions**-0.5
    is_known = (errors < tuning.SMALL_ERROR) | (np.abs(parts) > tuning.SHIFT_SIGMAS * errors)
    shift: Array = axes @ turn @ (parts * is_known)
    return shift
