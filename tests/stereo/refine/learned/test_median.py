"""The median after the network, against plain NumPy."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from tilestereo.stereo.refine.learned.kernels.median import median
from tilestereo.stereo.units import NO_DATA


def test_a_pixel_stands_in_for_its_neighbours_without_data():
    rng = np.random.default_rng(0)
    disparity = rng.integers(-900, 900, (12, 90), np.int32)
    grey = rng.integers(0, 6, disparity.shape, np.uint16)
    result = np.zeros_like(disparity)
    median(disparity, grey, (1, 1, 11, 89), result)

    own = disparity[1:-1, 1:-1]
    is_absent = sliding_window_view(grey == NO_DATA, (3, 3))
    windows = np.where(is_absent, own[..., None, None], sliding_window_view(disparity, (3, 3)))
    expected = np.where(is_absent[..., 1, 1], own, np.median(windows, axis=(2, 3)))
    np.testing.assert_array_equal(result, np.pad(expected, 1))
