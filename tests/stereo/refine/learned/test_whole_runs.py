"""The network in a run's chunks, in bands of them, and with the planes."""

from unittest import mock

import numpy as np
import pytest
from scipy.special import expit

import scenes
import tilestereo
from support.marks import allow_few_consistent
from support.memory import assert_under_projections
from support.seams import CHUNK, assert_no_seam, in_small_chunks
from support.stores import assert_same_bits
from tilestereo.stereo.refine import steps
from tilestereo.stereo.refine.learned import with_planes

SETTINGS = {"range": (0, 69), "cost.kind": "learned", "rounds": "exact"}
FOR_NOISE = SETTINGS | {"fill.nearer": "larger", "geometry.refuse": False}
MIDDLE = np.s_[CHUNK - 50 : CHUNK + 50]


def test_small_tiles_have_a_chunk_refined_in_bands_with_the_same_bits(motorcycle):
    pair = [view[:300, 250:500] for view in (motorcycle.left, motorcycle.right)]
    with mock.patch.object(steps, "refine", wraps=steps.refine) as refine:
        in_bands = tilestereo.match(*pair, settings=SETTINGS | {"tile": 128})
    assert [call.args[0].at_range_end.shape for call in refine.call_args_list] == [(256, 250), (44, 250)]
    whole = tilestereo.match(*pair, settings=SETTINGS)
    assert_same_bits(in_bands, whole)
    assert in_bands.record["pixels"] == whole.record["pixels"]


def with_noise_in_the_middle(motorcycle, seed):
    """Returns a pair of four small chunks, with nothing to match where they meet."""
    pair = [view[100:356, 250:506].astype(np.float32) for view in (motorcycle.left, motorcycle.right)]
    for view, noise in zip(pair, np.random.default_rng(seed).normal(size=(2, 120, 200, 1)), strict=True):
        view[68:188, 28:228] = 120 + 2 * noise
    pair[0][20:40, 100:150] = np.nan
    return pair


@pytest.mark.slow
@allow_few_consistent
def test_the_planes_keep_sure_pixels_and_fit_their_memory(motorcycle):
    pair = with_noise_in_the_middle(motorcycle, seed=0)
    results = []

    def run(_):
        results.append(tilestereo.match(*pair, preset="accurate", settings=FOR_NOISE))

    with in_small_chunks():
        assert_under_projections(run, {"refine"})
    accurate = results[-1]
    balanced = tilestereo.match(*pair, settings=FOR_NOISE)

    is_sure = balanced.confidence > expit(with_planes._SURE)
    assert is_sure.any()
    np.testing.assert_array_equal(accurate.disparity[is_sure], balanced.disparity[is_sure])
    np.testing.assert_array_equal(np.isnan(accurate.disparity), np.isnan(pair[0][..., 0]))
    np.testing.assert_array_equal(
        accurate.flags | tilestereo.Flag.FILLED, balanced.flags | tilestereo.Flag.FILLED
    )
    assert np.mean((accurate.disparity != balanced.disparity)[MIDDLE, MIDDLE]) > 0.5


@pytest.mark.slow
@allow_few_consistent
def test_the_planes_leave_no_seam_in_noise(motorcycle):
    views = []
    for seed in range(4):  # in one pair, a step in the noise can follow the seam by chance
        pair = with_noise_in_the_middle(motorcycle, seed)
        with in_small_chunks():
            disparity = tilestereo.match(*pair, preset="accurate", settings=FOR_NOISE).disparity
        views += [disparity[:, MIDDLE], disparity.T[:, MIDDLE]]
    assert_no_seam(views)


@pytest.mark.parametrize(
    ("crop", "kind"),
    [(np.s_[384:, :640], "learned"), (np.s_[:640, :640], "auto")],
)
def test_confidence_holds_between_two_dates(crop, kind, data):
    (scene,) = scenes.us3d()
    result = tilestereo.match(scene.left[crop], scene.right[crop], settings={"cost.kind": kind})
    scored = np.isfinite(scene.truth[crop])
    is_right = np.abs(result.disparity - scene.truth[crop]) <= 1
    assert result.confidence[scored].mean() == pytest.approx(is_right[scored].mean(), abs=0.07)


def test_a_given_strength_does_not_temper_the_confidence(motorcycle):
    result = tilestereo.match(motorcycle.left, motorcycle.right, settings={"smoothness.strength": 2.5})
    assert result.record["matcher"]["kind"] == "learned"
    assert np.median(result.confidence) > 0.9


def test_noise_in_a_rig_does_not_temper_the_confidence(data):
    (scene,) = (each for each in scenes.middlebury_classic() if each.name == "tsukuba")
    rng = np.random.default_rng(0)
    result = tilestereo.match(
        *(rng.normal(view.mean(axis=2), 12) for view in (scene.left, scene.right)),
        settings={"cost.kind": "learned"},
    )
    assert result.record["survey"]["strength"] > 2
    scored = np.isfinite(scene.truth)
    is_right = np.abs(result.disparity - scene.truth) <= 1
    assert result.confidence[scored].mean() == pytest.approx(is_right[scored].mean(), abs=0.15)
