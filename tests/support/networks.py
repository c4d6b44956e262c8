"""Random networks of the learned matcher's shapes, and ways to run their parts on whole arrays."""

import numpy as np

from tilestereo.nets import unet
from tilestereo.nets.convolution import Convolution
from tilestereo.nets.reference import from_planes, to_planes
from tilestereo.nets.ring import Ring
from tilestereo.nets.weights import LARGEST_WEIGHT, Layer, UNet
from tilestereo.stereo.descriptor.weights import DESCRIPTOR_SHAPES, DOWN_SHAPES, UP_SHAPES, Weights


def random_layer(rng, size, inputs, outputs, level=100):
    """Returns a layer whose outputs spread about `level`, as widely as its inputs do."""
    spread = 20
    weights = rng.normal(0, spread, (outputs, inputs, size, size))
    weights -= weights.mean(axis=(1, 2, 3), keepdims=True)
    weights = np.clip(np.rint(weights), -LARGEST_WEIGHT, LARGEST_WEIGHT).astype(np.int8)
    scale = rng.uniform(0.8, 1.4, outputs) / (spread * size * np.sqrt(inputs))
    bias = level / scale - level * weights.sum(axis=(1, 2, 3))
    return Layer(weights, bias.astype(np.int32), scale.astype(np.float32))


def random_weights(seed=0):
    """Returns networks in which every layer matters, whatever the shipped ones have learned."""
    rng = np.random.default_rng(seed)
    down, up = (
        [[random_layer(rng, *shape) for shape in level] for level in shapes]
        for shapes in (DOWN_SHAPES, UP_SHAPES)
    )
    return Weights([random_layer(rng, *shape, level=128) for shape in DESCRIPTOR_SHAPES], UNet(down, up))


def random_bytes(seed, *shape):
    return np.random.default_rng(seed).integers(0, 256, shape, np.uint8)


def random_grey(seed, height, width):
    """Returns grey with faint and strong texture, and with scattered pixels without data."""
    rng = np.random.default_rng(seed)
    grey = 2000 + rng.normal(size=(height, width)) * np.geomspace(3, 500, width)
    return np.where(rng.random(grey.shape) < 0.05, 0, grey.clip(1)).astype(np.uint16)


def run_layer(layer, channels):
    """Returns the kernel's output for each pixel whose window lies within `channels`."""
    _, height, width = channels.shape
    radius = layer.size // 2
    source = Ring(layer.inputs, height, range(width), is_padded=False)
    target = Ring(layer.outputs, height, range(radius, width - radius), is_padded=False)
    source.words[:, :height, :width] = to_planes(channels)
    Convolution(layer, source, target)(radius, height - radius)
    return from_planes(target.words[:, radius : height - radius, : width - 2 * radius])


def run_unet(net, channels, wanted=np.s_[:, :]):
    """Returns the kernels' output within `wanted`."""
    _, height, width = channels.shape
    planes = to_planes(channels)

    def inputs(top, bottom, strip):
        strip[:, : bottom - top, :width] = planes[:, top:bottom]

    columns = len(range(width)[wanted[1]])
    strips = unet.run(net, (height, width), inputs, wanted)
    return np.hstack([from_planes(strip[:, : rows.stop - rows.start, :columns]) for rows, strip in strips])
