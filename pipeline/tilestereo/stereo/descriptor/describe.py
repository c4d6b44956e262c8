"""Computes the learned descriptor of each pixel."""

from collections.abc import Sequence

import numpy as np

from tilestereo.arrays import Array
from tilestereo.nets.convolution import Convolution
from tilestereo.nets.ring import Ring
from tilestereo.nets.weights import GROUP, Layer
from tilestereo.stereo.descriptor.kernels.bits import BITS, write_bits
from tilestereo.stereo.descriptor.kernels.inputs import SUM_ROWS, write_inputs
from tilestereo.stereo.units import DESCRIPTOR_REACH, INPUT_REACH

_LAYERS_REACH = DESCRIPTOR_REACH - INPUT_REACH
_STRIP_PIXELS = 8192  # the rings of a strip of this size fit in L2
_TALLEST_STRIP = 64  # rows: in a narrow image, the ends of the rings' rows outweigh its pixels


def input_planes(grey: Array) -> Array:
    """Returns the planes (1, height, width) that the descriptor takes, of uint16 grey with a halo of 8 px.

    The channels are grey less its 5 x 5 mean, grey less its 17 x 17 mean, and the central differences along x
    and y, each squashed to a byte. The means leave out pixels without data. A difference that needs such a
    pixel is zero, and so are all four channels of that pixel.
    """
    height, width = _without_halo(grey, INPUT_REACH)
    planes = np.empty((1, height, width), np.uint32)
    sums = np.empty((SUM_ROWS, grey.shape[1]), np.uint32)
    write_inputs(np.ascontiguousarray(grey), 0, height, sums, planes[0], 0)
    return planes


def describe(grey: Array, layers: Sequence[Layer]) -> Array:
    """Returns the uint32 descriptors of uint16 `grey`, without its halo of DESCRIPTOR_REACH.

    Bit c is the top bit of the last layer's channel c. A pixel without data gets NO_DESCRIPTOR, and any other
    that would have that top byte gets 0x81 there. Beside the result, this takes under 2 MB and 320 bytes for
    each column.
    """
    height, width = _without_halo(grey, DESCRIPTOR_REACH)
    if sum(layer.size // 2 for layer in layers) != _LAYERS_REACH or layers[-1].outputs != BITS:
        raise ValueError(f"a descriptor's layers must reach {_LAYERS_REACH} px and give {BITS} channels")
    grey = np.ascontiguousarray(grey)
    descriptors = np.empty((height, width), np.uint32)
    sums = np.empty((SUM_ROWS, grey.shape[1]), np.uint32)
    strip = min(max(_STRIP_PIXELS // width, 1), _TALLEST_STRIP)
    first, convolutions, last = _chain(layers, strip, width)
    input_height = height + 2 * _LAYERS_REACH
    for input_top in range(0, input_height, strip):
        input_bottom = min(input_top + strip, input_height)
        write_inputs(grey, input_top, input_bottom, sums, first.words[0], 0)
        top, bottom = input_top - _LAYERS_REACH, input_bottom - _LAYERS_REACH
        halo = _LAYERS_REACH
        for layer, convolve in zip(layers, convolutions, strict=True):
            # A layer's rows lag behind its source's, and it needs less of a halo.
            radius = layer.size // 2
            top, bottom, halo = top - radius, bottom - radius, halo - radius
            convolve(max(top, -halo), bottom)
        write_bits(last.words, grey, max(top, 0), bottom, descriptors)
    return descriptors


def _chain(layers: Sequence[Layer], strip: int, width: int) -> tuple[Ring, list[Convolution], Ring]:
    """Returns the ring of the inputs, the layers between rings, and the last ring, for strips of rows."""
    halo = _LAYERS_REACH
    rows = strip + 2  # a 3 x 3 layer reads two rows of the strip before
    first = source = Ring(GROUP, rows, range(-halo, width + halo), is_padded=False)
    first.top = -halo
    convolutions = []
    for layer in layers:
        halo -= layer.size // 2
        target = Ring(layer.outputs, rows, range(-halo, width + halo), is_padded=False)
        convolutions.append(Convolution(layer, source, target))
        source = target
    return first, convolutions, source


def _without_halo(grey: Array, halo: int) -> tuple[int, int]:
    """Returns the height and width of `grey` without its halo."""
    height, width = grey.shape
    if min(height, width) <= 2 * halo:
        raise ValueError(f"grey of the shape {grey.shape} has no pixel within its halo of {halo} px")
    return height - 2 * halo, width - 2 * halo
