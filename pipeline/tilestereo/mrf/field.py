"""The data of one pass of belief propagation (BP): a rectangle of the 4-connected grid, and its results."""

import math
from dataclasses import dataclass
from typing import NamedTuple, Self

import numpy as np

from tilestereo.arrays import CACHE_LINE, Array
from tilestereo.simd.lanes import whole_vectors

MAX_MARGIN = 255  # a margin stops here, to fit its byte
MAX_SIGMA = 0xFFFF  # a standard deviation stops here, to fit its uint16


class Decision(NamedTuple):
    """The best label of each pixel, and how clearly it won.

    Attributes:
        position: int32 (height, width). The best label with its sub-pixel fit, in SUBPIXEL steps a label.
        margin: uint8 (height, width). The least by which the belief of any label two or more away is worse.
    """

    position: Array
    margin: Array

    @classmethod
    def empty(cls, height: int, width: int) -> Self:
        """Returns a decision whose arrays are allocated, but not filled."""
        return cls(np.empty((height, width), np.int32), np.empty((height, width), np.uint8))


class Posterior(NamedTuple):
    """A decision of sum-product, with the spread of each pixel's marginal.

    Attributes:
        position: As in `Decision`.
        margin: As in `Decision`.
        sigma: uint16 (height, width). The standard deviation of the marginal, in SUBPIXEL steps a label.
    """

    position: Array
    margin: Array
    sigma: Array


@dataclass(frozen=True)
class Field:
    """The costs, penalties and messages of a rectangle whose pixels all have the same labels.

    Each edge holds one message: the reverse of that which the next pass sends along it (see
    `Schedule.keeps_across`). Under the synchronous schedule it holds two, and each end writes over the one
    that it has just read. The edges around the rectangle are included.

    The last axis of the costs and messages is `labels` rounded up to whole vectors. The lanes past `labels`
    hold nothing of meaning.

    Attributes:
        costs: uint8 (height, width, lanes). The unary energy of each label.
        across: uint8 (height, width + 1, lanes). The message on the edge left of each pixel.
        down: uint8 (height + 1, width, lanes). The message on the edge above each pixel.
        edges_across: uint8 (height, width + 1). Each edge's kind, which is its row of `penalties`.
        edges_down: uint8 (height + 1, width). Likewise.
        penalties: int16 (kinds, steps + 1), from 0 to 255. The pairwise energy of a step of 1, 2, ...
            labels, and last the cap, which holds for all larger steps.
        labels: The number of labels.
        second: Another `across` and `down` under the synchronous schedule, and otherwise empty.
        halved: Whether the costs and penalties are at half their scale, to mirror a kernel that works in
            bytes. Only `mrf.reference` heeds this: it then decides by `decide_in_bytes`.
    """

    costs: Array
    across: Array
    down: Array
    edges_across: Array
    edges_down: Array
    penalties: Array
    labels: int
    second: tuple[Array, ...] = ()
    halved: bool = False

    @staticmethod
    def bytes_needed(height: int, width: int, labels: int, directions: int = 1) -> int:
        """Returns the size of the memory that `inside` needs, in bytes, rounded up to whole cache lines."""
        pixels = height * width
        edges = 2 * pixels + height + width
        size = (pixels + directions * edges) * whole_vectors(labels)
        return -(-size // CACHE_LINE) * CACHE_LINE

    @classmethod
    def inside(
        cls,
        memory: Array,
        edges_across: Array,
        edges_down: Array,
        penalties: Array,
        labels: int,
        directions: int = 1,
    ) -> Self:
        """Returns a field whose costs and messages lie in `memory`. The caller fills in the costs.

        Args:
            memory: uint8, flat, of at least `bytes_needed`. It may hold anything.
            edges_across: See the class. With `edges_down`, it gives the field's height and width.
            edges_down: See the class.
            penalties: See the class.
            labels: The number of labels.
            directions: The messages that an edge holds: 2 for the synchronous schedule, and otherwise 1.
        """
        height = edges_across.shape[0]
        width = edges_down.shape[1]
        lanes = whole_vectors(labels)
        message_shapes = [(height, width + 1, lanes), (height + 1, width, lanes)] * directions
        volumes = []
        start = 0
        for shape in [(height, width, lanes), *message_shapes]:
            stop = start + math.prod(shape)
            volumes.append(memory[start:stop].reshape(shape))
            start = stop
        costs, across, down, *second = volumes
        return cls(costs, across, down, edges_across, edges_down, penalties, labels, tuple(second))

    def messages(self, number: int, far: bool) -> tuple[Array, ...]:
        """Returns the volumes, across and then down, that the pixels read and write in sweep `number`.

        Args:
            number: The sweep, from 0.
            far: True for the edges right of and below each pixel, and False for those left and above.
                It matters only where edges hold two messages, which swap roles after each sweep.
        """
        is_odd = number % 2 == 1
        if self.second and is_odd != bool(far):
            return self.second
        return self.across, self.down

    def zero_messages(self) -> None:
        """Zeroes every message that the first sweep would read before one is sent."""
        self.across[:, 1:] = 0
        self.down[1:] = 0
        if self.second:
            for messages in self.across[:, 0], self.down[0], *self.second:
                messages[:] = 0

    def border(self, far: bool, number: int = 0) -> tuple[Array, Array]:
        """Returns the messages on two borders, which the caller may write to.

        Args:
            far: True for the bottom and right borders, and False for the top and left ones.
            number: The sweep that is about to read them, or that has just written them.

        Returns:
            uint8 (width, labels) for the top or bottom, and uint8 (height, labels) for the left or right.
        """
        end = -1 if far else 0
        across, down = self.messages(number, far)
        return down[end, :, : self.labels], across[:, end, : self.labels]

    def border_caps(self, far: bool) -> tuple[Array, Array]:
        """Returns the cap on the penalty of each edge that `border` gives: int16 (width,) and (height,)."""
        end = -1 if far else 0
        caps = self.penalties[:, -1]
        return caps[self.edges_down[end]], caps[self.edges_across[:, end]]
