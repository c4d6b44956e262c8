"""Runs gradient descent on one network, and goes on from its last checkpoint.

Every crop follows from the seed and its own number. So neither a stop nor the number of threads changes the
result.
"""

import functools
import os
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

import torch
from torch import Tensor

from tilestereo.storage.paths import replacing
from tilestereo.training.layers import Convolution, Network

CROPS_A_STEP = 4

_WARM_UP = 100  # steps, at most
_WEIGHT_DECAY = 0.02
_ADAM_SHARE = 0.3  # of Muon's learning rate, for the biases and the last layer
_CHECKPOINT_SECONDS = 30

Loss = Callable[[Sequence[Convolution], int], Tensor]  # of the layers, on the crop with some number


class Descent(NamedTuple):
    """How long and how fast a network learns."""

    steps: int
    learning_rate: float  # Muon's, at its peak; it then falls evenly to zero
    normalises: bool = False  # whether each crop's gradient gets the length 1, so that a few cannot dominate

    def rate_at(self, step: int) -> float:
        """Returns the learning rate at a step, counted from 0."""
        warm_up = min(_WARM_UP, self.steps // 10) + 1
        return self.learning_rate * min((step + 1) / warm_up, 1 - step / self.steps)


def _gradient(loss: Loss, layers: Sequence[Convolution], crop: int) -> tuple[float, Tensor]:
    """Returns one crop's loss, and its flat gradient for all weights and then all biases."""
    value = loss(layers, crop)
    tensors = [layer.weights for layer in layers] + [layer.bias for layer in layers]
    return value.item(), torch.cat([part.flatten() for part in torch.autograd.grad(value, tensors)]).float()


def descend(
    network: Network, loss: Loss, descent: Descent, checkpoint: Path, say: Callable[[str], None]
) -> None:
    """Trains a network in place, with a thread for each crop of a step as far as there are cores.

    Args:
        network: With the weights to start from, unless there is a checkpoint.
        loss: What is minimised.
        descent: The schedule.
        checkpoint: The file that holds the state. It is replaced every half minute, and at the end.
        say: Takes a line of progress at each checkpoint.
    """
    torch.set_num_threads(1)  # a crop is too small to share
    tensors = [*network.matrices, *network.biases]
    muon = torch.optim.Muon(network.matrices[:-1], weight_decay=_WEIGHT_DECAY)
    adam = torch.optim.AdamW([network.matrices[-1], *network.biases], weight_decay=0)
    first_step = 0
    if checkpoint.exists():
        state = torch.load(checkpoint, weights_only=True)
        first_step = state["step"]
        muon.load_state_dict(state["muon"])
        adam.load_state_dict(state["adam"])
        for tensor, saved in zip(tensors, state["tensors"], strict=True):
            tensor.copy_(saved)

    losses: list[float] = []
    saved_at = time.monotonic()
    with ThreadPoolExecutor(min(CROPS_A_STEP, len(os.sched_getaffinity(0)))) as pool:
        for step in range(first_step, descent.steps):
            crops = range(step * CROPS_A_STEP, (step + 1) * CROPS_A_STEP)
            values, by_crop = zip(
                *pool.map(functools.partial(_gradient, loss, network.rounded()), crops), strict=True
            )
            losses += values
            gradients = torch.stack(by_crop)
            if descent.normalises:
                gradients = torch.nn.functional.normalize(gradients)
            parts = gradients.sum(0).split([tensor.numel() for tensor in tensors])
            for tensor, part in zip(tensors, parts, strict=True):
                tensor.grad = part.view_as(tensor)
            muon.param_groups[0]["lr"] = descent.rate_at(step)
            adam.param_groups[0]["lr"] = descent.rate_at(step) * _ADAM_SHARE
            muon.step()
            adam.step()

            done = step + 1
            if done == descent.steps or time.monotonic() > saved_at + _CHECKPOINT_SECONDS:
                state = {
                    "step": done,
                    "tensors": tensors,
                    "muon": muon.state_dict(),
                    "adam": adam.state_dict(),
                }
                with replacing(checkpoint) as partial:
                    torch.save(state, partial)
                say(f"{checkpoint.stem}, step {done:,} of {descent.steps:,}: loss {fmean(losses):.3f}")
                losses = []
                saved_at = time.monotonic()
