"""The learned descriptor in plain NumPy, to check the kernels by."""

from collections.abc import Sequence

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from tilestereo.arrays import Array
from tilestereo.nets.reference import convolve, squash
from tilestereo.nets.weights import Layer
from tilestereo.stereo.units import DESCRIPTOR_REACH, GREY_LEVEL, INPUT_REACH, NO_DATA, NO_DESCRIPTOR

_MEAN_REACHES = (2, INPUT_REACH)  # px


def input_channels(grey: Array) -> Array:
    """Returns what `describe.input_planes` does, as uint8 (4, height, width)."""
    windows = sliding_window_view(grey.astype(np.int64), (2 * INPUT_REACH + 1,) * 2)
    centre = windows[..., INPUT_REACH, INPUT_REACH]
    values = []
    for reach in _MEAN_REACHES:
        near = slice(INPUT_REACH - reach, INPUT_REACH + reach + 1)
        total = windows[..., near, near].sum(axis=(2, 3))
        count = (windows[..., near, near] != NO_DATA).sum(axis=(2, 3))
        values.append((centre * count - total).astype(np.float32) / np.maximum(count, 1).astype(np.float32))
    for dy, dx in ((0, 1), (1, 0)):
        before = windows[..., INPUT_REACH - dy, INPUT_REACH - dx]
        after = windows[..., INPUT_REACH + dy, INPUT_REACH + dx]
        values.append(np.where((before != NO_DATA) & (after != NO_DATA), (after - before) / 2, 0))
    return squash(np.where(centre != NO_DATA, values, 0), 1 / GREY_LEVEL)


def describe(grey: Array, layers: Sequence[Layer]) -> Array:
    """Returns what `describe.describe` does."""
    channels = input_channels(grey)
    for layer in layers:
        channels = convolve(layer, channels)
    packed = np.packbits(channels >> 7, axis=0, bitorder="little")
    packed[-1][packed[-1] == NO_DESCRIPTOR >> 24] += 1
    words = packed.transpose(1, 2, 0).copy().view(np.uint32)[..., 0]
    inner = slice(DESCRIPTOR_REACH, -DESCRIPTOR_REACH)
    return np.where(grey[inner, inner] != NO_DATA, words, np.uint32(NO_DESCRIPTOR))
