"""The part of a tile's solve that is stereo: the fields of its blocks, from the copied images."""

from collections.abc import Callable

import numpy as np

from tilestereo.arrays import Array
from tilestereo.grid import Box
from tilestereo.mrf import reference
from tilestereo.mrf.blocks import Block, Layout
from tilestereo.mrf.field import Decision, Field
from tilestereo.mrf.ground import NOISE
from tilestereo.mrf.problem import TileFields
from tilestereo.mrf.schedule import Schedule
from tilestereo.mrf.sweeps import compiled_sweep
from tilestereo.settings import at_strength
from tilestereo.stereo.descriptor.windows import read_descriptors
from tilestereo.stereo.ingest.windows import read_grey
from tilestereo.stereo.job import Job
from tilestereo.stereo.matching.energy import (
    Descriptors,
    build_field,
    build_skewed_field,
    columns_met,
    halved,
)
from tilestereo.stereo.matching.kernels import fused_trws
from tilestereo.stereo.matching.kernels.ground import kinds_of_ground
from tilestereo.stereo.matching.skewed_field import SkewedField
from tilestereo.stereo.plan import View
from tilestereo.stereo.units import ABSENT, IMAGE_REACH, NO_DATA

_Reader = Callable[[Job, View, Box], Array]  # of a window of the grey, or of the descriptors


def fused_sweep(field: SkewedField, number: int, decide: bool, schedule: Schedule) -> Decision:
    """Runs a pass of the fused kernel, which knows from its field whether to decide."""
    return fused_trws.sweep(field, number, schedule.subpixel)


class MatchingFields(TileFields):
    """The fields of one view's tile.

    Later rounds mostly solve one side of a tile, so the images are first read only around the awake blocks.
    """

    def __init__(
        self,
        job: Job,
        view: View,
        schedule: Schedule,
        passes: int,
        is_halved: bool,
        layout: Layout,
        awake: set[Block],
    ) -> None:
        settings = job.plan.settings
        self._job = job
        self._view = view
        self._other_view: View = "right" if view == "left" else "left"
        self._sign = -1 if view == "left" else 1  # column x of this view is x + sign * d of the other
        self._directions = schedule.directions
        self._passes = passes
        self.layout = layout
        self._cost, self._smoothness = at_strength(
            job.plan.cost, job.plan.settings.smoothness, job.plan.strength
        )
        self._is_halved = is_halved
        is_compiled = settings.solver.backend == "numba"
        self._is_fused = is_halved and is_compiled
        if self._is_fused:
            self.sweep = fused_sweep
        else:
            self.sweep = compiled_sweep if is_compiled else reference.sweep
        beside = {(row + y, column + x) for row, column in awake for y in (-1, 0, 1) for x in (-1, 0, 1)}
        self._blocks_read = {block for block in beside if block in layout}
        self._windows: dict[tuple[_Reader, View], tuple[Box, Array]] = {}
        self._empty: set[Block] = set()
        self._absent: dict[str, Array] = {"position": np.full((1, 1), ABSENT, np.int32)}  # what is kept
        if view == "left":
            self._absent["margin"] = np.zeros((1, 1), np.uint8)
        if schedule.sigma:
            self._absent["sigma"] = np.zeros((1, 1), np.uint16)

    def bytes_needed(self, block: Block) -> int:
        """Returns the size of a block's field."""
        if self._is_fused:
            return SkewedField.bytes_needed(*self.layout.size(block), self._passes)
        return Field.bytes_needed(*self.layout.size(block), self._directions)

    def make(self, block: Block, memory: Array) -> Field | SkewedField | None:
        """Builds a block's field in `memory`, unless neither it nor the pixels around it have data."""
        own = self._grey(self._view, block)
        if own.max() == NO_DATA:
            self._empty.add(block)
            return None
        other: Array | Descriptors
        if self._cost.kind == "learned":
            other = Descriptors(
                self._descriptors(self._view, block), self._descriptors(self._other_view, block)
            )
        else:
            other = self._grey(self._other_view, block)
        model = self._sign, self.layout.window(block).labels, self._cost, self._smoothness
        if self._is_fused:
            return build_skewed_field(own, other, *model, memory, self._passes)
        field = build_field(own, other, *model, memory, self._directions)
        return halved(field, self._smoothness) if self._is_halved else field

    def kept_if_empty(self) -> dict[str, Array] | None:
        """Returns the layers of a pixel without data, if the tile has no other."""
        _, grey = self._read(read_grey, IMAGE_REACH, self._view, set(self.layout))
        return self._absent if grey.max() == NO_DATA else None

    def ground(self, block: Block, position: Array) -> Array:
        """Returns the kind of each square, from how the two views agree at the solved disparities."""
        if block in self._empty:
            return np.full((1, 1), NOISE, np.uint8)
        own = self._grey(self._view, block)
        return kinds_of_ground(own, self._grey(self._other_view, block), position, self._sign)

    def to_keep(self, block: Block, part: Box, decided: dict[str, Array]) -> dict[str, Array]:
        """Returns the disparity, and for LEFT the rest of the decision: ABSENT and 0 without data."""
        absent = self._absent
        if block in self._empty:
            return absent
        kept = super().to_keep(block, part, {name: decided[name] for name in absent})
        grey = self._grey(self._view, block)[part.within(self._box(self._view, block))]
        if grey.min() == NO_DATA:
            return {name: np.where(grey == NO_DATA, absent[name], layer) for name, layer in kept.items()}
        return kept

    def _box(self, view: View, block: Block, halo: int = IMAGE_REACH) -> Box:
        """Returns a block's pixels, or those that they meet in the other view, with a halo."""
        box = self.layout.bounds(block)
        if view != self._view:
            left, right = columns_met(box.left, box.right, *self.layout.window(block), self._sign)
            box = box._replace(left=left, right=right)
        return box.grown(halo, halo)

    def _grey(self, view: View, block: Block) -> Array:
        """Returns a view's uint16 grey over `_box`."""
        box, grey = self._read(read_grey, IMAGE_REACH, view, {block})
        return grey[self._box(view, block).within(box)]

    def _descriptors(self, view: View, block: Block) -> Array:
        """Returns a view's uint32 descriptors over `_box`, with no halo."""
        box, descriptors = self._read(read_descriptors, 0, view, {block})
        return descriptors[self._box(view, block, 0).within(box)]

    def _read(self, read: _Reader, halo: int, view: View, blocks: set[Block]) -> tuple[Box, Array]:
        """Returns a box that holds the `_box` of each of these blocks, and what `read` gives for it."""
        if not blocks <= self._blocks_read:
            self._blocks_read = set(self.layout)
            self._windows = {}
        if (read, view) not in self._windows:
            box = Box.around(self._box(view, other, halo) for other in self._blocks_read)
            self._windows[read, view] = box, read(self._job, view, box)
        return self._windows[read, view]
