"""The MLP of confidence: its integer kernel against floats, and its fit."""

import json

import numpy as np
import pytest
from scipy.special import expit, logit

import fit_confidence
from tilestereo.settings import resolve
from tilestereo.stereo.refine.confidence import network
from tilestereo.stereo.refine.confidence.kernels.mlp import SUM_SCALE, WEIGHT_SCALE
from tilestereo.stereo.refine.confidence.log_odds import tempering
from tilestereo.stereo.refine.confidence.network import ConfidenceFeatures
from tilestereo.stereo.refine.halo import FRAME


def float_layer(rows):
    """Returns the layer that integer rows stand for, without the biases' allowance for rounding."""
    *weights, biases = rows
    allowance = np.count_nonzero(weights, axis=0) / 2
    return np.vstack([np.divide(weights, WEIGHT_SCALE), (biases - allowance) / SUM_SCALE])


def float_probabilities(weights, features):
    """Evaluates an entry of `weights.json` in floats."""
    first = [*weights["pixels"].values(), *weights["squares"].values(), weights["biases"]]
    layers = [float_layer(rows) for rows in (first, weights["second"], weights["last"])]
    log_odds = fit_confidence.forward(layers, fit_confidence.octaves(features))[-1]
    return expit(log_odds[..., 0])


def random_bytes(rng, shape):
    """Returns bytes whose logarithms are uniform."""
    return (256 ** rng.random(shape)).astype(np.uint8)


@pytest.mark.parametrize("preset", fit_confidence.PRESETS)
def test_the_estimate_is_that_of_the_fitted_network(preset):
    rng = np.random.default_rng(0)
    weights = json.loads(network.WEIGHTS_FILE.read_text())[preset]
    pixels = {name: random_bytes(rng, (8, 140)) for name in weights["pixels"]}
    squares = {name: random_bytes(rng, (4, 70)) for name in weights["squares"]}
    strips = [ConfidenceFeatures(pixels, squares)]
    flags = np.zeros((8 + 2 * FRAME, 140), np.uint8)
    enlarged = [values.repeat(2, axis=0).repeat(2, axis=1) for values in squares.values()]
    expected = float_probabilities(weights, np.dstack([*pixels.values(), *enlarged]))[:, FRAME:-FRAME]

    found = network.estimate(strips, flags, preset, strength=1)
    assert found.std() > 0.1
    np.testing.assert_allclose(found, expected, atol=0.05)
    assert np.abs(found - expected).mean() < 0.012

    gain, shift = tempering(3, *weights["tempering"])
    tempered = network.estimate(strips, flags, preset, strength=3)
    np.testing.assert_allclose(tempered, expit(gain * logit(expected) + shift), atol=0.05)


def test_the_fit_recovers_known_probabilities(monkeypatch):
    monkeypatch.setattr(fit_confidence, "_STEPS", 1000)
    monkeypatch.setattr(fit_confidence, "_INPUT_NOISE", 0)
    rng = np.random.default_rng(0)
    count = 20_000
    values = random_bytes(rng, (count, 2))
    # No sum of a function of each feature gives this, so it takes the hidden layers.
    truth = expit(3 - np.abs(np.diff(fit_confidence.octaves(values))[:, 0]))
    tempered_truth = expit(logit(truth) / 2 - 0.5)
    features = ConfidenceFeatures({"one": values[:, 0]}, {"other": values[:, 1]})
    indoor = fit_confidence.TrainingSample(features, rng.random(count) < truth, strength=1)
    satellite = fit_confidence.TrainingSample(features, rng.random(count) < tempered_truth, strength=2.5)
    weights = fit_confidence.fit([indoor], satellite, (8, 4))
    assert np.abs(float_probabilities(weights, values) - truth).mean() < 0.03
    assert tempering(2.5, *weights["tempering"]) == pytest.approx((0.5, -0.5), abs=0.1)


@pytest.mark.parametrize("preset", fit_confidence.PRESETS)
def test_each_preset_has_weights_of_its_own(preset):
    assert network.model_of(resolve({"preset": preset})) == preset
