"""The network in a run's chunks, in bands of them, and with the planes."""

from unittest import mock

import numpy as np
import pytest
from scipy.special import expit

import tilestereo
from support.marks import allow_few_consistent
from support.memory import assert_under_projections
from support.stores import assert_same_bits
from tilestereo.stereo import plan
from tilestereo.stereo.refine import steps
from tilestereo.stereo.refine.learned import with_planes

SETTINGS = {"range": (0, 69), "cost.kind": "learned", "rounds": "exact"}


def test_small_tiles_have_a_chunk_refined_in_bands_with_the_same_bits(motorcycle):
    pair = [view[:300, 250:500] for view in (motorcycle.left, motorcycle.right)]
    with mock.patch.object(steps, "refine", wraps=steps.refine) as refine:
        in_bands = tilestereo.match(*pair, settings=SETTINGS | {"tile": 128})
    assert [call.args[0].at_range_end.shape for call in refine.call_args_list] == [(256, 250), (44, 250)]
    whole = tilestereo.match(*pair, settings=SETTINGS)
    assert_same_bits(in_bands, whole)
    assert in_bands.record["pixels"] == whole.record["pixels"]


@pytest.mark.slow
@allow_few_consistent
def test_the_planes_keep_sure_pixels_leave_no_seam_and_fit_their_memory(motorcycle, monkeypatch):
    chunk = 128
    monkeypatch.setattr(plan, "CHUNK", chunk)
    pair = [view[100:356, 250:506].astype(np.float32) for view in (motorcycle.left, motorcycle.right)]
    for view, noise in zip(pair, np.random.default_rng(0).normal(size=(2, 120, 200, 1)), strict=True):
        view[68:188, 28:228] = 120 + 2 * noise  # nothing to match where the four chunks meet
    pair[0][20:40, 100:150] = np.nan
    settings = SETTINGS | {"fill.nearer": "larger", "geometry.refuse": False}
    results = []

    def run(_):
        results.append(tilestereo.match(*pair, preset="accurate", settings=settings))

    assert_under_projections(run, {"refine"})
    accurate = results[-1]
    balanced = tilestereo.match(*pair, settings=settings)

    is_sure = balanced.confidence > expit(with_planes._SURE)
    assert is_sure.any()
    np.testing.assert_array_equal(accurate.disparity[is_sure], balanced.disparity[is_sure])
    np.testing.assert_array_equal(np.isnan(accurate.disparity), np.isnan(pair[0][..., 0]))
    np.testing.assert_array_equal(
        accurate.flags | tilestereo.Flag.FILLED, balanced.flags | tilestereo.Flag.FILLED
    )
    middle = np.s_[chunk - 50 : chunk + 50]
    assert np.mean((accurate.disparity != balanced.disparity)[middle, middle]) > 0.5

    seam = 7
    for view in accurate.disparity, accurate.disparity.T:
        around_seam = view[chunk - seam - 1 : chunk + seam + 1, middle]
        jumps = np.abs(np.diff(around_seam, axis=0)).clip(max=1).mean(axis=1)
        assert jumps[seam] < 1.5 * np.delete(jumps, seam).mean() + 0.01
