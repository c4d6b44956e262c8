"""A field laid out for the byte kernel, which stores no costs and at most one byte a pixel and label.

The rows go in bands of BAND. At step t of a band, its row i is at column t - i, so that no pixel of a step
waits for another. A *slab* is a byte for each label and then each row of one step. docs/solver.md has more.
"""

import math
from dataclasses import dataclass
from typing import NamedTuple, Self

from tilestereo.stereo.units import Array, whole_vectors

BAND = 16
WIDE = 4 * BAND  # bytes in one vector
RUN = 64  # steps that the last pass replays at once: three slabs for each should fit the second-level cache
# The planes after three of census. The gradient is zero where there is no data; the rest are edges' kinds.
GRADIENT, RIGHT, BELOW, LEFT, ABOVE = range(3, 8)


def slab_size(labels: int) -> int:
    return -(-labels * BAND // WIDE) * WIDE


def work_bytes(labels: int) -> int:
    """At least what a pass takes besides its `Bands`."""
    return 4 * RUN * (slab_size(labels) + WIDE)


class Parts(NamedTuple):
    """All are uint8."""

    own: Array  # (bands, 8 planes, steps, BAND)
    met: Array  # (bands, 4 planes, steps + lanes, BAND): the other view, in the order of rising labels
    saved: Array  # (bands, runs, 2, slab): the messages across and down with which the last pass began a run
    between: Array  # (bands + 1, BAND + width + BAND, labels): the messages above and below each band
    differences: Array  # (bands * steps, slab), or empty: what a pixel heard across, less what it heard down
    sides: Array  # (2, height, labels): the messages on the left and right borders


def _shapes(height: int, width: int, labels: int, passes: int) -> list[tuple[int, ...]]:
    bands, steps, slab = -(-height // BAND), width + BAND - 1, slab_size(labels)
    squares = -(-steps // BAND)
    return [
        (bands, ABOVE + 1, squares * BAND, BAND),
        (bands, GRADIENT + 1, squares * BAND + whole_vectors(labels), BAND),
        (bands, -(-steps // RUN), 2, slab),
        (bands + 1, width + 2 * BAND, slab // BAND),
        (bands * steps if passes > 2 else 0, slab),
        (2, height, labels),
    ]


def _whole_lines(shape: tuple[int, ...]) -> int:
    return -(-math.prod(shape) // WIDE) * WIDE


@dataclass(frozen=True)
class Bands:
    """It gives what a halved `Field` gives, for its passes in order. Only the last decides."""

    parts: Parts
    edges_across: Array  # as in `Field`
    edges_down: Array
    penalties: Array  # uint8 (256 kinds of edge, 2): for a step of one, and the cap
    weights: tuple[int, ...]  # as `kernels.costs.fill_costs` takes them
    sign: int
    passes: int

    @staticmethod
    def bytes_needed(height: int, width: int, labels: int, passes: int) -> int:
        return sum(map(_whole_lines, _shapes(height, width, labels, passes)))

    @classmethod
    def inside(
        cls,
        memory: Array,
        edges: tuple[Array, Array],
        penalties: Array,
        weights: tuple[int, ...],
        labels: int,
        sign: int,
        passes: int,
    ) -> Self:
        """Lays the bands over `memory`. The caller fills in `own` and `met`."""
        parts, start = [], 0
        for shape in _shapes(edges[0].shape[0], edges[1].shape[1], labels, passes):
            parts.append(memory[start : start + math.prod(shape)].reshape(shape))
            start += _whole_lines(shape)
        return cls(Parts(*parts), *edges, penalties, weights, sign, passes)

    @property
    def size(self) -> tuple[int, int, int]:
        return self.edges_across.shape[0], self.edges_down.shape[1], self.parts.sides.shape[2]

    def border(self, far: bool, number: int = 0) -> tuple[Array, Array]:
        """The messages on the top and left borders, or on the `far` ones: bottom and right."""
        end, labels = -1 if far else 0, self.parts.sides.shape[2]
        return self.parts.between[end, BAND:-BAND, :labels], self.parts.sides[end]

    def border_caps(self, far: bool) -> tuple[Array, Array]:
        """The capped penalties of the same edges."""
        end = -1 if far else 0
        return self.penalties[self.edges_down[end], -1], self.penalties[self.edges_across[:, end], -1]
