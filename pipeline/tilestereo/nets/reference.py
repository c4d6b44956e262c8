"""The networks in plain NumPy, on whole uint8 arrays (channels, height, width), to check the kernels by."""

from collections.abc import Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from tilestereo.arrays import Array
from tilestereo.nets.weights import GROUP, Layer, UNet


def to_planes(channels: Array) -> Array:
    """Returns uint8 (channels, height, width) as planes."""
    _, height, width = channels.shape
    return channels.reshape(-1, GROUP, height, width).transpose(0, 2, 3, 1).copy().view(np.uint32)[..., 0]


def from_planes(planes: Array) -> Array:
    """Returns planes as uint8 (channels, height, width)."""
    _, height, width = planes.shape
    return planes[..., None].copy().view(np.uint8).transpose(0, 3, 1, 2).reshape(-1, height, width)


def squash(values: Array, inverse_knee: float) -> Array:
    """Returns the bytes that `squash.squash` gives for finite `values`."""
    ratio = np.float32(1) + np.abs(values.astype(np.float32) * np.float32(inverse_knee))
    mantissa, exponent = np.frexp(ratio.astype(np.float64))
    octaves = (exponent - 1) + (2 * mantissa - 1)  # log2, but linear between the powers of two
    steps = np.minimum(np.floor(16 * octaves + 0.5), 127)
    squashed: Array = (128 + np.sign(values) * steps).astype(np.uint8)
    return squashed


def convolve(layer: Layer, channels: Array) -> Array:
    """Returns a layer's output for each pixel whose window lies within `channels`."""
    windows = sliding_window_view(channels, (layer.size, layer.size), axis=(1, 2))
    # The sums are exact in float64, which is much faster than integers here.
    sums = np.tensordot(layer.weights.astype(np.float64), windows, ((1, 2, 3), (0, 3, 4)))
    with np.errstate(over="ignore"):
        scaled = (sums + layer.bias[:, None, None]).astype(np.float32) * layer.scale[:, None, None]
    output: Array = np.clip(np.rint(scaled), 0, 255).astype(np.uint8)
    return output


def _padded_chain(layers: Sequence[Layer], channels: Array) -> Array:
    """Returns the output of `layers`, each of which pads with zeros."""
    for layer in layers:
        radius = layer.size // 2
        channels = convolve(layer, np.pad(channels, ((0, 0), (radius, radius), (radius, radius))))
    return channels


def unet(net: UNet, channels: Array) -> Array:
    """Returns the output of a U-Net."""
    levels = [_padded_chain(net.down[0], channels)]
    for layers in net.down[1:]:
        count, height, width = levels[-1].shape
        sums = levels[-1].reshape(count, height // 2, 2, width // 2, 2).sum(axis=(2, 4))
        levels.append(_padded_chain(layers, ((sums + 2) // 4).astype(np.uint8)))
    output = levels.pop()
    for layers in net.up:
        enlarged = output.repeat(2, axis=1).repeat(2, axis=2).astype(np.uint16)
        output = _padded_chain(layers, np.minimum(enlarged + levels.pop(), 255).astype(np.uint8))
    return output
