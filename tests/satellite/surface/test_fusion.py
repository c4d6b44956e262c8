"""The fusion of pairs, against NumPy."""

import numpy as np
import pytest

from tilestereo.satellite.surface import fusion, tuning
from tilestereo.satellite.surface.fill import in_cells

CELL = 0.5


def reference(measured, covers):
    heights, confidence, scales, weights = (each.astype(float) for each in measured)
    scales, weights = scales[:, None, None], weights[:, None, None]
    weight_below = np.array([(weights * (heights <= height)).sum(axis=0) for height in heights])
    total = (weights * ~np.isnan(heights)).sum(axis=0)
    chosen = np.fmin.reduce(np.where(weight_below >= tuning.LOW_QUANTILE * total, heights, np.nan))
    agrees = np.abs(heights - chosen) <= np.maximum(tuning.LEAST_AGREEMENT * CELL, tuning.AGREEMENT * scales)
    quorum = tuning.QUORUM * in_cells((weights * covers).sum(axis=0))
    agrees &= (weights * agrees).sum(axis=0) >= quorum
    precision = agrees * weights / scales
    errors = scales * np.interp(confidence, (0, 255), (tuning.UNSURE_ERROR, tuning.SURE_ERROR))
    with np.errstate(invalid="ignore"):
        height, error = (np.nansum(precision * each, 0) / precision.sum(axis=0) for each in (heights, errors))
        spread = np.sqrt(np.nansum((heights - height) ** 2, 0) / np.isfinite(heights - height).sum(axis=0))
    return height, error / agrees.sum(axis=0) ** 0.25, spread, agrees.sum(axis=0)


@pytest.mark.parametrize("pairs", [1, 2, 3, 6, 12])
def test_against_numpy(pairs):
    rng = np.random.default_rng(pairs)
    shape = pairs, 32, 48
    heights = rng.normal(50, 0.5, shape) + rng.choice([0, 0, 0, 9, -20, np.nan, np.nan], shape)
    measured = fusion.Measurements(
        heights.astype(np.float32),
        rng.integers(0, 256, shape, np.uint8),
        *rng.uniform([[0.5], [0.1]], [[3], [1]], (2, pairs)).astype(np.float32),
    )
    covers = rng.random((pairs, 2, 3)) < 0.8
    fused = fusion.fuse(measured, covers, CELL)
    fused = fused._replace(sigma=np.where(fused.agreeing, fused.sigma, np.nan))
    np.testing.assert_allclose(fused, reference(measured, covers), atol=1e-4)


@pytest.mark.parametrize(
    ("heights", "covering", "fused"),
    [
        ([10, 10.2, 30, 30, 30], 5, 10.1),  # a roof that spreads over the ground
        ([-40, 10, 10, 10, 10], 5, 10),  # a blunder
        ([10, *[np.nan] * 4], 5, np.nan),  # too few of those that could have seen it
        ([10, *[np.nan] * 4], 1, 10),  # the only one that is not under a cloud
    ],
)
def test_which_height_wins(heights, covering, fused):
    heights = np.tile(np.array(heights, np.float32)[:, None, None], (16, 16))
    measured = fusion.Measurements(heights, np.ones(heights.shape, np.uint8), *np.ones((2, 5), np.float32))
    covers = np.arange(5)[:, None, None] < covering
    np.testing.assert_allclose(fusion.fuse(measured, covers, CELL).heights, fused, atol=1e-5)
