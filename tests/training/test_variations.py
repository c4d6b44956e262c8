"""Variations keep a pair's truth true."""

import numpy as np
import pytest

from tilestereo.training.variations import Views, rescaled


@pytest.mark.parametrize(("down", "across"), [(0.8, 0.75), (1.3, 1.25)])
def test_a_rescaled_pair_has_its_disparities_rescaled_and_keeps_its_gaps(down, across):
    columns = np.tile(np.arange(121, dtype=np.float32), (41, 1))
    left = columns.copy()
    left[10:20, 40:60] = np.nan
    views = rescaled(Views(left, columns + 12, np.full_like(columns, 12)), down, across)

    assert views.left.shape == views.right.shape == (40 * down + 1, 120 * across + 1)
    np.testing.assert_array_equal(views.truth, 12 * across)
    shift = round(12 * across)
    np.testing.assert_allclose(views.left[-1, shift + 5 : -5], views.right[-1, 5 : -shift - 5], atol=0.01)
    assert np.isnan(views.left[round(15 * down), round(50 * across)])
    assert np.isnan(views.left).mean() == pytest.approx(np.isnan(left).mean(), rel=0.25)
