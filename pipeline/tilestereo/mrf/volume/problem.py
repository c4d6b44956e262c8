"""A cost volume with weighted penalties, as a problem for the tiled solver."""

from collections.abc import Mapping, Sequence

import numpy as np

from tilestereo.arrays import Array
from tilestereo.grid import Box, Shape
from tilestereo.mrf import sweeps
from tilestereo.mrf.blocks import Block, Layout
from tilestereo.mrf.field import Field
from tilestereo.mrf.label_windows import LabelWindows
from tilestereo.mrf.problem import Problem, TileFields, stored_fields_bytes
from tilestereo.mrf.schedule import Schedule
from tilestereo.mrf.volume.inputs import COSTS, HORIZONTAL, VERTICAL
from tilestereo.mrf.volume.quantise import Quantisation
from tilestereo.mrf.volume.reading import Reader
from tilestereo.storage.scratch import Scratch

_EDGE_BYTES = 2  # for each pixel: the kinds of the edges above it and left of it


class VolumeProblem(Problem):
    """Every pixel has the same labels, and every edge the same penalties times its weight."""

    def __init__(
        self,
        shape: tuple[int, int, int],
        readers: Mapping[str, Reader],
        quantisation: Quantisation,
        schedule: Schedule,
        reading_bytes: int,
    ) -> None:
        """Makes the problem.

        Args:
            shape: the height, the width and the number of labels.
            readers: of the costs, and of any edge weights, by the inputs' names.
            quantisation: gives the penalties.
            schedule: of the solve.
            reading_bytes: the memory that a reader takes.
        """
        self.shape: Shape = shape[:2]
        self.labels = shape[2]
        self.windows = LabelWindows.uniform(0, self.labels - 1)
        self.kernels = sweeps.kernel_modules(schedule)
        self.readers = readers
        self.quantisation = quantisation
        self.schedule = schedule
        self._reading_bytes = reading_bytes

    def fields(self, scratch: Scratch, layout: Layout, awake: set[Block]) -> TileFields:
        """Returns the maker of a tile's fields."""
        return _VolumeFields(self, scratch, layout)

    def tile_bytes(self, ys: Sequence[int], xs: Sequence[int]) -> int:
        """Returns the memory for a tile's fields, and for reading one part of an input."""
        edges = _EDGE_BYTES * (ys[-1] - ys[0] + len(ys)) * (xs[-1] - xs[0] + len(xs))
        return stored_fields_bytes(ys, xs, self.labels, self.schedule) + edges + self._reading_bytes


class _VolumeFields(TileFields):
    """The fields of one tile, whose costs are stored."""

    def __init__(self, problem: VolumeProblem, scratch: Scratch, layout: Layout) -> None:
        self.sweep = sweeps.compiled_sweep
        self._problem = problem
        self._scratch = scratch
        self.layout = layout
        self._penalties = problem.quantisation.penalty_table()

    def bytes_needed(self, block: Block) -> int:
        """Returns the size of a block's field."""
        return Field.bytes_needed(*self.layout.size(block))

    def make(self, block: Block, memory: Array) -> Field:
        """Reads a block's costs and edges into a field in `memory`."""
        problem = self._problem
        box = self.layout.bounds(block)
        height, width = problem.shape
        # An input numbers each edge by the pixel before it, and a field includes the edges around its block.
        across = self._edge_kinds(HORIZONTAL, box._replace(left=box.left - 1), (height, width - 1))
        down = self._edge_kinds(VERTICAL, box._replace(top=box.top - 1), (height - 1, width))
        field = Field.inside(memory, across, down, self._penalties, problem.labels)
        problem.readers[COSTS].read_into(field.costs[..., : problem.labels], self._scratch, box, box)
        return field

    def _edge_kinds(self, name: str, edges: Box, all_edges: Shape) -> Array:
        """Returns the kinds of a box of edges in one direction, as uint8. Those that leave the grid are 0."""
        kinds = np.zeros(edges.shape, np.uint8)
        inside = edges.clipped(Box(0, 0, *all_edges))
        if name in self._problem.readers:
            self._problem.readers[name].read_into(kinds, self._scratch, edges, inside)
        elif inside.area:
            kinds[inside.within(edges)] = self._problem.quantisation.edge_kinds(np.ones(1))
        return kinds
