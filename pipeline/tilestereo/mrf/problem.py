"""What the tiled solver needs to know of a Markov random field on a 4-connected grid."""

from abc import ABC, abstractmethod
from collections.abc import Sequence

import numpy as np

from tilestereo.arrays import Array
from tilestereo.grid import Box
from tilestereo.mrf.blocks import Block, BlockField, Layout, Sweep
from tilestereo.mrf.ground import EVIDENCE
from tilestereo.mrf.label_windows import LabelWindows
from tilestereo.mrf.schedule import Schedule
from tilestereo.mrf.units import SUBPIXEL
from tilestereo.simd.lanes import whole_vectors
from tilestereo.storage.scratch import Scratch


class TileFields(ABC):
    """Makes the fields of one tile's blocks, on a worker.

    Attributes:
        sweep: runs a pass over one of these fields.
        layout: the tile's blocks.
    """

    sweep: Sweep
    layout: Layout

    @abstractmethod
    def bytes_needed(self, block: Block) -> int:
        """Returns the size of a block's field, in whole cache lines."""

    @abstractmethod
    def make(self, block: Block, memory: Array) -> BlockField | None:
        """Lays a block's field over `memory`, which has the size that it needs, and fills in its costs.

        Returns None for an empty block: one that needs no labels, and whose edges all have no penalty.
        """

    def kept_if_empty(self) -> dict[str, Array] | None:
        """Returns what `to_keep` gives for an empty block if all of the tile's are empty, and else None."""
        return None

    def ground(self, block: Block, position: Array) -> Array:
        """Returns the kinds of a solved block's ground, from `mrf.ground`: by default EVIDENCE everywhere.

        The result is uint8, for squares of SQUARE px from the block's corner. Its last row and its last
        column also stand for all that lies beyond them. `position` is that of the block's `Decision`.
        """
        return np.full((1, 1), EVIDENCE, np.uint8)

    def to_keep(self, block: Block, part: Box, decided: dict[str, Array]) -> dict[str, Array]:
        """Returns what goes to scratch of the decision for a part of a block: by default all of it.

        Positions become absolute labels. A layer of one pixel stands for that value all over the part.
        """
        first, labels = self.layout.window(block)
        position = decided["position"] + first * SUBPIXEL
        if max(-first, first + labels) * SUBPIXEL < 2**15:  # half as much to write and to read
            position = position.astype(np.int16)
        return {**decided, "position": position}


class Problem(ABC):
    """The costs and penalties of a whole grid. It is pickled for the workers, so it holds no pixels.

    Attributes:
        windows: the label windows, or one that holds them all if they are in scratch.
        labels: how many the widest window has.
        has_local_windows: whether `label_windows` may give another window for every cell.
        kernels: the modules whose kernels its fields call.
    """

    windows: LabelWindows
    labels: int
    has_local_windows = False
    kernels: Sequence[str]

    def label_windows(self, scratch: Scratch, box: Box) -> LabelWindows:
        """Returns label windows that hold for the pixels of `box`."""
        return self.windows

    @abstractmethod
    def fields(self, scratch: Scratch, layout: Layout, awake: set[Block]) -> TileFields:
        """Returns the maker of a tile's fields. The `awake` blocks will be solved, and others may be."""

    @abstractmethod
    def tile_bytes(self, ys: Sequence[int], xs: Sequence[int]) -> int:
        """Returns the memory for the fields of a tile that has these cuts, and for making them."""


def stored_fields_bytes(ys: Sequence[int], xs: Sequence[int], labels: int, schedule: Schedule) -> int:
    """Returns the size of the `Field`s of all the blocks between these cuts."""
    height = ys[-1] - ys[0]
    width = xs[-1] - xs[0]
    edges = 2 * height * width + border_length(ys, xs)
    return (height * width + schedule.directions * edges) * whole_vectors(labels)


def border_length(ys: Sequence[int], xs: Sequence[int]) -> int:
    """Returns the sum of the heights and widths of all the blocks between these cuts."""
    return (ys[-1] - ys[0]) * (len(xs) - 1) + (xs[-1] - xs[0]) * (len(ys) - 1)
