"""A chunk has nearly the same cells as a larger window, but not bit for bit. So the chunks are in the plan.

Points are drawn in float32 from the window's corner, and planes are summed from there, so the last bit of a
height may differ. And the widest planes reach filled cells whose rays would have gone beyond the halo.
"""

from unittest import mock

import numpy as np
import pytest
from scipy.ndimage import gaussian_filter

import tilestereo
from tilestereo.grid import Box
from tilestereo.satellite import drafting
from tilestereo.satellite.surface import fusion, steps
from tilestereo.satellite.surface.task import window_of

pytestmark = pytest.mark.slow
SIDE = 640


def town(seed):
    """Returns three pairs' heights of a noisy slope, with blocks on it and holes of every size."""
    rng = np.random.default_rng(seed)
    ground = 500 + 0.05 * np.indices((SIDE, SIDE))[0]
    for top, left, height, width in rng.integers([0, 0, 10, 10], [SIDE, SIDE, 130, 130], (25, 4)):
        ground[top : top + height, left : left + width] += rng.choice([8, 20, np.nan])
    heights = ground + rng.normal(0, 0.1, (3, SIDE, SIDE))
    heights[gaussian_filter(rng.normal(size=heights.shape), (0, 6, 6)) > 0.03] = np.nan
    return heights.astype(np.float32), rng.integers(0, 256, heights.shape, np.uint8)


@pytest.mark.parametrize("seed", range(2))
def test_what_lies_beyond_the_halo_changes_only_millimetres(seed):
    def layers(window):
        own = [each[:, *window.slices].copy() for each in pairs]
        found = steps.layers_from(fusion.Measurements(*own, *np.ones((2, 3), np.float32)), 0.5)
        return {name: layer[core.within(window)] for name, layer in found.items()}

    pairs = town(seed)
    core = Box(208, 224, 432, 416)
    chunk, whole = layers(window_of(core)), layers(Box(0, 0, SIDE, SIDE))
    for name in "flags", "count", "spread":
        np.testing.assert_array_equal(chunk[name], whole[name], name)
    for name in "height", "sigma":
        np.testing.assert_allclose(chunk[name], whole[name], atol=5e-3, rtol=0, err_msg=name)


def test_a_model_in_small_chunks_has_no_seams(small_site, small_model):
    with mock.patch.object(drafting, "CHUNK", 112):
        model = tilestereo.dsm(small_site.images)
    assert np.mean(model.flags != small_model.flags) < 1e-3
    assert np.mean(np.abs(model.height - small_model.height) > 1e-3) < 5e-3
    assert np.mean(np.abs(model.ortho - small_model.ortho) > 1) < 5e-3
