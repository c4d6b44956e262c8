"""Estimates the probability that a disparity is within 1 px, by a small MLP that gives its log odds.

`workflows/fit_confidence.py` fits the MLP to whatever features a run passes to `estimate`. It writes
`weights.json`, which has these keys for each preset:

- "pixels" and "squares": the first layer's row of weights for each feature, by name;
- "biases": the first layer's biases;
- "second" and "last": the other layers, each as a row of weights for each input and then a row of biases;
- "tempering": the arguments `rate` and `limit` of `tempering`.
"""

import functools
import json
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from tilestereo.arrays import Array
from tilestereo.settings import Settings
from tilestereo.simd.lanes import LANES
from tilestereo.stereo.refine.confidence import tuning
from tilestereo.stereo.refine.confidence.kernels import mlp
from tilestereo.stereo.refine.confidence.log_odds import probability, tempering
from tilestereo.stereo.refine.halo import FRAME

WEIGHTS_FILE = Path(__file__).with_name("weights.json")

FeatureMaps = dict[str, Array]  # uint8 arrays of one shape, by the feature's name


class ConfidenceFeatures(NamedTuple):
    """The MLP's inputs over some rows. The fields' names are keys of `weights.json`."""

    pixels: FeatureMaps  # (rows, width)
    squares: FeatureMaps  # (rows / 2, width / 2): one value for each square of 2 x 2 pixels


class _Layers(NamedTuple):
    """The int16 weights of the MLP, as `mlp.probabilities` takes them."""

    pixel_weights: Array
    square_weights: Array
    second: Array
    last: Array


def _sigmoid_table() -> Array:
    """Returns the float32 probability for each step of log odds. The first entry is 0, for no data."""
    log_odds_per_entry = 2**mlp.TABLE_SHIFT / mlp.SUM_SCALE
    table = np.zeros(mlp.TABLE_SIZE, np.float32)
    for entry in range(1, mlp.TABLE_SIZE):
        table[entry] = probability((entry + 0.5 - mlp.TABLE_SIZE / 2) * log_odds_per_entry)
    return table


_SIGMOID = _sigmoid_table()
# Caps, as entries of that table.
_NO_CAP = np.uint8(mlp.TABLE_SIZE - 1)
_NO_TEXTURE_CAP = np.uint8(np.searchsorted(_SIGMOID, tuning.NO_TEXTURE_CAP))
_OCCLUDED_CAP = int(np.searchsorted(_SIGMOID, tuning.OCCLUDED_CAP))


def model_of(settings: Settings) -> str:
    """Returns the name of the preset whose weights suit these settings best."""
    if settings.planes.enabled:
        return "accurate"
    return "balanced" if settings.solver.right_passes else "fast"


@functools.cache
def _read_weights(model: str) -> Any:
    """Returns one preset's entry of `weights.json`."""
    return json.loads(WEIGHTS_FILE.read_text())[model]


def _layers(weights: Any, strength: float) -> _Layers:
    """Returns a preset's weights as arrays, with the tempering folded into the last layer."""
    gain, shift = tempering(strength, *weights["tempering"])
    last = gain * np.array(weights["last"], float)
    last[-1] += shift * mlp.SUM_SCALE
    return _Layers(
        pixel_weights=np.array([*weights["pixels"].values()], np.int16),
        square_weights=np.array([*weights["squares"].values(), weights["biases"]], np.int16),
        second=np.array(weights["second"], np.int16),
        last=np.rint(last).astype(np.int16),
    )


def estimate(strips: Iterable[ConfidenceFeatures], flags: Array, model: str, strength: float) -> Array:
    """Returns the float32 confidence over a frame, without its outer FRAME px on each side.

    Args:
        strips: The frame's features, as `features.in_strips` yields them.
        flags: uint8, over the whole frame.
        model: The preset whose weights are used.
        strength: The model's strength, which sets the tempering.
    """
    weights = _read_weights(model)
    layers = _layers(weights, strength)
    most_rows = max(len(layer) for layer in layers)
    work = np.zeros((3, LANES * (most_rows + 2)), np.int16)
    flags = flags[FRAME:-FRAME]
    confidence = np.empty(flags.shape, np.float32)
    top = 0
    for strip in strips:
        pixels = np.array([strip.pixels[name] for name in weights["pixels"]])
        squares = np.array([strip.squares[name] for name in weights["squares"]])
        rows = slice(top, top + pixels.shape[1])
        shares_nothing = strip.squares["likeness"] < tuning.CHANCE_LIKENESS
        mlp.probabilities(
            pixels,
            squares,
            layers.pixel_weights,
            layers.square_weights,
            layers.second,
            layers.last,
            flags=flags[rows],
            no_texture_caps=_NO_CAP - shares_nothing.view(np.uint8) * (_NO_CAP - _NO_TEXTURE_CAP),
            occluded_cap=_OCCLUDED_CAP,
            sigmoid=_SIGMOID,
            work=work,
            result=confidence[rows].ravel(),
        )
        top = rows.stop
    return confidence[:, FRAME:-FRAME]
