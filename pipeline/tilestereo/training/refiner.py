"""The refiner's loss: for its choice among the candidates, for the disparity, and for its confidence."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple, TypeVar

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from tilestereo.grid import Box
from tilestereo.mrf.units import SUBPIXEL
from tilestereo.nets.weights import Layer, UNet
from tilestereo.stereo.descriptor.weights import DOWN_SHAPES, UP_SHAPES
from tilestereo.stereo.refine.learned import layout
from tilestereo.training.examples import Examples, random_box
from tilestereo.training.layers import Convolution, Network, as_input, clipped
from tilestereo.training.pool import Pool
from tilestereo.training.solved import solved

_CROP = (160, 208)  # px
_POOL_SIZE = 160
_CROPS_EACH = 20

_NEAR = 0.7  # px: a candidate that is this far from the truth counts as half right
_HOPELESS = 0.02  # added to the probability, so that a pixel without a good candidate has little say
_FINE = 0.25  # px: up to this error the loss is quadratic, and beyond it logarithmic
_WRONG = 3  # px: beyond this error only the choice is to blame
_CONFIDENCE_WEIGHT = 0.7

T = TypeVar("T")


def new_network(seed: int) -> Network:
    """Returns a refiner with random weights, which at first keeps the filtered disparity."""
    units = np.full(layout.OUTPUTS, layout.SCORE_UNIT)
    units[layout.RESIDUAL] = layout.RESIDUAL_UNIT
    units[layout.CONFIDENCE] = layout.CONFIDENCE_UNIT
    network = Network([shape for level in DOWN_SHAPES + UP_SHAPES for shape in level], units, seed)
    network.matrices[-1] *= 0.02
    network.biases[-1][layout.FILTERED] = 1
    return network


def _by_level(layers: Sequence[T]) -> tuple[list[list[T]], list[list[T]]]:
    """Returns the layers on the way down and on the way up, in a list for each level."""
    remaining: Iterator[T] = iter(layers)
    levels = [[next(remaining) for _ in level] for level in DOWN_SHAPES + UP_SHAPES]
    return levels[: len(DOWN_SHAPES)], levels[len(DOWN_SHAPES) :]


def as_unet(layers: Sequence[Layer]) -> UNet:
    """Returns the U-Net of a `Network`'s integer layers."""
    return UNet(*_by_level(layers))


def layers_of(unet: UNet) -> list[Layer]:
    """Undoes `as_unet`."""
    return [layer for level in unet.down + unet.up for layer in level]


def features_of(layers: Sequence[Convolution], planes: Tensor) -> Tensor:
    """Returns the input of the last layer, as `nets.unet.run` makes it in integers."""
    down, up = _by_level(layers)
    skipped = []
    for level, chain in enumerate(down):
        if level:
            skipped.append(planes)
            planes = functional.avg_pool2d(planes, 2)
        for layer in chain:
            planes = layer(planes, pad=True)
    for chain in [*up[:-1], up[-1][:-1]]:
        planes = clipped(skipped.pop() + functional.interpolate(planes, scale_factor=2))
        for layer in chain:
            planes = layer(planes, pad=True)
    return planes


class _Prediction(NamedTuple):
    """What follows from the network's outputs, for each pixel."""

    probabilities: Tensor  # (CANDIDATES, pixels)
    move: Tensor  # px
    log_odds: Tensor


def predict(outputs: Tensor, offsets: Tensor) -> _Prediction:
    """Does what `kernels.choice` does, for outputs (OUTPUTS, pixels) and the offsets in px."""
    scores, residual, log_odds, _ = outputs.split(
        [layout.CANDIDATES, 1, 1, layout.OUTPUTS - layout.CANDIDATES - 2]
    )
    probabilities = torch.softmax(scores, 0)
    best = offsets.gather(0, scores.detach().max(0, keepdim=True).indices)
    weights = probabilities * ((offsets - best).abs() <= layout.SAME_SURFACE / SUBPIXEL)
    move = (weights * offsets).sum(0) / weights.sum(0) + residual[0]
    return _Prediction(probabilities, move, log_odds[0])


def _chance_within_1_px(error: Tensor, drift: float) -> Tensor:
    """Returns the probability that errors stay within 1 px, once normal noise of `drift` px is added."""
    if not drift:
        return (error <= 1).float()
    return torch.special.ndtr((1 - error) / drift) - torch.special.ndtr((-1 - error) / drift)


def _loss(outputs: Tensor, offsets: Tensor, truth: Tensor, drift: float) -> Tensor:
    """Returns the mean loss of some pixels. `truth` is the right move in px, or NaN."""
    is_known = truth.isfinite()
    truth = truth.nan_to_num()
    probabilities, move, log_odds = predict(outputs, offsets)
    rightness = 1 / (1 + ((offsets - truth) / _NEAR).square())
    of_choice = -torch.log(_HOPELESS + (probabilities * rightness).sum(0))
    error = (move - truth).abs()
    of_move = 0.5 * torch.log1p((error.clamp(max=_WRONG) / _FINE).square())
    of_confidence = functional.binary_cross_entropy_with_logits(
        log_odds, _chance_within_1_px(error.detach(), drift), reduction="none"
    )
    # Only differences between scores matter, but each must fit a byte.
    of_range = 1e-3 * outputs[: layout.CANDIDATES].amax(0).square()
    return ((of_choice + of_move + _CONFIDENCE_WEIGHT * of_confidence + of_range) * is_known).mean()


class RefinerLoss:
    """The loss of the refiner on ever new crops, each from a pair that is solved with one descriptor."""

    def __init__(self, examples: Examples, descriptor: Sequence[Layer], seed: int) -> None:
        self._pool = Pool(lambda number: solved(examples.draw(number), descriptor), _POOL_SIZE, _CROPS_EACH)
        self._seed = seed

    def __call__(self, layers: Sequence[Convolution], number: int) -> Tensor:
        """Returns the mean loss of every second row of the crop with this number."""
        rng = np.random.default_rng([self._seed, number])
        example = self._pool.draw(number, rng)
        shape = example.truth.shape
        rows, columns = random_box(shape, _CROP, rng).clipped(Box(0, 0, *shape)).slices
        features = features_of(layers, as_input(example.channels[rows, columns]))

        # Neighbouring rows teach much the same.
        parity = number % 2
        scored = slice(rows.start + parity, rows.stop, 2)
        features = features[0].permute(1, 2, 0)[parity::2].flatten(0, 1)
        weights, bias = layers[-1]
        outputs = (weights.flatten(1) @ features.T).float() + bias.float()[:, None]
        offsets = torch.from_numpy(example.offsets[:, scored, columns]).float().flatten(1)
        return _loss(
            outputs, offsets, torch.from_numpy(example.truth[scored, columns]).flatten(), example.drift
        )
