"""The descriptor's loss: how little probability the solver's beliefs give to the truth.

A descriptor that is trained on the costs alone is worse than the census, so the loss is taken after the
passes of belief propagation, and its gradient goes back through them.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import torch
from torch import Tensor

from tilestereo.arrays import Array
from tilestereo.grid import Box
from tilestereo.settings import Cost, Smoothness, at_strength
from tilestereo.settings.model import BIT_COST, CEILING
from tilestereo.stereo.descriptor.describe import input_planes
from tilestereo.stereo.descriptor.weights import DESCRIPTOR_SHAPES
from tilestereo.stereo.matching.energy import edge_kinds_of, penalty_table
from tilestereo.stereo.neighbourhoods import window_of
from tilestereo.stereo.units import DESCRIPTOR_REACH, IMAGE_REACH, NO_DATA
from tilestereo.training.examples import Example, Examples, random_box
from tilestereo.training.kernels import bp
from tilestereo.training.layers import UNIT, Convolution, Network, as_input, by_pixel
from tilestereo.training.pool import Pool

_CROP = (64, 128)  # px
_LABELS = 64
_BITS = DESCRIPTOR_SHAPES[-1][2]
_COST = Cost(kind="learned")

_TEMPERATURE = 32  # the energy that lowers a label's probability by the factor e
_NEAR = 0.8  # px: the standard deviation of the bell within which a label counts as right
_HOPELESS = 0.01  # added to the probability, so that a pixel that cannot be right has little say

_POOL_SIZE = 200
_CROPS_EACH = 40


def new_network(seed: int) -> Network:
    """Returns a descriptor with random weights."""
    return Network(DESCRIPTOR_SHAPES, np.full(_BITS, UNIT), seed)


class _Passes(torch.autograd.Function):  # type: ignore[misc]
    """The solver, from float32 costs (height, width, labels) to beliefs."""

    @staticmethod
    def forward(context: Any, costs: Tensor, penalties: Array) -> Tensor:
        """Runs `bp.forward`."""
        height, width, labels = costs.shape
        context.inboxes = np.zeros((height + 2, width + 2, bp.SIDES, labels), np.float32)
        context.winners = np.empty((bp.PASSES, height, width, 2, labels), np.uint8)
        context.bests = np.empty((bp.PASSES, height, width, 2), np.uint8)
        work = np.zeros((bp.WORK_ROWS, labels + 2), np.float32)
        beliefs = np.empty(costs.shape, np.float32)
        values = costs.detach().contiguous().numpy()
        bp.forward(values, penalties, context.inboxes, context.winners, context.bests, work, beliefs)
        return torch.from_numpy(beliefs)

    @staticmethod
    def backward(context: Any, of_beliefs: Tensor) -> tuple[Tensor, None]:
        """Runs `bp.backward`."""
        given = of_beliefs.contiguous().numpy()
        context.inboxes.fill(0)
        work = np.zeros((bp.WORK_ROWS, given.shape[2] + 2), np.float32)
        of_costs = np.zeros_like(given)
        bp.backward(given, context.winners, context.bests, context.inboxes, work, of_costs)
        return torch.from_numpy(of_costs), None


def beliefs_of(costs: Tensor, penalties: Array) -> Tensor:
    """Returns the beliefs after the solver's passes. The arguments are as for `bp.forward`."""
    return _Passes.apply(costs, penalties)


def penalties_of(grey: Array, strength: float) -> Array:
    """Returns the penalties for `bp.forward`, from grey with a halo of IMAGE_REACH."""
    _, smoothness = at_strength(_COST, Smoothness(), strength)
    across, down = edge_kinds_of(grey, _COST.blur)
    kinds = np.stack([across[:, :-1], across[:, 1:], down[:-1], down[1:]], axis=-1)
    return penalty_table(smoothness).astype(np.float32).take(kinds, axis=0)


def signs_of(layers: Sequence[Convolution], grey: Array) -> Tensor:
    """Returns the descriptors of grey with a halo of DESCRIPTOR_REACH, as ±1 (height, width, bits).

    Their gradient is that of a tanh.
    """
    planes = as_input(by_pixel(input_planes(np.ascontiguousarray(grey))))
    for layer in layers[:-1]:
        planes = layer(planes)
    soft = torch.tanh(layers[-1].linear(planes))[0].permute(1, 2, 0)
    hard = (soft >= 0).to(soft.dtype) * 2 - 1
    return hard + (soft - soft.detach())


class _Crop(NamedTuple):
    """A part of an example. Label l of column x of `left` meets column x + l of `right`."""

    left: Array  # grey, with a halo of DESCRIPTOR_REACH
    right: Array
    truth: Array  # in labels, and NaN if unknown or outside them


def _crop_of(example: Example, rng: np.random.Generator) -> _Crop:
    """Returns a random crop, with labels around one of its true disparities."""
    box = random_box(example.left.shape, _CROP, rng)
    truth = window_of(example.truth, box, np.nan)
    known = truth[np.isfinite(truth)]
    middle = float(np.median(known)) if known.size else 0
    highest = round(middle + _LABELS * rng.uniform(0.25, 0.75))
    met = Box(box.top, box.left - highest, box.bottom, box.right - highest + _LABELS - 1)
    labels = highest - truth
    return _Crop(
        left=window_of(example.left, box.grown(DESCRIPTOR_REACH, DESCRIPTOR_REACH), NO_DATA),
        right=window_of(example.right, met.grown(DESCRIPTOR_REACH, DESCRIPTOR_REACH), NO_DATA),
        truth=np.where((labels >= 0) & (labels <= _LABELS - 1), labels, np.nan),
    )


def _costs(layers: Sequence[Convolution], crop: _Crop) -> Tensor:
    """Returns a crop's float32 costs (height, width, labels), as the solver has them."""
    products = signs_of(layers, crop.left) @ signs_of(layers, crop.right).transpose(1, 2)
    height, width, met = products.shape
    # With one more column in each row, the band beside the diagonal becomes the first columns.
    sheared = torch.nn.functional.pad(products.reshape(height, -1), (0, width))
    agreement = sheared.reshape(height, width, met + 1)[:, :, :_LABELS]
    costs = ((_BITS - agreement) * (BIT_COST / 2)).clamp(max=CEILING)

    inner = slice(DESCRIPTOR_REACH, -DESCRIPTOR_REACH)
    in_left = torch.from_numpy(crop.left[inner, inner] != NO_DATA)
    in_right = torch.from_numpy(crop.right[inner, inner] != NO_DATA)
    has_data = in_left[:, :, None] & in_right.unfold(1, _LABELS, 1)
    return torch.where(has_data, costs, _COST.unmatched).float()


class DescriptorLoss:
    """The loss of the descriptor on ever new crops."""

    def __init__(self, examples: Examples, seed: int) -> None:
        self._pool = Pool(examples.draw, _POOL_SIZE, _CROPS_EACH)
        self._seed = seed

    def __call__(self, layers: Sequence[Convolution], number: int) -> Tensor:
        """Returns the mean loss of the pixels of the crop with this number."""
        rng = np.random.default_rng([self._seed, number])
        example = self._pool.draw(number, rng)
        crop = _crop_of(example, rng)
        spare = DESCRIPTOR_REACH - IMAGE_REACH
        penalties = penalties_of(crop.left[spare:-spare, spare:-spare], example.strength)
        beliefs = beliefs_of(_costs(layers, crop), penalties)

        truth = torch.from_numpy(crop.truth)
        is_known = truth.isfinite()
        truth = truth.nan_to_num()[:, :, None]
        labels = (truth.floor().long() + torch.arange(-1, 3)).clamp(0, _LABELS - 1)
        nearness = torch.exp(-0.5 * ((labels - truth) / _NEAR) ** 2)
        probabilities = torch.softmax(beliefs * (-1 / _TEMPERATURE), dim=2).gather(2, labels)
        losses = -torch.log(_HOPELESS + (probabilities * nearness).sum(2))
        return (losses * is_known).mean()
