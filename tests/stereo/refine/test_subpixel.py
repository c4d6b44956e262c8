"""The fraction of a disparity comes from the images, so gentle ground has no terraces."""

import numpy as np
import pytest
from scipy import ndimage

import tilestereo
from support.marks import allow_range_end
from tilestereo.mrf.units import SUBPIXEL
from tilestereo.stereo.refine import subpixel

Y, X = np.indices((160, 360))
INSIDE = np.s_[16:-16, 32:-32]
PRESETS = ["fast", "balanced", pytest.param("accurate", marks=pytest.mark.slow)]


def match_ground(truth, preset, gain=1, contrast=30):
    """Returns the disparity of textured ground, with a grey level of noise in each view."""
    rng = np.random.default_rng(0)
    ground = sum(size * ndimage.gaussian_filter(rng.normal(size=(160, 460)), size) for size in (1, 3))
    ground *= contrast / ground.std()
    left = 128 + ndimage.map_coordinates(ground, [Y, X + 50 - truth], order=3)
    right = 128 + gain * ground[:, 50:410]
    views = [
        (view + rng.normal(size=view.shape)).round().clip(1, 255).astype(np.uint8) for view in (left, right)
    ]
    return tilestereo.match(*views, None, (-8, 31), preset).disparity


@pytest.mark.parametrize("preset", PRESETS)
@pytest.mark.parametrize(("truth", "gain"), [(X / 120 - 2, 1), (Y / 50, 0.6), (X / 20 + Y / 30, 1)])
def test_a_slope_does_not_lean_to_whole_pixels(truth, gain, preset):
    error = (match_ground(truth, preset, gain) - truth)[INSIDE]
    eighths = (8 * truth[INSIDE] % 8).astype(int)
    assert np.abs(ndimage.mean(error, eighths, range(8))).max() < 0.05
    assert np.abs(error).mean() < 0.06


@pytest.mark.parametrize("preset", PRESETS)
@pytest.mark.parametrize("level", [3, 3.5])
def test_low_relief_keeps_its_height(level, preset):
    relief = 0.2 * np.sin(X / 10) * np.sin(Y / 10)
    found = match_ground(level + relief, preset)
    height, _ = np.polyfit(relief[INSIDE].ravel(), found[INSIDE].ravel(), 1)
    assert 0.8 < height < 1.2


@pytest.mark.parametrize("preset", ["fast", "balanced"])
def test_a_faint_slanted_floor_is_smooth(preset):
    truth = 2 + Y / 15
    error = match_ground(truth, preset, contrast=1.5) - truth
    assert np.mean(np.abs(error[INSIDE]) > 0.5) < 0.05


@allow_range_end
def test_no_value_leaves_the_range():
    view = np.random.default_rng(0).integers(1, 256, (80, 120), np.uint8)
    beyond = ndimage.shift(view, (0, 0.3), order=1, mode="nearest")
    assert tilestereo.match(view, beyond, None, (0, 15)).disparity.min() == 0


def test_ground_that_differs_between_the_views_is_hardly_moved():
    left, right = np.random.default_rng(0).integers(1000, 2000, (2, 80, 200), np.uint16)
    disparity = np.zeros(left.shape, np.int32)
    subpixel.correct(disparity, subpixel.warp(left, right, disparity, 0), (-5, 5))
    assert disparity.std() / SUBPIXEL < 0.04
