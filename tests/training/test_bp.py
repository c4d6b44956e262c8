"""The solver in floats that the descriptor is trained through."""

import numpy as np
import pytest

pytest.importorskip("torch", reason="training needs PyTorch: pip install '.[train]'")

import torch

from support.fields import dirty_field
from support.networks import random_grey
from tilestereo.mrf import reference
from tilestereo.mrf.schedule import ACROSS, DEFAULT, DOWN
from tilestereo.mrf.units import SUBPIXEL
from tilestereo.settings import Cost, Smoothness
from tilestereo.stereo.matching.energy import edge_kinds_of, penalty_table
from tilestereo.stereo.units import IMAGE_REACH
from tilestereo.training.descriptor import beliefs_of, penalties_of
from tilestereo.training.kernels import bp


def grey_around(height, width):
    return random_grey(0, height + 2 * IMAGE_REACH, width + 2 * IMAGE_REACH)


def test_the_beliefs_give_the_labels_of_the_solver():
    costs = np.random.default_rng(0).integers(0, 81, (24, 40, 12), np.uint8)
    grey = grey_around(24, 40)
    field = dirty_field(costs, *edge_kinds_of(grey, Cost().blur), penalty_table(Smoothness()))
    for number in range(bp.PASSES):
        for axis in DOWN, ACROSS:
            field.border(DEFAULT.is_backward(number, axis), number)[axis][:] = 0
        position, margin = reference.sweep(field, number, decide=True)

    labels = beliefs_of(torch.from_numpy(costs).float(), penalties_of(grey, 1)).argmin(2).numpy()
    is_same = np.abs(labels * SUBPIXEL - position) <= SUBPIXEL // 2
    assert np.mean(labels == costs.argmin(axis=2)) < 0.4
    # The solver rounds half of each belief down, which decides near ties.
    assert is_same.mean() > 0.9
    assert is_same[margin >= 20].all()


@pytest.mark.parametrize("shape", [(1, 1, 4), (1, 6, 4), (5, 1, 8), (4, 5, 8)])
def test_the_gradient_is_that_of_finite_differences(shape):
    rng = np.random.default_rng(1)
    costs = torch.tensor(rng.uniform(0, 80, shape), dtype=torch.float32, requires_grad=True)
    penalties = np.float32(rng.uniform((3, 15), (14, 40), (*shape[:2], bp.SIDES, 2)))
    of_beliefs = torch.tensor(rng.normal(size=shape))

    def loss(costs):
        return (beliefs_of(costs, penalties) * of_beliefs).sum()

    (gradient,) = torch.autograd.grad(loss(costs), costs)
    steps = torch.eye(costs.numel()).reshape(-1, *shape) / 128
    differences = [(loss(costs + step) - loss(costs - step)).item() * 64 for step in steps]
    errors = np.abs(gradient.flatten().numpy() - differences)
    # The loss is piecewise linear, and a few steps cross a kink.
    assert np.mean(errors < 0.02) > 0.95
