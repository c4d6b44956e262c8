"""Confidence: its tables, its fit, its measures, and the preset `fast`, which has no right view."""

import json

import numpy as np
import pytest

import fit_confidence
import scenes
import tilestereo
from benchmarks.confidence import Outcome
from helpers import assert_same_bits, call, info
from test_match import square_before_a_wall
from tilestereo import Flag
from tilestereo.metrics import Tally
from tilestereo.settings import resolve
from tilestereo.stereo import confidence
from tilestereo.stereo.reach import BLOCK, FRAME


def test_the_estimate_is_the_logistic_of_the_fitted_sum():
    rng, fitted = np.random.default_rng(0), json.loads(confidence.COEFFICIENTS.read_text())["fast"]
    blocks = {name: rng.integers(0, 256, (5, 9), np.uint8) for name in fitted}
    blocks["flags"] &= ~np.uint8(Flag.NO_TEXTURE | Flag.NO_DATA)
    odds = (
        sum((confidence.basis(name) @ fitted[name])[blocks[name]] for name in fitted) / 256 / confidence.UNIT
    )
    pixels = {
        name: np.pad(blocks.pop(name).repeat(BLOCK, 0).repeat(BLOCK, 1), FRAME) for name in list(fitted)[:3]
    }
    found = confidence.estimate(confidence.Features(pixels, blocks), "fast")
    np.testing.assert_allclose(found[1::BLOCK, 2::BLOCK], 1 / (1 + np.exp(-odds)), atol=0.025)


def test_the_fit_recovers_known_odds():
    rng = np.random.default_rng(0)
    values = rng.integers(0, 256, 40_000)
    right = rng.random(values.size) < 1 / (1 + np.exp(2 - values / 64))
    fitted = np.array(fit_confidence.fit([({"support": values}, right)])["support"]) / confidence.UNIT
    # The prior flattens the ends, where a knot has few samples or only one neighbour.
    np.testing.assert_allclose(fitted[4:-1], np.array(confidence.KNOTS[4:-1]) / 64 - 2, atol=0.1)


def test_the_measures():
    outcome = Outcome(np.repeat([0.95, 0.55], [60, 40]), np.arange(100) % 10 >= np.repeat([0, 5], [60, 40]))
    assert outcome.calibration_error() == pytest.approx(0.05)
    assert outcome.surest_error() == pytest.approx(5 / 70 / 0.2)


@pytest.mark.parametrize("preset", fit_confidence.PRESETS)
def test_each_preset_has_coefficients_of_its_own(preset):
    assert confidence.model_of(resolve({"preset": preset})) == preset


@pytest.mark.parametrize("preset", ["fast", "balanced"])
def test_blank_ground_is_not_trusted_whatever_margin_reaches_it(preset):
    scene = scenes.blank_square(32)
    result = tilestereo.match(scene.left, scene.right, None, scene.range, preset)
    assert result.confidence[56:200, 56:200].max() < 0.35 < 0.95 < result.confidence[8:24, 40:-8].mean()


@pytest.mark.parametrize(("way", "nearer"), [(1, "larger"), (-1, "smaller")])
def test_fast_finds_occlusions_from_the_left_view_alone(way, nearer):
    pair = [view[:, ::way] for view in square_before_a_wall()]
    result = tilestereo.match(*pair, None, sorted((0, 31 * way)), "fast")
    hidden, flags = np.s_[36:84, 88:96], result.flags[:, ::way]
    assert (list(result.record["stages"]), result.record["survey"]["nearer"]) == (["solve-left"], nearer)
    assert np.mean(flags[hidden] == Flag.OCCLUDED | Flag.FILLED) > 0.8
    assert np.mean(np.abs(way * result.disparity[:, ::way][hidden] - 4) < 1) > 0.9
    assert not flags[36:84, 106:154].any()


def test_fast_in_exact_tiles_into_a_store(motorcycle, tmp_path):
    pair, store = (motorcycle.left, motorcycle.right), tmp_path / "out"
    whole = tilestereo.match(*pair, None, motorcycle.range, "fast")
    assert Tally().add(whole.disparity, motorcycle.truth).bad(2) < 8
    tiled = tilestereo.match(
        *pair, store, motorcycle.range, "fast", settings={"tile": 256, "rounds": "exact"}
    )
    assert_same_bits(tiled, whole)
    assert info(store)["settings"]["solver"]["right_passes"] == 0
    assert "fast" in call("info", store).stdout


def test_no_schedule_brings_back_the_right_view_of_fast():
    assert resolve({"preset": "fast", "solver.schedule": "synchronous"}).solver.right_passes == 0
