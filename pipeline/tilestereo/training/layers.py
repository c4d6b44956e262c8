"""A chain of layers in floats, which training changes, and its conversion to and from `nets.weights.Layer`.

A byte b stands for the value (b - zero) * unit. Between layers the unit is fixed and the zero is 0, so the
byte's range is the activation function, and nothing has to be calibrated after training.
"""

import math
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn import functional

from tilestereo.arrays import Array
from tilestereo.nets.weights import LARGEST_WEIGHT, Layer
from tilestereo.stereo.descriptor.weights import Shape

UNIT = 1 / 32
HIGHEST = 255 * UNIT
SIGNED_ZERO = 128  # of a network's inputs and outputs

# Twice as fast where the processor has it, and far slower elsewhere.
PRECISION = torch.bfloat16 if torch.cpu.get_capabilities().get("avx512_bf16") else torch.float32

_LEAST_STEP = 1e-6  # of a channel's weights, so that its bias fits int32


class Convolution(NamedTuple):
    """One layer's weights (outputs, inputs, k, k) and biases, as a network's forward pass uses them."""

    weights: Tensor
    bias: Tensor

    def linear(self, planes: Tensor, pad: bool = False) -> Tensor:
        """Returns the sums for planes (1, channels, height, width)."""
        return functional.conv2d(planes, self.weights, self.bias, padding=pad * (self.weights.shape[2] // 2))

    def __call__(self, planes: Tensor, pad: bool = False) -> Tensor:
        """Returns the sums, clipped to the range of a byte."""
        return clipped(self.linear(planes, pad))


def clipped(planes: Tensor) -> Tensor:
    """Returns values clipped to the range of a byte."""
    return functional.hardtanh(planes, 0, HIGHEST)


def as_input(channels: Array) -> Tensor:
    """Returns bytes (height, width, channels) as a network's input (1, channels, height, width)."""
    values = torch.from_numpy(channels).to(PRECISION).sub_(SIGNED_ZERO).mul_(UNIT)
    return values[None].permute(0, 3, 1, 2)


def by_pixel(planes: Array) -> Array:
    """Returns the uint32 planes of `nets` as bytes (height, width, channels)."""
    return np.ascontiguousarray(planes.transpose(1, 2, 0)).view(np.uint8)


class Network:
    """The layers of one network, in the order in which they run.

    Attributes:
        matrices: Each layer's weights, as (outputs, inputs * k * k).
        biases: Each layer's biases.
    """

    def __init__(self, shapes: Sequence[Shape], output_units: Array, seed: int) -> None:
        """Makes a network with random weights. `output_units` has the unit of each output's byte."""
        generator = torch.Generator().manual_seed(seed)
        self._shapes = shapes
        self._output_units = output_units
        self.matrices = []
        for size, inputs, outputs in shapes:
            fan_in = inputs * size**2
            self.matrices.append(torch.randn(outputs, fan_in, generator=generator) * math.sqrt(1.5 / fan_in))
        self.biases = [torch.zeros(outputs) for _, _, outputs in shapes]

    def _steps(self, number: int) -> Tensor:
        """Returns what one integer step of a layer's weights stands for, as (outputs, 1)."""
        return (self.matrices[number].abs().amax(1, keepdim=True) / LARGEST_WEIGHT).clamp(min=_LEAST_STEP)

    def _bytes_of(self, number: int) -> tuple[int, int, Array | float]:
        """Returns the zero of a layer's inputs, and the zero and the unit of its outputs."""
        input_zero = SIGNED_ZERO if number == 0 else 0
        if number == len(self._shapes) - 1:
            return input_zero, SIGNED_ZERO, self._output_units
        return input_zero, 0, UNIT

    def rounded(self) -> list[Convolution]:
        """Returns the layers with weights that integers can hold. Their gradients serve the exact ones."""
        layers = []
        for number, (size, inputs, outputs) in enumerate(self._shapes):
            steps = self._steps(number)
            weights = ((self.matrices[number] / steps).round() * steps).reshape(outputs, inputs, size, size)
            weights = weights.to(PRECISION, memory_format=torch.channels_last)
            bias = self.biases[number].to(PRECISION, copy=True)
            layers.append(Convolution(weights.requires_grad_(), bias.requires_grad_()))
        return layers

    def in_integers(self) -> list[Layer]:
        """Returns the layers as a match runs them."""
        layers = []
        for number, (size, inputs, outputs) in enumerate(self._shapes):
            input_zero, zero, unit = self._bytes_of(number)
            steps = self._steps(number)
            weights = (self.matrices[number] / steps).round().numpy()
            sum_unit = steps[:, 0].double().numpy() * UNIT
            bias = (self.biases[number].numpy() + zero * unit) / sum_unit - input_zero * weights.sum(axis=1)
            layers.append(
                Layer(
                    weights.astype(np.int8).reshape(outputs, inputs, size, size),
                    np.rint(bias).astype(np.int32),
                    (sum_unit / unit).astype(np.float32),
                )
            )
        return layers

    def take_over(self, layers: Sequence[Layer]) -> None:
        """Sets the weights to those of `layers`. It undoes `in_integers`."""
        for number, layer in enumerate(layers):
            input_zero, zero, unit = self._bytes_of(number)
            weights = layer.weights.reshape(layer.outputs, -1).astype(np.float64)
            sum_unit = layer.scale * unit
            bias = (layer.bias + input_zero * weights.sum(axis=1)) * sum_unit - zero * unit
            self.matrices[number].copy_(torch.from_numpy(weights * sum_unit[:, None] / UNIT))
            self.biases[number].copy_(torch.from_numpy(bias))
