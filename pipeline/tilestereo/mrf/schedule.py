"""Which member of the family of BP solves a field, and the order in which its messages flow.

Raster passes start from the four corners in turn: top left, bottom right, top right and bottom left. Passes
along one diagonal alone would carry evidence mostly along it, and leave a grain in the result.

A block keeps the messages that cross its border in numbered slots. Even slots hold those that travel down
and to the right, and odd slots those that travel back.
"""

from dataclasses import dataclass

DOWN = 0  # the axes along which a message travels
ACROSS = 1


@dataclass(frozen=True)
class Schedule:
    """By default, sequential tree-reweighted min-sum (TRW-S): raster passes from the four corners."""

    synchronous: bool = False  # all pixels send at once, instead of in raster passes
    temperature: float = 0  # of sum-product, in units of cost; at zero it is max-sum
    subpixel: bool = True  # whether a decision has a fraction of a label
    sigma: bool = False  # whether a decision comes with the marginal's standard deviation
    chain: bool = False  # whether the grid is one row or one column
    backtrack: int | None = None  # the last pass, if in it each pixel sends from its best label alone

    @property
    def shares(self) -> int:
        """The parts of a belief. Reweighting gives half to the row and half to the column."""
        return 1 if self.synchronous or self.chain else 2

    @property
    def message_temperature(self) -> float:
        """That of messages: a row with half of each belief has the same marginals at half of it."""
        return self.temperature / self.shares

    @property
    def directions(self) -> int:
        """The number of messages that an edge holds, and of slots that a pass fills."""
        return 2 if self.synchronous else 1

    @property
    def is_trws(self) -> bool:
        """Whether every pass is one of TRW-S."""
        return self.is_trws_pass(0) and self.backtrack is None

    def is_trws_pass(self, number: int) -> bool:
        """Returns whether a pass, counted from 0, is one of TRW-S, which has a kernel of its own."""
        return self.shares == 2 and not self.temperature and number != self.backtrack

    def sweeps(self, passes: int) -> int:
        """Returns the sweeps that these passes take: synchronous messages are read only in the next one."""
        return passes + 1 if self.synchronous else passes

    def is_backward(self, number: int, axis: int) -> bool:
        """Returns whether a sweep goes up (for the axis DOWN) or to the left (for ACROSS)."""
        if axis == DOWN or self.shares == 1:
            return number % 2 == 1
        if number and number == self.backtrack:  # it retraces the pass before
            return not self.is_backward(number - 1, axis)
        return number % 4 in (1, 2)

    def keeps_across(self, number: int) -> bool:
        """Returns whether a sweep leaves its messages across on their edges.

        If the next sweep crosses the rows the same way, it needs the reverse messages, which must then stay.
        A row's message is meanwhile kept on the edge by which it entered, and leaves from there.
        """
        return self.is_backward(number + 1, ACROSS) != self.is_backward(number, ACROSS)

    def slots(self, passes: int) -> int:
        """Returns how many slots these passes need: as many for the messages back as for those forward."""
        return 2 * passes if self.synchronous else passes + passes % 2

    def slots_read(self, number: int, axis: int) -> range:
        """Returns the slots that a sweep reads, of the messages along an axis."""
        return self.slots_written(number - 1 if self.synchronous else number, axis)

    def slots_written(self, number: int, axis: int) -> range:
        """Returns the slots that a pass fills, of the messages along an axis."""
        if self.synchronous:
            return range(max(0, 2 * number), 2 * number + 2)
        forward = number - number % 2
        slot = forward + 1 if self.is_backward(number, axis) else forward
        return range(slot, slot + 1)

    def leaves_from_far(self, number: int, axis: int, slot: int) -> bool:
        """Returns whether a pass leaves the outgoing messages of a slot on the bottom or right border."""
        is_backward = slot % 2 == 1
        stays_at_entry = axis == ACROSS and not self.keeps_across(number)
        return is_backward if stays_at_entry else not is_backward


DEFAULT = Schedule()
