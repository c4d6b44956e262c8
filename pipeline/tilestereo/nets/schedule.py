"""The order in which rows stream through a U-Net, and so its reach and its memory. This needs no Numba.

The frame is read in strips. After each strip, every step writes the rows that its sources now allow. So each
lags behind the input by a fixed number of rows, and only its latest rows need to be kept.
"""

import enum
import math
from dataclasses import dataclass

from tilestereo.arrays import CACHE_LINE
from tilestereo.nets.ring import ring_shape
from tilestereo.nets.weights import GROUP, Layer, UNet

STRIP = 16  # rows at full size; a frame's height and width are multiples of this
_SMALL_OBJECTS = 2**17  # bytes: the steps, their taps, and the rest that is not a ring or weights


class Kind(enum.Enum):
    """What a step does."""

    INPUT = enum.auto()
    LAYER = enum.auto()
    HALVE = enum.auto()
    MERGE = enum.auto()


@dataclass(eq=False)
class Step:
    """One step of a U-Net. Its rows are those of its own level.

    Attributes:
        kind: What it does.
        sources: The steps that it reads. A merge reads the smaller level, and then the skip connection.
        channels: The channels that it gives.
        level: How often the frame has been halved.
        lag: The rows by which it stays behind the input.
        layer: Its weights, if it is a layer.
        kept: The rows before its latest strip that later steps still read.
    """

    kind: Kind
    sources: tuple["Step", ...]
    channels: int
    level: int
    lag: int
    layer: Layer | None = None
    kept: int = 0

    @property
    def radius(self) -> int:
        """The px that it reads around a pixel."""
        return self.layer.size // 2 if self.layer else 0

    @property
    def rows(self) -> int:
        """The rows that its ring holds."""
        return (STRIP >> self.level) + self.kept


def steps_of(net: UNet) -> list[Step]:
    """Returns the steps of a U-Net, each after its sources.

    Raises:
        ValueError: If the levels do not fit together.
    """
    if len(net.up) != len(net.down) - 1 or STRIP % 2 ** len(net.up):
        raise ValueError("a U-Net has at most five levels down, and one fewer up")
    if any(layer.size > 1 for layer in net.down[0]):
        raise ValueError("the first level of a U-Net has only 1 x 1 layers")
    steps = [Step(Kind.INPUT, (), net.down[0][0].inputs, level=0, lag=0)]
    _add_layers(steps, net.down[0])
    skips = []
    for layers in net.down[1:]:
        skips.append(steps[-1])
        steps.append(_halve(steps[-1]))
        _add_layers(steps, layers)
    for layers in net.up:
        steps.append(_merge(steps[-1], skips.pop()))
        _add_layers(steps, layers)
    return steps


def _add_layers(steps: list[Step], layers: list[Layer]) -> None:
    """Appends a step for each layer, which reads the step before it."""
    for layer in layers:
        source = steps[-1]
        source.kept = layer.size - 1
        lag = source.lag + layer.size // 2
        steps.append(Step(Kind.LAYER, (source,), layer.outputs, source.level, lag, layer))


def _halve(source: Step) -> Step:
    """Returns the step down from `source`. An odd row waits for the next strip."""
    source.kept = source.lag % 2
    return Step(Kind.HALVE, (source,), source.channels, source.level + 1, math.ceil(source.lag / 2))


def _merge(small: Step, skip: Step) -> Step:
    """Returns the step up from `small`. The rows of `skip` wait for it."""
    if small.channels != skip.channels:
        raise ValueError(f"{small.channels} channels cannot be added to a skip connection of {skip.channels}")
    lag = 2 * small.lag
    skip.kept = lag - skip.lag
    return Step(Kind.MERGE, (small, skip), skip.channels, skip.level, lag)


def reach(net: UNet) -> int:
    """Returns the px from a frame's edge within which the output can depend on where that edge is."""
    return steps_of(net)[-1].lag


def peak_bytes(net: UNet, shape: tuple[int, int]) -> int:
    """Returns a bound on the bytes that `unet.run` takes for a frame. It depends only on the width."""
    total = _SMALL_OBJECTS
    for step in steps_of(net):
        words = math.prod(ring_shape(step.channels, step.rows, shape[1] >> step.level))
        total += GROUP * words + CACHE_LINE + (step.layer.weights.nbytes if step.layer else 0)
    return total
