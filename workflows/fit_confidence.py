"""Fits the MLP of the census's `confidence` for each preset, and rewrites its weights in the package.

    python workflows/fit_confidence.py [PRESET]...

It fits whatever features a real run passes to `network.estimate`, so a new feature needs no change here.
"""

import json
import re
import sys
import warnings
from collections.abc import Iterable
from dataclasses import replace
from itertools import pairwise
from typing import Any, NamedTuple
from unittest import mock

import numpy as np
from scipy import ndimage, optimize
from scipy.special import expit, log_expit

import scenes
import tilestereo
from scenes import Scene
from tilestereo.arrays import Array
from tilestereo.settings import resolve
from tilestereo.stereo.neighbourhoods import inner
from tilestereo.stereo.refine import halo
from tilestereo.stereo.refine.confidence import network
from tilestereo.stereo.refine.confidence.kernels import mlp
from tilestereo.stereo.refine.confidence.log_odds import tempering
from tilestereo.stereo.refine.confidence.network import ConfidenceFeatures, FeatureMaps
from tilestereo.storage.store.layers import CHUNK

UNITS = {"fast": (8, 4), "balanced": (16, 8), "accurate": (32, 16)}  # of the two hidden layers
PRESETS = tuple(UNITS)

# The sample. Each variant of a scene gives as many pixels as the scene itself.
_ONE_IN = 16  # one in this many of a scene's pixels with truth is drawn
_MOST_PIXELS = 20_000  # but no more than this

# The variants of an indoor scene.
_NOISE = 1.5  # grey levels: the standard deviation of the added noise
_SCALE = 0.4  # of the reduced variant
_FLIPPED_SCALE = 0.6  # of the variant that is reduced and upside down
_ANTI_ALIASING = 0.3  # reduced px: the standard deviation of the blur before a reduction
_SLANT = 0.08  # px of disparity added for each row

# The training.
_STEPS = 6000
_BATCH = 512
_LEARNING_RATE = 0.01  # about its peak; it rises linearly, and then falls linearly to 0
_WARM_UP = 20  # steps over which it rises
_MEAN_MEMORY = 10  # steps over which Adam averages the gradient
_SQUARE_MEMORY = 100  # steps over which Adam averages its square
_SPREAD_FLOOR = 0.2  # added to each input's standard deviation before the input is divided by it
_WRONG_WEIGHT = 8  # the weight of a wrong pixel, so that the fit attends to the sure end
# Pixels of one scene err together, and there are few scenes, so the fit is regularised hard.
_INPUT_NOISE = 0.4  # the standard deviation of the noise on the standardised inputs
_WEIGHT_DECAY = 0.3


class TrainingSample(NamedTuple):
    """Some pixels of one matched scene."""

    features: ConfidenceFeatures  # each map is flat, with one value for each pixel
    correct: Array  # bool: whether each pixel's disparity is within 1 px
    strength: float  # of the model in that run

    @property
    def inputs(self) -> Array:
        """The MLP's inputs, as float32 (pixels, features)."""
        return octaves(np.column_stack([*self.features.pixels.values(), *self.features.squares.values()]))


class _ChunkFeatures(NamedTuple):
    """What a run passed to `network.estimate` for one chunk."""

    strips: list[ConfidenceFeatures]
    strength: float


def _variant(scene: Scene, left: Array, right: Array, truth: Array, highest: float) -> Scene:
    """Returns the scene with other views, rounded to bytes, and a truth that goes up to `highest` px."""
    left = left.round().clip(0, 255).astype(np.uint8)
    right = right.round().clip(0, 255).astype(np.uint8)
    return replace(scene, left=left, right=right, truth=truth, range=(0, int(highest) + 1), visible=None)


def _noisy(scene: Scene) -> Scene:
    """Returns the scene with independent noise in each view."""
    left_noise, right_noise = np.random.default_rng(0).normal(0, _NOISE, (2, *scene.truth.shape, 1))
    return _variant(scene, scene.left + left_noise, scene.right + right_noise, scene.truth, scene.range[1])


def _reduced_view(view: Array, scale: float) -> Array:
    """Returns a colour image, blurred and resampled to `scale` times its size."""
    blurred = ndimage.gaussian_filter(view.astype(float), _ANTI_ALIASING / scale, axes=(0, 1))
    reduced: Array = ndimage.zoom(blurred, (scale, scale, 1), order=1, mode="nearest")
    return reduced


def _reduced(scene: Scene, scale: float) -> Scene:
    """Returns the scene at `scale` times its size."""
    left = _reduced_view(scene.left, scale)
    right = _reduced_view(scene.right, scale)
    truth = ndimage.zoom(scene.truth, scale, order=0, mode="nearest")
    exact_scale = (truth.shape[1] - 1) / (scene.truth.shape[1] - 1)
    return _variant(scene, left, right, exact_scale * truth, exact_scale * scene.range[1])


def _slanted(scene: Scene) -> Scene:
    """Returns the scene with RIGHT sheared, so that the disparity grows down the rows."""
    shifts = _SLANT * np.arange(len(scene.truth))
    rows = zip(scene.right.astype(float), shifts, strict=True)
    right = np.array([ndimage.shift(row, (-shift, 0), mode="mirror") for row, shift in rows])
    return _variant(scene, scene.left, right, scene.truth + shifts[:, None], scene.range[1] + shifts[-1])


def _with_variants(scene: Scene) -> list[Scene]:
    """Returns the scene, and variants of it on which the solver errs in other places."""
    flipped = _variant(scene, scene.left[::-1], scene.right[::-1], scene.truth[::-1], scene.range[1])
    return [
        scene,
        _noisy(scene),
        _reduced(scene, _SCALE),
        _reduced(flipped, _FLIPPED_SCALE),
        _slanted(flipped),
    ]


def _pick(strips: list[FeatureMaps], rows: Array, columns: Array) -> FeatureMaps:
    """Returns each feature's values at some places of the stacked strips."""
    return {name: np.vstack([strip[name] for strip in strips])[rows, columns] for name in strips[0]}


def _sample(scene: Scene, preset: str, count: int) -> TrainingSample:
    """Matches a scene, and draws `count` of the pixels with truth in its first chunk."""
    chunks: list[_ChunkFeatures] = []

    def record(strips: Iterable[ConfidenceFeatures], flags: Array, model: str, strength: float) -> Array:
        """Stands in for `network.estimate`, and keeps the features."""
        assert model == preset, f"the preset {preset} uses the coefficients of {model}"
        chunks.append(_ChunkFeatures(list(strips), strength))
        return np.zeros(inner(flags, halo.FRAME).shape, np.float32)

    settings = {"preset": preset, "cost.kind": "census"}
    with mock.patch.object(network, "estimate", record):
        result = tilestereo.match(scene.left, scene.right, disparity_range=scene.range, settings=settings)
    strips, strength = chunks[0]
    known = np.argwhere(np.isfinite(scene.truth[:CHUNK, :CHUNK]))
    y, x = np.random.default_rng(0).choice(known, count, replace=False).T
    correct = np.abs(result.disparity - scene.truth)[y, x] <= 1

    # The chunk's area, in whole blocks, extends equally far above it and to its left. The strips start at the
    # area's first row, but at the frame's first column.
    beyond = -(-halo.of_area(resolve(settings)) // halo.BLOCK) * halo.BLOCK
    rows = y + beyond
    columns = x + beyond + halo.FRAME
    features = ConfidenceFeatures(
        pixels=_pick([strip.pixels for strip in strips], rows, columns),
        squares=_pick([strip.squares for strip in strips], rows // 2, columns // 2),
    )
    return TrainingSample(features, correct, strength)


def samples_of(preset: str) -> list[TrainingSample]:
    """Returns a sample of each indoor fitting scene, of each of its variants, and of each street scene."""
    indoor = scenes.fitting(scenes.middlebury() + scenes.middlebury_classic())
    groups = [_with_variants(scene) for scene in indoor]
    groups += [[scene] for scene in scenes.fitting(scenes.kitti())]
    samples = []
    for group in groups:
        count = min(np.isfinite(group[0].truth).sum() // _ONE_IN, _MOST_PIXELS)
        samples += [_sample(scene, preset, count) for scene in group]
    return samples


def octaves(values: Array) -> Array:
    """Returns features as the MLP takes them: log2(1 + value / 4), straight between powers of two."""
    inputs: Array = np.interp(values + 4.0, 2 ** np.arange(2, 10), np.arange(8)).astype(np.float32)
    return inputs


def forward(layers: list[Array], inputs: Array) -> list[Array]:
    """Evaluates the MLP in floats. Returns the input of each layer, and last the log odds.

    Args:
        layers: Each is (inputs + 1, units), with its biases in the last row.
        inputs: (..., features).
    """
    activations = [inputs]
    for layer in layers:
        total = activations[-1] @ layer[:-1] + layer[-1]
        is_output = layer is layers[-1]
        activations.append(total if is_output else total.clip(0, mlp.MAX_ACTIVATION))
    return activations


def _gradients(layers: list[Array], inputs: Array, correct: Array) -> list[Array]:
    """Returns the gradient of a batch's weighted cross-entropy for each layer, by backpropagation."""
    *activations, log_odds = forward(layers, inputs)
    error = np.where(correct[:, None], -expit(-log_odds), _WRONG_WEIGHT * expit(log_odds))
    gradients = []
    for layer, activation in zip(layers[::-1], activations[::-1], strict=True):
        gradients.append(np.vstack([activation.T @ error, error.sum(axis=0)]))
        is_linear = (activation > 0) & (activation < mlp.MAX_ACTIVATION)
        error = np.where(is_linear, error @ layer[:-1].T, 0)
    return gradients[::-1]


def _train(inputs: Array, correct: Array, units: tuple[int, int]) -> list[Array]:
    """Returns the layers of an MLP trained on standardised inputs, with noise added to them.

    The optimiser is Adam (Kingma and Ba, ICLR 2015) with decoupled weight decay (Loshchilov and Hutter,
    ICLR 2019).
    """
    rng = np.random.default_rng(0)
    sizes = (inputs.shape[1], *units, 1)
    layers = [rng.normal(0, before**-0.5, (before + 1, after)) for before, after in pairwise(sizes)]
    means = [np.zeros_like(layer) for layer in layers]
    mean_squares = [np.zeros_like(layer) for layer in layers]
    for step in range(1, _STEPS + 1):
        batch = rng.integers(len(inputs), size=_BATCH)
        gradients = _gradients(layers, rng.normal(inputs[batch], _INPUT_NOISE), correct[batch])
        rate = _LEARNING_RATE * min(step / _WARM_UP, 1 - step / _STEPS)
        for layer, gradient, mean, mean_square in zip(layers, gradients, means, mean_squares, strict=True):
            mean += (gradient - mean) / _MEAN_MEMORY
            mean_square += (gradient**2 - mean_square) / min(step, _SQUARE_MEMORY)
            layer[:-1] *= 1 - rate * _WEIGHT_DECAY
            layer -= rate * mean / (np.sqrt(mean_square) + 1e-6)
    layers[-1][-1] += np.log(_WRONG_WEIGHT)  # takes the wrong pixels' extra weight out of the log odds again
    return layers


def _quantise(layer: Array) -> list[list[int]]:
    """Returns a layer's rows in the integers of the kernel."""
    weights = np.rint(mlp.WEIGHT_SCALE * layer[:-1])
    # The kernel rounds each product down, by a half on average, and the bias makes up for that.
    biases = np.rint(mlp.SUM_SCALE * layer[-1] + np.count_nonzero(weights, axis=0) / 2)

    positive_weights = weights.clip(0).sum(axis=0)
    negative_weights = (-weights).clip(0).sum(axis=0)
    largest_term = mlp.MAX_ACTIVATION * mlp.ACTIVATION_SCALE / 2**16  # for a weight of 1
    largest_sums = np.maximum(positive_weights, negative_weights) * largest_term + np.abs(biases)
    assert largest_sums.max() < 2**15 - 2**13, "a sum of the network could overflow"
    rows: list[list[int]] = np.vstack([weights, biases]).astype(int).tolist()
    return rows


def _fit_tempering(layers: list[Array], sample: TrainingSample) -> list[float]:
    """Returns the `rate` and `limit` of `tempering` that suit the sample best."""
    log_odds = forward(layers, sample.inputs)[-1][:, 0]

    def cross_entropy(parameters: Array) -> float:
        """Returns the sample's mean loss under this rate and limit."""
        gain, shift = tempering(sample.strength, *parameters)
        tempered = gain * log_odds + shift
        return float(-log_expit(np.where(sample.correct, 1, -1) * tempered).mean())

    best = optimize.minimize(cross_entropy, [1, 0], bounds=[(0, 20), (-4, 4)])
    return [round(float(parameter), 2) for parameter in best.x]


def fit(samples: list[TrainingSample], satellite: TrainingSample, units: tuple[int, int]) -> dict[str, Any]:
    """Fits one preset's MLP, and returns its entry of `weights.json`.

    Args:
        samples: What the MLP is trained on.
        satellite: Sets only the tempering, since its truth is too rough to tell errors apart.
        units: The sizes of the two hidden layers.
    """
    inputs = np.vstack([sample.inputs for sample in samples])
    correct = np.concatenate([sample.correct for sample in samples])
    centre = inputs.mean(axis=0)
    spread = inputs.std(axis=0) + _SPREAD_FLOOR
    layers = _train((inputs - centre) / spread, correct, units)
    # Fold the standardisation into the first layer.
    layers[0][:-1] /= spread[:, None]
    layers[0][-1] -= centre @ layers[0][:-1]

    first, second, last = map(_quantise, layers)
    pixel_names = list(satellite.features.pixels)
    square_names = list(satellite.features.squares)
    return {
        "pixels": dict(zip(pixel_names, first[: len(pixel_names)], strict=True)),
        "squares": dict(zip(square_names, first[len(pixel_names) : -1], strict=True)),
        "biases": first[-1],
        "second": second,
        "last": last,
        "tempering": _fit_tempering(layers, satellite),
    }


def write(models: dict[str, Any]) -> None:
    """Writes `weights.json`, with one line for each row of weights."""
    text = json.dumps(models, indent=2)
    around_numbers = r"\s+(?=-?\d)|(?<=\d)\s+(?=\])"
    network.WEIGHTS_FILE.write_text(re.sub(around_numbers, " ", text) + "\n")


def main(presets: list[str]) -> None:
    """Fits the named presets, or all of them, and keeps the weights of the others."""
    warnings.simplefilter("ignore", tilestereo.TilestereoWarning)
    models = json.loads(network.WEIGHTS_FILE.read_text())
    (satellite,) = scenes.fitting(scenes.us3d())
    for preset in presets or PRESETS:
        models[preset] = fit(samples_of(preset), _sample(satellite, preset, _MOST_PIXELS), UNITS[preset])
    write(models)


if __name__ == "__main__":
    main(sys.argv[1:])
