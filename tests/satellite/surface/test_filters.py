"""The median, sigma, the flattening of planes and the reduction to coarse cells, against NumPy."""

import numpy as np
import pytest
from numpy.lib.stride_tricks import sliding_window_view
from scipy.ndimage import map_coordinates

from tilestereo.satellite.layers import CellFlag
from tilestereo.satellite.surface import filters, planes, tuning
from tilestereo.satellite.surface.kernels.planes import fit_patches, move_to_planes
from tilestereo.satellite.surface.reduction import reduced
from tilestereo.satellite.surface.tuning import PATCH


def holed(shape, share=0.2):
    rng = np.random.default_rng(0)
    return np.where(rng.random(shape) < share, np.nan, rng.normal(2000, 3, shape)).astype(np.float32)


@pytest.mark.parametrize("shape", [(16, 16), (48, 80), (16, 1040)])
def test_the_median(shape):
    expected = heights = holed(shape)
    radius = tuning.MEDIAN_RADIUS
    for axis in 0, 1:
        taps = sliding_window_view(expected, 2 * radius + 1, axis)
        own = taps[..., radius]
        expected = np.where(np.isnan(own), own, np.median(np.where(np.isnan(taps), own[..., None], taps), -1))
    np.testing.assert_array_equal(filters.median(heights)[radius:-radius, radius:-radius], expected)


def test_sigma_grows_with_bends_and_doubt():
    heights = holed((32, 48))
    sigma, doubt = np.random.default_rng(1).random((2, 32, 48), np.float32)
    apart = tuning.EDGE_DISTANCE
    bends = [
        np.roll(heights, apart, axis) - heights + np.roll(heights, -apart, axis) - heights for axis in (0, 1)
    ]
    bend = np.nan_to_num(np.abs(bends)).max(axis=0)
    expected = (
        np.linalg.norm([sigma, tuning.EDGE_SHARE * bend, tuning.DOUBT_SHARE * doubt], axis=0) + 0 * heights
    )
    inner = np.s_[apart:-apart, apart:-apart]
    np.testing.assert_allclose(filters.with_edges(sigma, doubt, heights)[inner], expected[inner], atol=1e-3)


def test_each_patch_gets_its_least_squares_plane():
    heights = holed((3 * PATCH, 4 * PATCH), 0.004)
    fits = np.empty((4, 3, 4))
    fit_patches(heights, fits)
    patches = heights.reshape(3, PATCH, 4, PATCH).transpose(1, 3, 0, 2).reshape(PATCH**2, -1).astype(float)
    terms = np.column_stack([np.ones(PATCH**2), *np.indices((PATCH, PATCH)).reshape(2, -1) - (PATCH - 1) / 2])
    solution = np.linalg.pinv(terms) @ patches
    expected = [*solution, ((terms @ solution - patches) ** 2).mean(axis=0)]
    assert 0 < np.isnan(fits[0]).sum() < 12
    np.testing.assert_allclose(fits.reshape(4, -1), expected, atol=1e-6)


def test_heights_move_to_planes_that_are_bilinear_between_patches():
    heights = holed((3 * PATCH, 4 * PATCH))
    rng = np.random.default_rng(1)
    moves = rng.random((3, 4)) * np.stack(
        [np.ones((3, 4)), *rng.normal([[[2000]], [[0]], [[0]]], 1, (3, 3, 4))]
    )
    y, x = places = np.indices(heights.shape) + 0.5
    share, level, down, across = (map_coordinates(move, places / PATCH - 0.5, order=1) for move in moves)
    expected = (1 - share) * heights + level + down * y + across * x
    move_to_planes(moves, np.full((3, 4), 1e9), heights)
    np.testing.assert_allclose(heights, expected, atol=1e-3)


@pytest.mark.parametrize("wall", range(96, 96 + PATCH))
def test_flattening_takes_the_noise_off_roofs_and_leaves_walls_and_hills(wall):
    rows, columns = np.indices((192, 384))
    is_hill = columns >= 192
    truth = 4000 + np.where(
        is_hill, 3 * np.sin(rows / 9) * np.cos(columns / 11), 0.2 * rows + 9 * (columns >= wall)
    )
    noisy = (truth + np.random.default_rng(0).normal(0, 0.15, truth.shape)).astype(np.float32)
    noisy[50, 50] = np.nan
    heights = noisy.copy()
    planes.flatten(heights, np.full((12, 24), 0.3))
    assert np.isnan(heights).sum() == 1
    assert (heights - truth)[80:180, 8:80].std() < 0.02
    assert np.nanmax(np.abs(heights - truth)) < 0.8
    np.testing.assert_allclose(heights[:, 200:], noisy[:, 200:], atol=1e-3, rtol=0)


@pytest.mark.parametrize("parts", [2, 3])
def test_a_coarse_cell_is_the_mean_of_its_parts_if_half_have_a_height(parts):
    rng = np.random.default_rng(parts)
    flags = rng.choice(np.array([*CellFlag, CellFlag.NONE], np.uint8), (12 * parts, 9 * parts))
    fine = {
        "flags": flags,
        "height": np.where(flags == CellFlag.NONE, np.nan, rng.normal(2000, 3, flags.shape)).astype(
            np.float32
        ),
        "count": np.uint8(3) * (flags == CellFlag.MEASURED),
    }
    coarse = reduced(fine, parts)
    for cell in np.ndindex(12, 9):
        own = {name: layer.reshape(12, parts, 9, parts)[cell[0], :, cell[1]] for name, layer in fine.items()}
        known = own["flags"] != CellFlag.NONE
        if known.mean() < 0.5:
            expected = CellFlag.NONE, np.nan, 0
        elif np.mean(own["flags"][known] == CellFlag.MEASURED) < 0.5:
            expected = CellFlag.FILLED, own["height"][known].mean(), 0
        else:
            expected = CellFlag.MEASURED, own["height"][known].mean(), own["count"][known].mean().round()
        np.testing.assert_allclose([coarse[name][cell] for name in fine], expected, atol=1e-3)
