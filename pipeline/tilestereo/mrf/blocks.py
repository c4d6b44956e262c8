"""BP over one tile, as a grid of blocks that each have one label window.

A block's result depends only on its inbox: the messages that enter it in each pass. Visiting the blocks in
a pass's order is therefore the same as visiting the pixels so, and a block whose inbox has hardly changed
since it was last solved can be left asleep.

An inbox is uint8 (the schedule's slots, width + height, labels): first the messages that travel down or up,
then those that travel across. A message is always expressed in its receiver's label window.
"""

import itertools
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

import numpy as np

from tilestereo.arrays import Array
from tilestereo.grid import Box
from tilestereo.mrf.field import Decision, Posterior
from tilestereo.mrf.messages import Tolerance, shifted
from tilestereo.mrf.schedule import ACROSS, DEFAULT, DOWN, Schedule

Block = tuple[int, int]  # row and column


class BlockField(Protocol):
    """The costs and messages of one block, in whatever form its kernel takes: a `Field`, by default."""

    def border(self, far: bool, number: int = 0) -> tuple[Array, Array]:
        """Returns views of the messages on the top and left borders, or on the `far` ones, for a sweep."""

    def border_caps(self, far: bool) -> tuple[Array, Array]:
        """Returns the capped penalties of the same edges."""


# Runs one sweep over a field in place, from its number, whether it must decide, and the schedule.
Sweep = Callable[[Any, int, bool, Schedule], Decision | Posterior]


class LabelWindow(NamedTuple):
    """The labels that a pixel may take."""

    first: int
    labels: int  # how many


@dataclass(frozen=True)
class Layout:
    """The blocks of a tile. It iterates over them in raster order."""

    cuts: tuple[list[int], list[int]]  # the blocks' borders in y and in x, from the first to the last
    first: list[list[int]]  # label windows of the blocks, and of the pixels in a frame around them
    count: list[list[int]]

    def __iter__(self) -> Iterator[Block]:
        return itertools.product(range(len(self.cuts[0]) - 1), range(len(self.cuts[1]) - 1))

    def __contains__(self, block: Block) -> bool:
        return 0 <= block[0] < len(self.cuts[0]) - 1 and 0 <= block[1] < len(self.cuts[1]) - 1

    def bounds(self, block: Block) -> Box:
        """Returns a block's pixels."""
        ys, xs = self.cuts
        row, column = block
        return Box(ys[row], xs[column], ys[row + 1], xs[column + 1])

    def window(self, block: Block) -> LabelWindow:
        """Returns the labels of a block, or of the pixels just outside the tile."""
        row, column = block
        return LabelWindow(self.first[row + 1][column + 1], self.count[row + 1][column + 1])

    def size(self, block: Block) -> tuple[int, int, int]:
        """Returns the shape of a block's cost volume: its height, its width and its labels."""
        return *self.bounds(block).shape, self.window(block).labels

    def side(self, block: Block, axis: int) -> slice:
        """Returns where the messages that travel along `axis` lie in a block's inbox."""
        width = self.cuts[1][block[1] + 1] - self.cuts[1][block[1]]
        return slice(width, None) if axis == ACROSS else slice(0, width)


# By axis, then by slot: uint8 (length, the receiver's labels).
Outgoing = tuple[dict[int, Array], dict[int, Array]]


class SolvedBlock(NamedTuple):
    """What a block's passes have given."""

    decision: Decision | Posterior
    outgoing: Outgoing


@dataclass
class TileSolver:
    """Runs the passes over a tile's blocks, and hands messages from block to block."""

    layout: Layout
    passes: int
    sweep: Sweep
    tolerance: Tolerance
    field: Callable[[Block], BlockField | None]  # is called once for each block that wakes; None if empty
    inbox: Callable[[Block], Array]  # gives the same array on every call, which is updated in place
    schedule: Schedule = DEFAULT

    def solve(self, awake: set[Block]) -> dict[Block, SolvedBlock]:
        """Solves these blocks, and every other that a large enough change reaches."""
        awake = set(awake)
        fields: dict[Block, BlockField | None] = {}
        solved: dict[Block, SolvedBlock] = {}
        sweeps_done: Counter[Block] = Counter()
        for number in range(self.schedule.sweeps(self.passes)):
            for block in self._in_order(number):
                if block not in awake:
                    continue
                if block not in fields:
                    fields[block] = self.field(block)
                outgoing = solved[block].outgoing if block in solved else ({}, {})
                for due in range(sweeps_done[block], number + 1):  # a block that wakes late first catches up
                    solved[block] = SolvedBlock(self._sweep(block, fields[block], due, outgoing), outgoing)
                sweeps_done[block] = number + 1
                for slot, axis in self._written(number):
                    self._deliver(outgoing[axis][slot], _receiver(block, axis, slot), axis, slot, awake)
        return solved

    def _in_order(self, number: int) -> list[Block]:
        """Returns the blocks in the order in which a sweep visits them."""
        down, across = (-1 if self.schedule.is_backward(number, axis) else 1 for axis in (DOWN, ACROSS))
        return sorted(self.layout, key=lambda block: (down * block[0], across * block[1]))

    def _written(self, number: int) -> list[tuple[int, int]]:
        """Returns the slot and the axis of each border's messages that a sweep sends."""
        if number >= self.passes:
            return []
        return [(slot, axis) for axis in (DOWN, ACROSS) for slot in self.schedule.slots_written(number, axis)]

    def _sweep(
        self, block: Block, field: BlockField | None, number: int, outgoing: Outgoing
    ) -> Decision | Posterior:
        """Runs one sweep of a block from its inbox, and adds the messages that leave it to `outgoing`."""
        if field is None:
            return self._skip(block, number, outgoing)
        for axis in DOWN, ACROSS:
            for slot in self.schedule.slots_read(number, axis):
                is_backward = slot % 2 == 1
                border = field.border(is_backward, number)[axis]
                border[:] = self.inbox(block)[slot, self.layout.side(block, axis)]
        is_last = number == self.schedule.sweeps(self.passes) - 1
        decision = self.sweep(field, number, is_last, self.schedule)
        own_window = self.layout.window(block)
        for slot, axis in self._written(number):
            is_forward = slot % 2 == 0
            border = field.border(self.schedule.leaves_from_far(number, axis, slot), number)[axis]
            window = self.layout.window(_receiver(block, axis, slot))
            if window == own_window:
                outgoing[axis][slot] = border.copy()
            else:
                caps = field.border_caps(is_forward)[axis]
                outgoing[axis][slot] = shifted(border, caps, own_window.first, *window)
        return decision

    def _skip(self, block: Block, number: int, outgoing: Outgoing) -> Decision | Posterior:
        """Does what `_sweep` would for an empty block. Its decision is all zeros, and takes no memory."""
        height, width = self.layout.bounds(block).shape
        for slot, axis in self._written(number):
            labels = self.layout.window(_receiver(block, axis, slot)).labels
            outgoing[axis][slot] = np.zeros((width if axis == DOWN else height, labels), np.uint8)
        position, margin, sigma = (
            np.broadcast_to(np.zeros((), kind), (height, width)) for kind in (np.int32, np.uint8, np.uint16)
        )
        return Posterior(position, margin, sigma) if self.schedule.sigma else Decision(position, margin)

    def _deliver(self, messages: Array, receiver: Block, axis: int, slot: int, awake: set[Block]) -> None:
        """Puts messages in a block's inbox. One that is asleep takes only those that are worth waking for."""
        if receiver not in self.layout:
            return
        held = self.inbox(receiver)[slot, self.layout.side(receiver, axis)]
        if receiver in awake or self.tolerance.is_exceeded(held, messages):
            held[:] = messages
            awake.add(receiver)


def _receiver(block: Block, axis: int, slot: int) -> Block:
    """Returns the block to which this one sends the messages of a slot along an axis."""
    row, column = block
    step = -1 if slot % 2 else 1
    return (row + step, column) if axis == DOWN else (row, column + step)
