"""The stage that solves a problem in tiles, over rounds. The driver sees only which turns hold each tile."""

import dataclasses
import functools
from collections.abc import Generator, Iterator, Mapping, Sequence
from typing import Any

from tilestereo.grid import Box
from tilestereo.mrf.problem import Problem
from tilestereo.mrf.tiled import objects, resources, task
from tilestereo.mrf.tiled.objects import BOUNDARY, INBOXES, Decisions, TileReport, TileRequest
from tilestereo.mrf.tiled.rounds import Rounds
from tilestereo.mrf.tiled.tiling import Tiling
from tilestereo.runtime import removal
from tilestereo.runtime.executor import Work
from tilestereo.runtime.resources import Resources
from tilestereo.runtime.stage import AnyStage, Need, Phase, Stage, Storage
from tilestereo.storage.patches import row_folder
from tilestereo.storage.scratch import Scratch

_ROUNDS_WITH_A_LINE = 2  # of progress; later ones are short


class SolveStage(Stage[TileRequest, TileReport]):
    """Solves every tile, and then again those whose incoming messages have changed, until none has.

    Attributes:
        tiles_by_round: how many tiles each round has solved.
        reused: the solves that were taken over from an interrupted run.
        work: pixels times passes, over all solves.
        shares_workspace_with: the other solves of the run, in whose larger buffer a task may find itself.
    """

    unit = "tiles"

    def __init__(self, name: str, problem: Problem, tiling: Tiling, after: Sequence[AnyStage] = ()) -> None:
        super().__init__(name, tiling.grid, after)
        self.problem = problem
        self.tiling = tiling
        self.kernels = problem.kernels
        self.tiles_by_round: list[int] = []
        self.reused = 0
        self.work = 0
        self.shares_workspace_with: Sequence[SolveStage] = ()
        self._rows_by_turn: set[tuple[int, int]] = set()  # each turn, with each row of tiles solved in it

    @functools.cached_property
    def _rounds(self) -> Rounds:
        """The state of the rounds, which a stage that is only built for its projection does without."""
        return Rounds(self.tiling, self.tiles())

    @property
    def pending(self) -> set[int]:
        """The tiles that are due to be solved. Those left at the end met the cap on rounds."""
        return self._rounds.due

    def resources(self) -> Resources:
        """Returns the memory for the largest tile, and the size of the decisions and messages."""
        task_memory = max(stage._projected.task_memory for stage in [self, *self.shares_workspace_with])
        return dataclasses.replace(self._projected, task_memory=task_memory)

    @functools.cached_property
    def _projected(self) -> Resources:
        """The needs of this solve alone."""
        return resources.project(self.problem, self.tiling)

    def task(self, storage: Storage) -> task.SolveTask:
        """Returns the solve of one tile."""
        return task.SolveTask(self.name, self.problem, self.tiling, storage.scratch)

    def needs(self, tile: int) -> list[Need]:
        """Returns the tiles that must send first in this round."""
        return [Need(self, self._rounds.senders(tile))]

    def request(self, tile: int) -> TileRequest:
        """Returns the turns that hold the tile's own state and its neighbours' newest messages."""
        return self._rounds.request(tile)

    def phases(self, storage: Storage) -> Iterator[Phase]:
        """Yields the solves of each round, and at last the removal of the messages."""
        while self.pending and self._rounds.number < self.tiling.rounds:
            self._count((yield from self._round(storage)))
        if len(self.grid) > 1:
            yield self._removal(storage.scratch)

    def decisions(self, box: Box) -> Decisions:
        """Returns where the decisions for a box lie, once the stage has ended."""
        live = self._rounds.live
        return Decisions(self.name, self.grid, {tile: live[tile] for tile in self.grid.touching(box)})

    def _round(self, storage: Storage) -> Generator[Phase, None, Mapping[int, TileReport]]:
        """Yields the phase of the next round, unless its journal is there, and returns each tile's report.

        The journal outlives the round's done markers, which later rounds supersede.
        """
        rounds = self._rounds
        tiles = rounds.begin()
        key = f"{self.name}/journal/round-{rounds.number}"
        if storage.scratch.is_left_over(key):
            with storage.scratch.open(key) as journal:
                return objects.reused_reports(journal["reports"])
        self.title = f"{self.name.replace('-', ' ')}, round {rounds.number}"
        work = Work(self.task(storage), self.request, self.describe)
        is_minor = rounds.number > _ROUNDS_WITH_A_LINE
        yield Phase(work, tiles, self.title, rounds.finish, self.needs, is_minor=is_minor)
        storage.scratch.write(key, {"reports": objects.as_array(rounds.reports)})
        return rounds.reports

    def _count(self, reports: Mapping[int, TileReport]) -> None:
        """Takes in the reports of a finished round."""
        self.tiles_by_round.append(len(reports))
        self.work += sum(report.work for report in reports.values())
        self.reused += sum(report.reused for report in reports.values())
        columns = self.grid.columns
        self._rows_by_turn |= {(report.live[0], tile // columns) for tile, report in reports.items()}
        self._rounds.end(reports)

    def _removal(self, scratch: Scratch) -> Phase:
        """Returns the phase that frees the space of the messages."""
        kinds = (BOUNDARY, INBOXES) if self.tiling.keeps_inboxes else (BOUNDARY,)
        folders = [f"{self.name}/{kind}" for kind in kinds]
        if removal.goes_by_rows(self.grid):
            folders = [
                row_folder(objects.turn_folder(self.name, kind, turn), row)
                for kind in kinds
                for turn, row in sorted(self._rows_by_turn)
            ]
        work = Work(scratch.remove_folder, folders.__getitem__, lambda number: f"removing {folders[number]}")
        return Phase(work, range(len(folders)), is_clean_up=True)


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
