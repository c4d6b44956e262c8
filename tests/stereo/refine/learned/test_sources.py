"""The candidates from other pixels of a row or column, against a search of every distance."""

import numpy as np
import pytest

from support.contexts import AREA, inputs_of, random_context
from tilestereo.nets.reference import squash
from tilestereo.stereo.flags import HOLE
from tilestereo.stereo.refine.learned import layout
from tilestereo.stereo.refine.learned.kernels import sources
from tilestereo.stereo.units import GREY_LEVEL, NO_DATA

DIRECTIONS = [(1, 1), (-1, 1), (1, 0), (-1, 0)]  # np.roll's shift and axis: from left, right, above, below


def nearest(is_source, disparity, level, skip, direction):
    """Returns the offset and the two channels of the nearest source that is at least `skip` px away."""
    shift, axis = direction
    offset = np.zeros_like(disparity)
    looks = np.full((2, *offset.shape), 0xC0)
    for distance in range(sources.FURTHEST, -1, -1):
        found, its_disparity, its_level = (
            np.roll(values, shift * (skip + distance), axis) for values in (is_source, disparity, level)
        )
        offset[found] = (its_disparity - disparity)[found]
        looks[0, found] = squash(np.array(distance), 0.5) - 32
        looks[1, found] = squash(np.abs(its_level - level)[found], 0.5) - 32
    return offset[AREA], looks[:, *AREA]


@pytest.mark.parametrize("level", [0, -300, 1024, -5000])  # a word's disparity wraps around at 1024 px
def test_the_kernel_finds_the_nearest_sources(level):
    context = random_context(1, 32, 80, level)
    filtered, grey, _, _, support, flags = context.left
    disparity = (filtered + sources.DISPARITY_STEP // 2) // sources.DISPARITY_STEP * sources.DISPARITY_STEP
    grey_level = grey.astype(int) // GREY_LEVEL
    has_data = grey != NO_DATA
    is_trusted = has_data & (flags & HOLE.value == 0) & (support >= sources.TRUSTED_SUPPORT)
    inputs = inputs_of(context)
    shown = has_data[AREA]

    for number, (shift, axis) in enumerate(DIRECTIONS):
        step = np.abs(np.roll(disparity, -shift, axis) - disparity)
        is_beyond = has_data & np.roll(has_data, -shift, axis) & (step > sources.EDGE)
        trusted, trusted_looks = nearest(is_trusted, disparity, grey_level, sources.SKIP, (shift, axis))
        beyond, beyond_looks = nearest(is_beyond, disparity, grey_level, 1, (shift, axis))
        np.testing.assert_array_equal(inputs.offsets[layout.TRUSTED + number][shown], trusted[shown])
        np.testing.assert_array_equal(inputs.offsets[layout.BEYOND + number][shown], beyond[shown])
        looks = np.vstack([trusted_looks, beyond_looks])
        np.testing.assert_array_equal(inputs.group(layout.SOURCES + number)[:, shown], looks[:, shown])
        assert 0 < np.mean(trusted_looks == 0xC0) < 0.9
