"""Stray heights and holes: the kernels against NumPy, and what they make of plain scenes."""

import numpy as np
import pytest

from tilestereo.satellite.surface import fill, tuning
from tilestereo.satellite.surface.tuning import BLOCK

CELL = 0.5
RAYS = [(0, 1), (0, -1), (1, 0), (-1, 0), (1, 1), (-1, -1), (1, -1), (-1, 1)]


def plane(down, across, side=192):
    rows, columns = np.indices((side, side))
    return (100 + down * rows + across * columns).astype(np.float32)


def rough(seed):
    """A noisy slope with blocks on it, and with pinholes and larger holes."""
    rng = np.random.default_rng(seed)
    heights = plane(*rng.uniform(-0.05, 0.05, 2) * seed, 80) + rng.normal(0, 0.2, (80, 80)).astype(np.float32)
    for step in 5, 9, np.nan, np.nan:
        y, x = rng.integers(0, 60, 2)
        heights[y : y + rng.integers(3, 30), x : x + 15] += step
    heights[rng.random(heights.shape) < 0.1] = np.nan
    return heights


def filled(heights):
    return fill.filled(heights, fill.slopes_of(heights), fill.voids_of(heights)[1], CELL)[0]


@pytest.mark.parametrize("seed", range(4))
def test_strays_are_those_that_few_neighbours_bear_out(seed):
    heights = rough(seed)
    slopes = fill.slopes_of(heights)
    down, across, steepness = map(fill.in_cells, slopes)
    allowed = np.maximum(tuning.STRAY_TOLERANCE * CELL, tuning.RUGGED_TOLERANCE * steepness)
    apart = tuning.STRAY_DISTANCE
    agreeing = sum(
        np.abs(np.roll(heights, (-y, -x), (0, 1)) - (heights + down * y + across * x)) < allowed
        for y, x in (apart * np.array(RAYS)).tolist()
    )
    expected = np.where(agreeing >= tuning.LEAST_AGREEING, heights, np.nan)[apart:-apart, apart:-apart]
    expected = np.pad(expected, apart, constant_values=np.nan)
    np.testing.assert_array_equal(fill.without_strays(heights, slopes, CELL), expected)


def from_rays(heights, slopes, in_void, y, x):
    """Returns one cell's new height and its doubt."""
    middles = BLOCK * np.arange(slopes.shape[1]) + BLOCK // 2
    down, across, steepness = (
        np.interp(y, middles, [np.interp(x, middles, row) for row in slope]) for slope in slopes
    )
    reach = tuning.PINHOLE_REACH if in_void else tuning.FILL_REACH
    steps = np.arange(1, min(reach, y, x, len(heights) - 1 - y, len(heights) - 1 - x) + 1)
    met = {}
    for rows, columns in RAYS:
        along = heights[y + steps * rows, x + steps * columns] - steps * (rows * down + columns * across)
        for hit in np.flatnonzero(~np.isnan(along))[:1]:
            met[rows, columns] = along[hit], 1 / (steps[hit] * np.hypot(rows, columns)) ** 2
    is_enclosed = any((-rows, -columns) in met for rows, columns in met)
    if len(met) < len(RAYS) and (in_void or not is_enclosed):
        return np.nan, 0
    levels, weights = np.array(sorted(met.values())).T
    low = levels[np.searchsorted(weights.cumsum(), tuning.LOW_SHARE * weights.sum())]
    low_side = np.average(levels, weights=weights * (np.abs(levels - low) < tuning.FILL_TOLERANCE * CELL))
    doubt = np.sqrt(np.average((levels - low) ** 2, weights=weights))
    wall = doubt / (tuning.WALL_SLOPE * CELL / np.sqrt(weights.mean()))
    share = np.interp(steepness / CELL, tuning.STEEP_SLOPES, (0, 1)) / (1 + wall**4)
    return (1 - share) * low_side + share * np.average(levels, weights=weights), doubt


@pytest.mark.parametrize("seed", range(4))
def test_holes_are_filled_from_eight_rays(seed):
    heights = rough(seed)
    slopes = fill.slopes_of(heights)
    is_void = np.random.default_rng(seed).random(slopes.shape[1:]) < 0.4
    expected = np.stack([heights, np.zeros(heights.shape)])
    for y, x in np.argwhere(np.isnan(heights[BLOCK:-BLOCK, BLOCK:-BLOCK])) + BLOCK:
        expected[:, y, x] = from_rays(heights, slopes, is_void[y // BLOCK, x // BLOCK], y, x)
    np.testing.assert_allclose(fill.filled(heights, slopes, is_void, CELL), expected, atol=1e-3)


@pytest.mark.parametrize("slope", [(0, 0), (0.02, -0.03), (0.6, 0.4)])
def test_a_plane_keeps_its_heights_loses_its_spikes_and_fills_its_holes(slope):
    truth = plane(*slope)
    heights = truth.copy()
    heights[80:100, 70:110] = np.nan
    heights[40:42, 40:42] += 30
    slopes = fill.slopes_of(heights)
    np.testing.assert_allclose(slopes[:, 3, 3], [*slope, np.hypot(*slope)], atol=1e-4)
    kept = fill.without_strays(heights, slopes, CELL)
    assert np.isnan(kept[2:-2, 2:-2]).sum() == 20 * 40 + 4
    np.testing.assert_allclose(filled(kept)[2:-2, 2:-2], truth[2:-2, 2:-2], atol=0.01)


def test_the_hole_beside_a_wall_is_ground():
    heights = plane(0, 0)
    heights[60:120, 60:120] += 20
    heights[60:120, 120:130] = np.nan
    np.testing.assert_array_equal(filled(heights)[60:120, 121:130], 100)  # the nearest cell is roof


def test_a_lake_is_left_whole_and_nothing_is_made_of_nothing():
    heights = plane(0, 0)
    heights[40:150, 40:150] = np.nan
    assert np.isnan(filled(heights)[52:138, 52:138]).all()
    assert np.isnan(filled(heights * np.nan)).all()
