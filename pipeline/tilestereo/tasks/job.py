"""What every task of a run is given, and the names under which they hand things on."""

from dataclasses import dataclass

from tilestereo.plan.frozen import Plan
from tilestereo.storage.scratch import Scratch
from tilestereo.storage.store import Sink
from tilestereo.tiling.grid import Grid


@dataclass(frozen=True)
class Job:
    plan: Plan
    scratch: Scratch  # its root carries the plan's key
    sink: Sink


def tile_key(folder: str, grid: Grid, tile: int) -> str:
    return "{}/row-{}/{}".format(folder, *grid.place(tile))


def round_key(stage: str, kind: str, number: int, grid: Grid, tile: int) -> str:
    return tile_key(f"{stage}/{kind}/round-{number}", grid, tile)
