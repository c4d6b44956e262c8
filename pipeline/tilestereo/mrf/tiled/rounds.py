"""Which tiles each round solves, and which turns hold each tile's state. No pixel is touched here."""

from collections import deque
from collections.abc import Iterable, Iterator, Mapping

from tilestereo.mrf.schedule import ACROSS, DOWN
from tilestereo.mrf.tiled import links
from tilestereo.mrf.tiled.bare_ground import BareGround
from tilestereo.mrf.tiled.objects import BOUNDARY, INBOXES, PIXELS, Stored, TileReport, TileRequest, Turns
from tilestereo.mrf.tiled.tiling import Tiling


class Rounds:
    """The state of one solve from round to round.

    A tile in a round's second turn waits only for its own neighbours in the first. It is given the same
    messages as if the whole first turn had ended, so the order in which tasks finish changes no bit.

    Attributes:
        number: of the round under way, from 1.
        due: the tiles that this round solves, as far as they are known; between rounds, those of the next.
        reports: of this round's finished solves.
        live: the turns that held each tile when this round began.
    """

    def __init__(self, tiling: Tiling, tiles: Iterable[int]) -> None:
        """Makes the state before the first round. Only these tiles are ever solved."""
        self.number = 0
        self.due = set(tiles)
        self.reports: dict[int, TileReport] = {}
        self.live: list[Turns] = [()] * len(tiling.grid)
        self._tiling = tiling
        self._grid = tiling.grid
        self._bare_ground = BareGround(tiling.grid)
        self._goes_second = tiling.second_turn_tiles()
        self._retired: set[int] = (
            set()
        )  # of this round's tiles: those whose earlier version nothing reads now
        self._superseded: deque[list[Stored]] = (
            deque()
        )  # the objects of such versions, until a solve takes them

    def begin(self) -> list[int]:
        """Begins the next round, and returns the tiles that are due, those of its first turn first."""
        self.number += 1
        return sorted(sorted(self.due), key=self._goes_second.__getitem__)

    def turn(self, tile: int) -> int:
        """Returns the tile's turn in this round. Turns count on through the rounds, from 1."""
        return (self.number - 1) * self._tiling.turns_a_round + 1 + self._goes_second[tile]

    def senders(self, tile: int) -> list[int]:
        """Returns the tiles that send to this one within the round, if they are due in it."""
        if self._tiling.is_wavefront:
            return self._upstream(tile)
        if not self._goes_second[tile]:
            return []
        return [other for other in self._nearby(tile) if not self._goes_second[other]]

    def request(self, tile: int) -> TileRequest:
        """Returns the turns that hold the tile's own state and its neighbours' newest messages.

        A solve adds a version of a tile, so it is also given one to remove.
        """
        turn = self.turn(tile)
        neighbours = {}
        if self.number > 1:
            neighbours = {other: self.live[other][0] for other in self._nearby(tile) if self.live[other]}
        for other in self.senders(tile):
            if other in self.reports:
                neighbours[other] = self.turn(other)
        superseded = self._superseded.popleft() if self._superseded else ()
        return TileRequest(tile, turn, self.live[tile], neighbours, superseded)

    def finish(self, tile: int, report: TileReport) -> list[int]:
        """Takes a solve's report, and returns the tiles that it makes due in this same round."""
        self.reports[tile] = report
        if self.number == 1 or self._goes_second[tile]:
            return []
        for other in self._nearby(tile):
            if other in self.reports and not self._goes_second[other] and not self._has_readers_due(other):
                self._retire(other, self.reports[other])
        woken = {other for other in self._woken_by(tile, report) if self._goes_second[other]} - self.due
        self.due |= woken
        return sorted(woken)

    def end(self, reports: Mapping[int, TileReport]) -> None:
        """Ends the round, given all its reports, and finds the tiles that are due in the next."""
        for tile, report in reports.items():
            if self.number == 1:  # only a first solve covers the whole tile
                self._bare_ground.is_bare[self._grid.place(tile)] = report.is_bare
            else:
                self._retire(tile, report)
            self.live[tile] = report.live
        self.reports = {}
        self._retired = set()
        if self._tiling.is_wavefront:  # every tile is due in every round, and the last round is final
            if self.number == self._tiling.rounds:
                self.due = set()
            return
        self.due = {
            other
            for tile, report in reports.items()
            for other in self._woken_by(tile, report)
            if self._goes_second[other] <= self._goes_second[tile]  # the others have heard of it by now
        }

    def _woken_by(self, tile: int, report: TileReport) -> Iterator[int]:
        """Yields the tiles that must be solved again because of a solve."""
        yield from (other for other in report.pending if self.live[other])
        for other in report.told_of_bare_ground:
            # In the first turn, every neighbour is due anyway.
            if (
                self.turn(tile) > 1
                and self.live[other]
                and self._bare_ground.wakes(tile, other, self.turn(tile))
            ):
                yield other

    def _has_readers_due(self, tile: int) -> bool:
        """Returns whether a solve of the first turn has yet to read a tile's messages of an earlier round."""
        return any(
            other in self.due and other not in self.reports and not self._goes_second[other]
            for other in self._nearby(tile)
        )

    def _retire(self, tile: int, report: TileReport) -> None:
        """Queues the removal of the objects that a tile's solve in this round has superseded."""
        if tile in self._retired:
            return
        self._retired.add(tile)
        earlier = self.live[tile]
        dead = [
            (kind, turn, tile) for turn in earlier if turn not in report.live for kind in (INBOXES, PIXELS)
        ]
        self._superseded.append([(BOUNDARY, earlier[0], tile), *dead])

    def _nearby(self, tile: int) -> list[int]:
        """Returns the tile, and all that can share a link with it."""
        return links.nearby(self._grid, self._tiling.overlap, tile)

    def _upstream(self, tile: int) -> list[int]:
        """Returns the two tiles that send to this one in a wavefront's last pass."""
        grid = self._grid
        row, column = grid.place(tile)
        up, left = (self._tiling.schedule.is_backward(self.number - 1, axis) for axis in (DOWN, ACROSS))
        places = (row + 1 if up else row - 1, column), (row, column + 1 if left else column - 1)
        return [y * grid.columns + x for y, x in places if 0 <= y < grid.rows and 0 <= x < grid.columns]
