"""The warp, the Lucas-Kanade step and the sums of the texture, each against the obvious NumPy."""

import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.lib.stride_tricks import sliding_window_view

from tilestereo.mrf.units import SUBPIXEL
from tilestereo.stereo.refine import subpixel, texture, tuning
from tilestereo.stereo.refine.halo import BLOCK, FIT_COLUMNS, FIT_PAIRS, LAG
from tilestereo.stereo.units import ABSENT, NO_DATA

seeds = st.integers(0, 2**32)
levels = st.sampled_from([1, 32_700, 65_000])


def random_grey(rng, shape, level):
    return np.where(rng.random(shape) < 0.02, NO_DATA, level + rng.integers(0, 300, shape)).astype(np.uint16)


def as_floats(grey):
    return np.where(grey == NO_DATA, np.nan, grey)


def second_difference(grey, lag):
    return np.roll(grey, lag, axis=1) + np.roll(grey, -lag, axis=1) - 2 * grey


@settings(max_examples=20)
@given(levels, seeds)
def test_the_warp(level, seed):
    rng = np.random.default_rng(seed)
    left = random_grey(rng, (6, 50), level)
    right = random_grey(rng, (6, 70), level)
    disparity = np.where(left == NO_DATA, ABSENT, rng.integers(-2000, 2000, left.shape)).astype(np.int32)
    pair = subpixel.warp(left, right, disparity, 9)

    own, other = (np.ceil((view[::2] + view[1::2]) / 2) for view in map(as_floats, (left, right)))
    np.testing.assert_array_equal(as_floats(pair.left), own)
    positions = np.arange(50) + 9 - (disparity[::2] + disparity[1::2]) // 2 / SUBPIXEL
    for row, at, found in zip(other, positions, as_floats(pair.right), strict=True):
        # A whole position reads the next column too.
        expected = np.interp(at + 1e-9, np.arange(70), row, left=np.nan, right=np.nan)
        np.testing.assert_allclose(found, expected, atol=0.501, rtol=0)


@settings(max_examples=20)
@given(levels, seeds)
def test_the_step(level, seed):
    rng = np.random.default_rng(seed)
    pair = subpixel.WarpedPair(*random_grey(rng, (2, 8, 60), level))
    disparity = np.zeros((16, 60), np.int32)
    subpixel.correct(disparity, pair, (-5, 5))

    own, warped = map(as_floats, pair)
    gradient = second_difference(own + warped, 2) / 4
    residual = np.roll(warped - own, -1, axis=1) - np.roll(warped - own, 1, axis=1)
    weight = (tuning.SUBPIXEL_FAINT + abs(gradient) + abs(residual)) ** -2
    window = (2 * FIT_PAIRS + 1, 2 * FIT_COLUMNS + 1)
    pull, signal, noise = (
        np.nansum(sliding_window_view((weight * term)[:, 2:-2], window), axis=(2, 3))
        for term in (gradient * residual, gradient**2, residual**2)
    )
    doubt = tuning.SUBPIXEL_DOUBT * noise + tuning.SUBPIXEL_PRIOR * np.prod(window)
    shift = pull * signal / (signal**2 + doubt**2)
    inside = np.s_[FIT_PAIRS:-FIT_PAIRS, FIT_COLUMNS + 2 : -FIT_COLUMNS - 2]
    shift[np.isnan(own[inside])] = 0
    for rows in disparity[::2], disparity[1::2]:
        np.testing.assert_allclose(rows[inside], shift * SUBPIXEL, atol=0.501)


@settings(max_examples=20)
@given(st.integers(10, 70), levels, seeds)
def test_the_sums_of_the_texture(blocks, level, seed):
    pair = subpixel.WarpedPair(*random_grey(np.random.default_rng(seed), (2, 6, BLOCK * blocks), level))
    own, warped = map(as_floats, pair)
    fine, middle, coarse = (second_difference(own, lag) for lag in (1, 2, LAG))
    present = np.isfinite(fine + middle + coarse)
    alike = np.sign(middle * second_difference(warped, 2))
    terms = present * np.nan_to_num([alike, np.isfinite(alike), abs(fine), abs(coarse), present])
    expected = terms.reshape(5, 3, 2, blocks, BLOCK).sum(axis=(2, 4))
    np.testing.assert_array_equal(texture._block_sums(pair)[..., 1:-1], expected[..., 1:-1])
