"""Pairs whose data has many narrow gaps."""

import numpy as np
import pytest
from scipy import ndimage

import tilestereo
from tilestereo.stereo.ingest.kernels.bridging import bridge


def test_only_narrow_gaps_between_data_are_bridged():
    line = np.array([[0, 10, 0, 0, 40, 0, 0, 0, 80, 0]], np.uint16)
    for grey in line.copy(), line.T.copy():
        bridge(grey, 2)
        assert grey.ravel().tolist() == [0, 10, 20, 30, 40, 0, 0, 0, 80, 0]


def stripes(rows, columns, view):
    return (rows + 0.14 * columns + 13 * view) % 32 < 6


def dead_rows(rows, _columns, view):
    return (rows + 5 * view) % 16 == 0


def dead_pixels(rows, _columns, view):
    return np.random.default_rng(view).random(rows.shape) < 0.05


def speckled_mask(rows, _columns, view):
    field = ndimage.gaussian_filter(np.random.default_rng(view).random(rows.shape), 4)
    return field > np.quantile(field, 0.75)


@pytest.mark.parametrize("gaps", [stripes, dead_rows, dead_pixels, speckled_mask])
def test_the_survey_finds_what_it_does_without_the_gaps(gaps, scene, clean):
    rows, columns = np.indices(scene.left.shape)
    lower = np.roll(scene.right, 2, axis=0)
    left, right = (
        np.where(gaps(rows, columns, n), np.nan, view) for n, view in enumerate([scene.left, lower])
    )
    result = tilestereo.match(left, right)

    survey = result.record["survey"]
    assert survey["vertical_offset"] == pytest.approx([2, 2], abs=0.5)
    assert survey["strength"] == clean.record["survey"]["strength"]
    assert result.record["matcher"] == clean.record["matcher"]
    np.testing.assert_array_equal(np.isnan(result.disparity), np.isnan(left))
    measured = (result.flags == 0) & np.isfinite(scene.truth)
    assert measured.mean() > 0.2
    assert np.mean(np.abs(result.disparity - scene.truth)[measured] > 2) < 0.06
