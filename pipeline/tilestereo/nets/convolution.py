"""Applies a layer to the rows that stream through a ring."""

import functools

import numpy as np

from tilestereo.arrays import Array
from tilestereo.nets.kernels.convolve import convolve_rows
from tilestereo.nets.ring import Ring
from tilestereo.nets.weights import GROUP, Layer
from tilestereo.simd.lanes import WEIGHT_BLOCK

_CACHED_LAYERS = 64  # a few networks


@functools.lru_cache(_CACHED_LAYERS)
def _packed(layer: Layer) -> tuple[Array, Array, Array]:
    """Returns a layer's weights, bias and scale, as `convolve_rows` takes them."""
    split = layer.weights.reshape(-1, WEIGHT_BLOCK, layer.inputs // GROUP, GROUP, layer.size, layer.size)
    # From (block, output, group, byte, dy, dx) to (block, dy, group, dx, output, byte).
    words = split.transpose(0, 4, 2, 5, 1, 3).copy().view(np.uint32)
    return words.reshape(len(words), -1, WEIGHT_BLOCK), layer.bias.copy(), layer.scale.copy()


class Convolution:
    """A layer between two rings. It writes all the target's columns, and a zero after them as padding.

    The source must hold each pixel's window, though a column on either side may be its padding.
    """

    def __init__(self, layer: Layer, source: Ring, target: Ring) -> None:
        channels = len(source.words) * GROUP, len(target.words) * GROUP
        if channels != (layer.inputs, layer.outputs):
            raise ValueError(f"a layer of {layer.inputs} inputs cannot follow {channels[0]} channels")
        weights, bias, scale = _packed(layer)
        taps = np.empty(weights.shape[1], np.int64)
        self._convolve = functools.partial(convolve_rows, weights, bias, scale, layer.size, taps)
        self._radius = layer.size // 2
        self._source = source
        self._target = target

    def __call__(self, top: int, bottom: int) -> None:
        """Writes the target's rows from `top` to `bottom`."""
        source, target = self._source, self._target
        left = target.columns.start
        self._convolve(
            source.words,
            top - self._radius - source.top,
            left - self._radius - source.left,
            target.words,
            top - target.top,
            left - target.left,
            bottom - top,
            len(target.columns),
        )
