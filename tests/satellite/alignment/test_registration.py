"""The shift between two rasters of heights."""

import pickle

import numpy as np
import pytest
import tifffile
from scipy import ndimage

from tilestereo.satellite.alignment.registration import evidence, shift_from

SIDE = 256
REACH = 40
ROWS, COLUMNS = np.mgrid[:SIDE, :SIDE]
FLAT = np.zeros((SIDE, SIDE))


def smooth(seed, sigma, shape=(SIDE, SIDE)):
    field = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=shape), sigma, mode="wrap")
    return field / field.std()


def town(seed=0):
    """Returns boxes of 5 to 20 m on level ground, with the soft edges of cells that average."""
    rng = np.random.default_rng(seed)
    heights = FLAT.copy()
    for top, left, rows, columns in rng.integers((0, 0, 12, 12), (SIDE, SIDE, 36, 36), (50, 4)):
        heights[top : top + rows, left : left + columns] = rng.uniform(5, 20)
    return ndimage.gaussian_filter(heights, 0.6)


def hills(seed=0):
    return 20 * smooth(seed, 25) + 2 * smooth(seed + 1, 5)


def ridge(normal):
    return -0.5 * np.abs(normal[0] * (ROWS - SIDE / 2) + normal[1] * (COLUMNS - SIDE / 2))


def measured(heights, seed, shift=(0, 0, 0)):
    """Returns a noisy model with false heights and holes, to which `shift` must be added."""
    shape = heights.shape
    places = np.indices(shape) + np.reshape(shift[:2], (2, 1, 1))
    model = ndimage.map_coordinates(heights, places, order=1, cval=np.nan) - shift[2]
    model += 0.15 * smooth(seed, 0.5, shape) + 0.15 * smooth(seed + 100, 3, shape)
    model += np.where(smooth(seed + 200, 2, shape) > 2, 15 * smooth(seed + 300, 8, shape), 0)
    model[smooth(seed + 400, 4, shape) > 1.3] = np.nan
    return model.astype(np.float32)


def window(heights, shift, seed=0):
    return evidence(measured(heights, 2 * seed + 1, shift), measured(heights, 2 * seed + 2), REACH)


@pytest.mark.parametrize("ground", [town, hills])
@pytest.mark.parametrize("shift", [(0, 0, 0), (0.5, -0.3, 1), (-33.25, 18.6, -47.3)])
def test_a_shift_is_found_to_a_tenth_of_a_cell(ground, shift):
    assert shift_from([window(ground(), shift)]) == pytest.approx(shift, abs=0.1)


def test_a_town_whose_walls_are_all_holes_is_registered_by_its_roofs():
    is_wall = ndimage.morphological_gradient(town(), 2) > 1
    shift = (-21.4, 12.7, 4)
    moving = measured(np.where(is_wall, np.nan, town()), 1, shift)
    assert shift_from([evidence(moving, town(), REACH)]) == pytest.approx(shift, abs=1)


@pytest.mark.parametrize("seed", range(4))
def test_flat_ground_gives_only_a_height(seed):
    found = shift_from([window(FLAT, (9, -20, 12), seed)])
    assert found[:2] == (0, 0)
    assert found.up == pytest.approx(12, abs=0.05)


def test_on_a_plane_the_whole_shift_becomes_a_height():
    found = shift_from([window(0.4 * ROWS - 0.1 * COLUMNS + 2000, (10, -20, 5))])
    assert found[:2] == (0, 0)
    assert found.up == pytest.approx(5 - 0.4 * 10 - 0.1 * 20, abs=0.05)


@pytest.mark.parametrize("slope", [0, 0.37])
def test_a_hole_in_an_exact_plane_is_not_taken_for_relief(slope):
    fixed = (slope * (ROWS + 0.3 * COLUMNS) + 2000).astype(np.float32)
    fixed[smooth(0, 6) > 0.8] = np.nan
    moving = np.where(np.isnan(np.roll(fixed, 7, axis=1)), np.nan, fixed - 3)
    assert shift_from([evidence(moving, fixed, REACH)]) == pytest.approx((0, 0, 3), abs=1e-3)


@pytest.mark.parametrize("normal", [(1, 0), (0.6, -0.8)])
def test_a_ridge_fixes_only_the_shift_across_it(normal):
    shift = (14, -9, 3)
    across = np.multiply(normal, np.dot(normal, shift[:2]))
    assert shift_from([window(ridge(normal), shift)]) == pytest.approx((*across, 3), abs=0.3)


def test_two_ridges_fix_the_whole_shift_unless_they_are_parallel():
    shift = (14, -9, 3)
    first = window(ridge((1, 0)), shift)
    assert shift_from([first, window(ridge((0.6, -0.8)), shift, 1)]) == pytest.approx(shift, abs=0.4)
    assert shift_from([first, window(ridge((1, 0)), shift, 1)]) == pytest.approx((14, 0, 3), abs=0.3)


def test_a_stray_window_is_outvoted_and_plain_ones_do_no_harm():
    shift = (14.4, -9.2, 3)
    windows = [window(town(3), (-20, 5, 30)), window(town(), shift), window(hills(), shift, 1)]
    windows += [window(0.3 * ROWS, shift, 2), window(np.full_like(FLAT, np.nan), shift)]
    assert shift_from(windows) == pytest.approx(shift, abs=0.1)


def test_unrelated_relief_gives_no_sideways_shift():
    for seed in range(3):
        for ground in (town, hills):
            found = shift_from([evidence(measured(ground(seed), 1), measured(ground(seed + 10), 2), REACH)])
            assert found[:2] == (0, 0)


def test_trees_on_most_of_the_ground_do_not_lift_it_off_a_bare_earth_model():
    trees = np.where(smooth(5, 12) > -0.25, 12 + 4 * smooth(6, 2), 0)
    shift = (6, -11, 20)
    found = shift_from([evidence(measured(hills() + trees, 1, shift), hills(), REACH)])
    assert found == pytest.approx(shift, abs=0.3)


def test_rasters_that_share_too_little_give_none():
    moving = np.where(COLUMNS < 60, town(), np.nan)
    fixed = np.where(COLUMNS > 200, town(), np.nan)
    assert shift_from([evidence(moving, fixed, REACH)]) is None
    assert shift_from([evidence(FLAT[:5, :9], FLAT[:5, :9], REACH)]) is None
    assert shift_from([]) is None


@pytest.mark.parametrize("shape", [(3, 256), (256, 1), (13, 40), (30, 256)])
def test_a_narrow_window_still_gives_a_height(shape):
    heights = hills()[: shape[0], : shape[1]]
    assert shift_from([evidence(heights - 7, heights, REACH)]) == pytest.approx((0, 0, 7), abs=0.01)


def test_equal_rasters_have_no_shift_and_are_not_changed():
    heights = measured(town(), 1)
    before = heights.copy()
    found = evidence(heights, heights, REACH)
    assert shift_from([found]) == pytest.approx((0, 0, 0), abs=1e-6)
    assert len(pickle.dumps(found)) < 4000
    np.testing.assert_array_equal(heights, before)


def test_a_model_with_holes_at_its_walls_is_registered_to_lidar(data):
    lidar = tifffile.imread(data / "satellite/jax068/JAX_068_DSM.tif")
    shift = (-41.3, 27.7, -35)
    model = measured(lidar, 1, shift)
    model[ndimage.binary_dilation(model - np.roll(model, 1, axis=1) > 3)] = np.nan
    assert shift_from([evidence(model, lidar, 60)]) == pytest.approx(shift, abs=0.1)
