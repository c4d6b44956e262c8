"""The filters of refinement, each against the obvious NumPy."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.lib.stride_tricks import sliding_window_view

from support.disparities import in_steps
from tilestereo.mrf.units import SUBPIXEL
from tilestereo.simd.lanes import LANES
from tilestereo.stereo.flags import Flag
from tilestereo.stereo.refine import tuning
from tilestereo.stereo.refine.halo import MEDIAN_TAPS, WIDE_TAPS
from tilestereo.stereo.refine.kernels import filters
from tilestereo.stereo.units import ABSENT, GREY_LEVEL

seeds = st.integers(0, 2**32)


@settings(max_examples=20)
@given(st.integers(38, 110), seeds)
def test_the_mean_margin(width, seed):
    rng = np.random.default_rng(seed)
    margin = rng.integers(0, 256, (12, width), np.uint8)
    flags = rng.choice(np.uint8([0, 0, Flag.NO_DATA, Flag.OCCLUDED]), (12, width))
    support = np.zeros_like(margin)
    filters.mean_margin(margin, flags, 15, np.zeros((2, width), np.int16), support)
    counted = np.select([flags == 0, flags == Flag.NO_DATA], [margin, np.uint8(15)])
    expected = sliding_window_view(counted, (7, 7)).mean(axis=(2, 3))
    np.testing.assert_allclose(support[3:-3, 3:-3], expected, atol=0.99)


@settings(max_examples=20)
@given(st.sampled_from([0, -(10**6)]), seeds)
def test_the_weighted_median_of_neighbours_with_the_same_grey(base, seed):
    rng = np.random.default_rng(seed)
    taps = np.array(MEDIAN_TAPS)
    values = base + np.where(rng.random(90) < 0.1, np.nan, rng.integers(-99, 99, 90))
    grey = rng.choice(np.uint16([20_000, 20_000 + 40 * GREY_LEVEL]), (1, 90))
    support = rng.choice(np.uint8([0, 200]), (1, 90))
    sure = np.uint8([np.arange(90) > 50])
    work = np.empty(2 * len(taps) * LANES, np.int16)
    result = np.empty((1, 90), np.int32)
    filters.weighted_median(in_steps([values]), grey, support, sure, taps, work, result)
    for x in range(10, 80):
        near = [at for at in x + taps if grey[0, at] == grey[0, x] and not np.isnan(values[at])]
        weights = np.where(support[0, near] > 0, 2, 1)
        votes = np.sort(values[near].repeat(weights))
        if np.isnan(values[x]):
            assert result[0, x] == ABSENT
        elif sure[0, x]:
            assert abs(result[0, x] / SUBPIXEL - values[x]) <= 3
        else:
            assert result[0, x] / SUBPIXEL in (votes[(len(votes) - 1) // 2], votes[len(votes) // 2])


@settings(max_examples=30)
@given(st.integers(0, 5), st.sampled_from([1.5, 4]), seeds)
def test_the_mean_of_close_neighbours(radius, tolerance, seed):
    rng = np.random.default_rng(seed)
    values = np.where(rng.random((14, 40)) < 0.1, np.nan, rng.integers(-200, 200, (14, 40)) / SUBPIXEL)
    side = 2 * radius + 1
    near = sliding_window_view(values, (side, side))
    close = abs(near - near[..., radius, radius, None, None]) <= tolerance
    with np.errstate(invalid="ignore"):
        expected = near.sum(axis=(2, 3), where=close) / close.sum(axis=(2, 3))

    offsets = np.arange(-radius, radius + 1)
    taps = np.add.outer(40 * offsets, offsets).ravel()
    result = np.empty(values.shape, np.int32)
    filters.close_mean(in_steps(values), taps, round(tolerance * SUBPIXEL), result)
    result = result[radius : 14 - radius, radius : 40 - radius]
    in_pixels = np.where(result == ABSENT, np.nan, result / SUBPIXEL)
    np.testing.assert_allclose(in_pixels, expected, atol=0.501 / SUBPIXEL)


@settings(max_examples=20)
@given(st.sampled_from([0, 0.3]), seeds)
def test_the_wide_mean(slope, seed):
    rng = np.random.default_rng(seed)
    values = np.rint(SUBPIXEL * slope * np.arange(120)) + rng.integers(-99, 99, 120)
    values[rng.random(120) < 0.1] = np.nan
    grey = rng.choice(np.uint16([40_000, 40_000 + tuning.WIDE_MAX_CONTRAST]), (1, 120), p=[0.8, 0.2])
    support = rng.integers(0, 100, (1, 120), np.uint8)
    result = np.empty((1, 120), np.int32)
    filters.wide_mean(in_steps([values / SUBPIXEL]), grey, support, 1, 3200, result)
    assert np.array_equal(result[0] == ABSENT, np.isnan(values))
    for x in 20 + np.flatnonzero(np.isfinite(values[20:100])):
        tolerance = round(3200 / (int(support[0, x]) + tuning.WIDE_LEAST_SUPPORT))
        near = x + np.outer([-1, 1], WIDE_TAPS)
        steps = np.where(grey[0, near] == grey[0, x], values[near] - values[x], np.nan)
        counted = (abs(steps) < tolerance) | (abs(steps.sum(axis=0)) < 3 * tolerance // 2)
        assert result[0, x] == values[x] + round(steps[counted].sum() / (1 + counted.sum()))
