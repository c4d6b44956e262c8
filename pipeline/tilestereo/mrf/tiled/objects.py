"""What the solves of tiles leave in scratch, and how later stages read their decisions.

A solve writes up to three objects. PIXELS and INBOXES hold only the blocks that it solved, so a tile's state
is the newest version of each block over its live turns. BOUNDARY, written last, is the done marker.
"""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tilestereo.arrays import Array
from tilestereo.grid import Box, Grid
from tilestereo.storage.patches import expect_rims, read_patches, tile_key
from tilestereo.storage.scratch import Scratch

PIXELS = "pixels"  # patches of the decision, for the tile's core
INBOXES = "inboxes"
BOUNDARY = "boundary"  # the messages for the neighbours, and the tile's report

Turns = tuple[int, ...]  # the turns whose objects hold a tile's blocks, newest first
Stored = tuple[str, int, int]  # an object's kind, turn and tile
_TYPES = {"position": np.int32, "margin": np.uint8, "sigma": np.uint16}  # of the layers of a decision
_USUAL_BYTES = 3  # of a pixel's stored decision


class TileRequest(NamedTuple):
    """One tile in one turn. Turns count on through the rounds, from 1."""

    tile: int
    turn: int
    live: Turns
    neighbours: Mapping[int, int]  # the turn whose boundary messages to read, for each neighbour that has any
    superseded: Sequence[Stored] = ()  # objects of any tile that nothing reads now


class TileReport(NamedTuple):
    """What the driver learns of a solve."""

    live: Turns
    pending: tuple[int, ...]  # the tiles that must be solved again because of it
    work: int  # pixels times passes
    told_of_bare_ground: tuple[int, ...] = ()  # tiles for which only messages from bare ground have changed
    is_bare: bool = False  # whether most of what was solved has no evidence
    reused: bool = False  # whether an earlier attempt had done it


def as_array(reports: Mapping[int, TileReport]) -> Array:
    """Returns some tiles' reports in the form in which scratch holds them."""
    rows = [(tile, *report) for tile, report in sorted(reports.items())]
    return np.frombuffer(json.dumps(rows).encode(), np.uint8)


def reused_reports(stored: Array) -> dict[int, TileReport]:
    """Returns the reports that an earlier attempt has stored by `as_array`."""
    return {
        tile: TileReport(tuple(live), tuple(pending), work, tuple(told), is_bare, reused=True)
        for tile, live, pending, work, told, is_bare, _ in json.loads(stored.tobytes())
    }


def turn_folder(stage: str, kind: str, turn: int) -> str:
    """Returns the folder of the objects of one kind that were written in a turn."""
    return f"{stage}/{kind}/turn-{turn}"


def turn_key(stage: str, kind: str, turn: int, grid: Grid, tile: int) -> str:
    """Returns the key of the object of one kind that a tile wrote in a turn."""
    return tile_key(turn_folder(stage, kind, turn), grid, tile)


@dataclass(frozen=True)
class Decisions:
    """Where the final decisions of some tiles lie. It is small enough to go in a request."""

    stage: str
    grid: Grid
    live: Mapping[int, Turns]  # of each of those tiles

    def read(self, scratch: Scratch, layer: str, box: Box, outside: int = 0, step: int = 1) -> Array:
        """Returns every `step`-th row of a box of one layer of the decision.

        Args:
            scratch: of the run.
            layer: "position" (int32: the label, in SUBPIXEL steps), "margin" (uint8) or "sigma" (uint16).
            box: must touch only these tiles, but may reach beyond the grid.
            outside: the value there.
            step: 1 for all rows.
        """
        cores = {
            turn_key(self.stage, PIXELS, turn, self.grid, tile): self.grid.core(tile)
            for tile in self.grid.touching(box)
            for turn in self.live[tile]
        }
        expect_rims(scratch, cores, box, _USUAL_BYTES)
        return read_patches(scratch, cores, layer, box, self.grid.image, _TYPES[layer], outside, step)
