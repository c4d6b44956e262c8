"""Who sends boundary messages to whom.

A tile is solved over its window: its core and the overlap around it. The messages that enter the window
come from the tile in whose core their sender lies.
"""

import functools
from typing import NamedTuple

from tilestereo.grid import Box, Grid
from tilestereo.mrf.schedule import ACROSS, DOWN


class Link(NamedTuple):
    """A straight run of edges over which one tile sends to another."""

    sender: int
    receiver: int
    axis: int  # along which the messages travel
    backward: bool  # up or to the left, and so in the odd slots
    line: int  # the messages cross between this row or column and the one before it
    start: int  # their extent along that line
    stop: int

    @property
    def name(self) -> str:
        """The name of its messages in the sender's scratch object."""
        return f"to {self.receiver} {self.axis} {self.backward:d}"

    @property
    def slots(self) -> slice:
        """The slots of an inbox that its messages fill."""
        return slice(1 if self.backward else 0, None, 2)

    @property
    def receiving_pixels(self) -> Box:
        """The pixels at which its messages arrive."""
        line = self.line - 1 if self.backward else self.line
        return _strip(self.axis, line, self.start, self.stop)

    @property
    def reverse(self) -> "Link":
        """The same edges the other way: out of the receiver's window, and into the sender's core."""
        return self._replace(sender=self.receiver, receiver=self.sender, backward=not self.backward)


def _strip(axis: int, at: int, start: int, stop: int) -> Box:
    """Returns a part of one row (for the axis DOWN) or of one column."""
    return Box(at, start, at + 1, stop) if axis == DOWN else Box(start, at, stop, at + 1)


@functools.lru_cache(maxsize=256)  # a solve asks for those of all its neighbours
def incoming(grid: Grid, overlap: int, tile: int) -> tuple[Link, ...]:
    """Returns the links into a tile's window."""
    window = grid.window(tile, (overlap, overlap))
    links = []
    for axis in DOWN, ACROSS:
        first, stop = window.extent(axis)
        for backward, line, outside in (False, first, first - 1), (True, stop, stop):
            senders = _strip(axis, outside, *window.extent(1 - axis))
            for sender in grid.touching(senders):
                extent = senders.clipped(grid.core(sender)).extent(1 - axis)
                links.append(Link(sender, tile, axis, backward, line, *extent))
    return tuple(links)


def nearby(grid: Grid, overlap: int, tile: int) -> list[int]:
    """Returns the tile, and all that can share a link with it."""
    return grid.around(tile, overlap + 1)


def outgoing(grid: Grid, overlap: int, tile: int) -> list[Link]:
    """Returns the links out of a tile's core."""
    receivers = nearby(grid, overlap, tile)
    return [link for other in receivers for link in incoming(grid, overlap, other) if link.sender == tile]
