"""Only the part of a chunk that has data is refined."""

from unittest import mock

import numpy as np
import pytest

import tilestereo
from support.stores import assert_same_bits
from tilestereo import Flag
from tilestereo.stereo.refine import parts, steps


def island():
    """Returns a pair three chunks wide, whose first and last chunk have no data."""
    ground = np.full((300, 2110), np.nan, np.float32)
    ground[150:250, 1300:1500] = np.random.default_rng(0).random((100, 200))
    return ground[:, :2100], ground[:, 10:]


@pytest.mark.parametrize("settings", [{"preset": "fast"}, {"surface.enabled": True}, {"preset": "accurate"}])
def test_only_the_data_is_refined(settings):
    with mock.patch.object(steps, "refine", wraps=steps.refine) as refine:
        result = tilestereo.match(*island(), None, (0, 15), settings=settings)
    assert [call.args[0].at_range_end.shape for call in refine.call_args_list] == [(128, 256)]
    empty = np.isnan(island()[0])
    assert np.array_equal(result.flags == Flag.NO_DATA, empty)
    assert np.array_equal(np.isnan(result.disparity), empty)
    assert not result.confidence[empty].any()
    assert np.mean(abs(result.disparity[~empty] - 10) < 0.5) > 0.98


def strip():
    """Returns a pair with data only along a diagonal."""
    y, x = np.indices((700, 710))
    ground = np.where(abs(x - y) < 40, np.random.default_rng(0).random(x.shape, np.float32), np.nan)
    return ground[:, :700], ground[:, 10:]


@pytest.mark.parametrize(("make", "kind", "count"), [(island, "auto", 1), (strip, "census", 6)])
def test_that_changes_neither_a_bit_nor_a_count(make, kind, count):
    with mock.patch.object(steps, "refine", wraps=steps.refine) as refine:
        result = tilestereo.match(*make(), None, (0, 15), settings={"cost.kind": kind})
    assert refine.call_count == count
    with mock.patch.object(parts, "with_data", lambda grey, core, *_: [core]):
        whole = tilestereo.match(*make(), None, (0, 15), settings={"cost.kind": kind})
    assert_same_bits(result, whole)
    assert result.record["pixels"] == whole.record["pixels"]
