"""The stage that solves a problem in tiles, over rounds. The driver sees only which turns hold each tile."""

import dataclasses
import functools
import itertools
from collections.abc import Generator, Iterator, Mapping, Sequence
from typing import Any

from tilestereo.grid import Box
from tilestereo.mrf.problem import Problem
from tilestereo.mrf.schedule import ACROSS, DOWN
from tilestereo.mrf.tiled import links, objects, resources, task
from tilestereo.mrf.tiled.bare_ground import BareGround
from tilestereo.mrf.tiled.objects import (
    BOUNDARY,
    INBOXES,
    PIXELS,
    Decisions,
    TileReport,
    TileRequest,
    Turns,
    turn_key,
)
from tilestereo.mrf.tiled.tiling import Tiling
from tilestereo.runtime.executor import Work
from tilestereo.runtime.resources import Resources
from tilestereo.runtime.stage import AnyStage, Need, Phase, Stage, Storage
from tilestereo.storage.scratch import Scratch

_REMOVALS_A_TASK = 16
_ROUNDS_WITH_A_LINE = 2  # of progress; later ones are short


class SolveStage(Stage[TileRequest, TileReport]):
    """Solves every tile, and then again those whose incoming messages have changed, until none has.

    Attributes:
        tiles_by_round: how many tiles each round has solved.
        pending: the tiles that are due to be solved again. Those left at the end met the cap on rounds.
        reused: the solves that were taken over from an interrupted run.
        work: pixels times passes, over all solves.
    """

    unit = "tiles"

    def __init__(self, name: str, problem: Problem, tiling: Tiling, after: Sequence[AnyStage] = ()) -> None:
        super().__init__(name, tiling.grid, after)
        self.problem = problem
        self.tiling = tiling
        self.kernels = problem.kernels
        self.tiles_by_round: list[int] = []
        self.pending: set[int] = set()
        self.reused = 0
        self.work = 0
        self._turn = 0
        self._live: list[Turns] = []
        self._bare_ground = BareGround(tiling.grid)

    def resources(self) -> Resources:
        """Returns the memory for the largest tile, and the size of the decisions and messages."""
        return self._resources

    @functools.cached_property
    def _resources(self) -> Resources:
        """The projection. A solve goes on in the workspace of one before it, which may be larger."""
        own = resources.project(self.problem, self.tiling)
        earlier = [stage.resources() for stage in self.after if isinstance(stage, SolveStage)]
        return dataclasses.replace(own, task_memory=max(each.task_memory for each in [own, *earlier]))

    def task(self, storage: Storage) -> task.SolveTask:
        """Returns the solve of one tile."""
        return task.SolveTask(self.name, self.problem, self.tiling, storage.scratch)

    def needs(self, tile: int) -> list[Need]:
        """Returns the tiles that must send first in this turn: in a wavefront, the two behind this one."""
        return [Need(self, self.grid.core(other)) for other in self._behind(tile)]

    def request(self, tile: int) -> TileRequest:
        """Returns the turns that hold the tile's own state and its neighbours' newest messages."""
        nearby = links.nearby(self.grid, self.tiling.overlap, tile)
        neighbours = {other: self._live[other][0] for other in nearby if self._live[other]}
        neighbours |= dict.fromkeys(self._behind(tile), self._turn)
        return TileRequest(tile, self._turn, self._live[tile], neighbours)

    def phases(self, storage: Storage) -> Iterator[Phase]:
        """Yields the solves of each turn, and after them the removal of what they have superseded."""
        tiling = self.tiling
        self._live = [()] * len(self.grid)
        self.pending = set(range(len(self.grid)))
        turns = itertools.count(1)
        while self.pending and len(self.tiles_by_round) < tiling.rounds:
            self.tiles_by_round.append(0)
            for turn in itertools.islice(turns, tiling.turns_a_round):
                yield from self._take_turn(storage, turn)
        if tiling.is_wavefront:  # every tile is due in every round, and the last round is final
            self.pending = set()
        for kind in BOUNDARY, INBOXES:
            storage.scratch.remove_folder(f"{self.name}/{kind}")

    def decisions(self, box: Box) -> Decisions:
        """Returns where the decisions for a box lie, once the stage has ended."""
        return Decisions(self.name, self.grid, {tile: self._live[tile] for tile in self.grid.touching(box)})

    def _take_turn(self, storage: Storage, turn: int) -> Iterator[Phase]:
        """Yields the phases of one turn. Its reports, which take most of the driver's memory, end with it."""
        self._turn = turn
        tiles = sorted(tile for tile in self.pending if self.tiling.has_turn(tile, turn))
        if tiles:
            reports = yield from self._solves(storage, tiles)
            yield self._removal(storage.scratch, reports)
            self._count(reports)
            self.results = {}

    def _behind(self, tile: int) -> list[int]:
        """Returns the tiles that send to this one in a wavefront's last pass, and none for other rounds."""
        if not self.tiling.is_wavefront:
            return []
        grid = self.grid
        row, column = grid.place(tile)
        last_pass = self._turn - 1
        up, left = (self.tiling.schedule.is_backward(last_pass, axis) for axis in (DOWN, ACROSS))
        places = (row + 1 if up else row - 1, column), (row, column + 1 if left else column - 1)
        return [y * grid.columns + x for y, x in places if 0 <= y < grid.rows and 0 <= x < grid.columns]

    def _solves(self, storage: Storage, tiles: list[int]) -> Generator[Phase, None, dict[int, TileReport]]:
        """Yields the phase of a turn, unless its journal is there, and returns each tile's report.

        The journal outlives the turn's done markers, which later turns supersede.
        """
        key = f"{self.name}/journal/turn-{self._turn}"
        if storage.scratch.exists(key):
            with storage.scratch.open(key) as journal:
                return objects.reused_reports(journal["reports"])
        round_number = len(self.tiles_by_round)
        self.title = f"{self.name.replace('-', ' ')}, round {round_number}"
        if self.tiling.turns_a_round > 1:
            self.title += ", first half" if self._turn % 2 else ", second half"
        work = Work(self.task(storage), self.request, self.describe)
        yield Phase(
            work, tiles, self.title, self.done, self.needs, is_minor=round_number > _ROUNDS_WITH_A_LINE
        )
        storage.scratch.write(key, {"reports": objects.as_array(self.results)})
        return self.results

    def _removal(self, scratch: Scratch, reports: Mapping[int, TileReport]) -> Phase:
        """Returns the phase that removes the objects which a turn's solves have superseded."""
        keys = []
        for tile, report in reports.items():
            before = self._live[tile]
            stale = [(BOUNDARY, turn) for turn in before[:1]]
            stale += [
                (kind, turn) for turn in before if turn not in report.live for kind in (INBOXES, PIXELS)
            ]
            keys += [turn_key(self.name, kind, turn, self.grid, tile) for kind, turn in stale]
        groups = [keys[start : start + _REMOVALS_A_TASK] for start in range(0, len(keys), _REMOVALS_A_TASK)]
        remove = functools.partial(task.remove, scratch)
        work = Work(
            remove, groups.__getitem__, lambda group: f"removing {groups[group][0]}", largest_batch=64
        )
        return Phase(work, range(len(groups)))

    def _count(self, reports: Mapping[int, TileReport]) -> None:
        """Takes in the reports of a finished turn."""
        self.tiles_by_round[-1] += len(reports)
        for tile, report in reports.items():
            if not self._live[tile]:  # only a first solve covers the whole tile
                self._bare_ground.is_bare[self.grid.place(tile)] = report.is_bare
            self._live[tile] = report.live
            self.work += report.work
            if report.reused:
                self.reused += 1
        if not self.tiling.is_wavefront:
            self.pending.difference_update(reports)
            for tile, report in reports.items():
                self.pending.update(report.pending)
                if self._turn > 1:  # until then, every neighbour is due anyway
                    told = report.told_of_bare_ground
                    self.pending.update(
                        other for other in told if self._bare_ground.wakes(tile, other, self._turn)
                    )


def record_of(solves: Sequence[SolveStage]) -> dict[str, Any]:
    """Returns the part of a run's record that tells of its solves, once they have ended."""

    def details(stage: SolveStage) -> dict[str, Any]:
        untiled_work = stage.tiling.passes * stage.grid.image.area
        return {
            "tiles_by_round": stage.tiles_by_round,
            "round_cap": stage.tiling.rounds,
            "pending_tiles": len(stage.pending),
            "relative_work": round(stage.work / untiled_work, 3),
        }

    return {
        "rounds": max(len(stage.tiles_by_round) for stage in solves),
        "pending_tiles": sum(len(stage.pending) for stage in solves),
        "tile_solves": sum(sum(stage.tiles_by_round) for stage in solves),
        "tile_solves_reused": sum(stage.reused for stage in solves),
        "stages": {stage.name: details(stage) for stage in solves},
    }


def unsettled_warning(record: Mapping[str, Any]) -> str | None:
    """Returns the warning for a run whose record shows that it met its cap on rounds, if it did."""
    if not record["pending_tiles"]:
        return None
    rounds = "1 round" if record["rounds"] == 1 else f"{record['rounds']} rounds"
    return (
        f"the cap of {rounds} was reached with {record['pending_tiles']} tiles still pending, "
        "so seams may show: allow more rounds"
    )
