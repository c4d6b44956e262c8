"""What every task of a run is given, and the names under which they hand things on."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import NamedTuple

from tilestereo.plan.frozen import Plan
from tilestereo.storage.scratch import Scratch
from tilestereo.storage.store import Sink
from tilestereo.tiling.grid import Grid


@dataclass(frozen=True)
class Job:
    plan: Plan
    scratch: Scratch  # its root carries the plan's key
    sink: Sink


class Request(NamedTuple):
    """One tile in one round."""

    tile: int
    round: int
    live: tuple[int, ...]  # the rounds that hold this tile's blocks, newest first
    neighbours: Mapping[int, int]  # the round of each neighbour's rims to read


class Report(NamedTuple):
    live: tuple[int, ...]
    pending: tuple[int, ...]  # the tiles for which this solve has news
    work: int  # pixels times passes
    reused: bool = False


def tile_key(folder: str, grid: Grid, tile: int) -> str:
    return "{}/row-{}/{}".format(folder, *grid.place(tile))


def round_key(stage: str, kind: str, number: int, grid: Grid, tile: int) -> str:
    return tile_key(f"{stage}/{kind}/round-{number}", grid, tile)
