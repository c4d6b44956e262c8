"""How a grid is cut into tiles and blocks, and in how many rounds they are solved."""

import math
from dataclasses import dataclass, replace
from itertools import pairwise
from typing import Literal, Self

import numpy as np

from tilestereo.grid import Box, Grid, Shape
from tilestereo.mrf.label_windows import LabelWindows
from tilestereo.mrf.messages import Tolerance
from tilestereo.mrf.schedule import Schedule
from tilestereo.runtime.sizing import LARGEST_TILE, TILE_STEP
from tilestereo.simd.lanes import whole_vectors

Rounds = int | Literal["exact"] | None  # a cap, or None for as many as the messages take to settle

_ONE_TILE_PIXELS = 2_100_000
_LARGEST_VOLUME = 2**29  # pixels times labels in a default tile: 1.5 GiB where costs are stored
# A block's side is at most half a tile's, within these limits: more blocks cost more than they let sleep.
_SMALLEST_BLOCK = 256
_LARGEST_BLOCK = 512


def default_tile(shape: Shape, labels: int) -> int:
    """Returns the side of a tile. It depends on the size and the labels alone, so that machines agree."""
    height, width = shape
    most_pixels = _LARGEST_VOLUME // whole_vectors(labels)
    if height * width <= min(_ONE_TILE_PIXELS, most_pixels):
        return max(height, width)
    return min(LARGEST_TILE, math.isqrt(most_pixels) // TILE_STEP * TILE_STEP)


@dataclass(frozen=True)
class Tiling:
    """The tiles of one solve, and what they exchange."""

    grid: Grid
    overlap: int  # pixels around a tile's core that it solves too
    schedule: Schedule
    passes: int
    rounds: int  # at most
    tolerance: Tolerance
    is_wavefront: bool = False  # exact rounds: round p replays passes 1 to p, tile by tile in pass p's order
    is_independent: bool = False  # the overlap holds all that can affect the core, so tiles exchange nothing
    damps_in_overlap: bool = False  # a change that dies out inside the overlap makes no tile pending

    @classmethod
    def choose(
        cls, grid: Grid, schedule: Schedule, passes: int, rounds: Rounds, overlap: int, tolerance: Tolerance
    ) -> Self:
        """Returns the tiling that carries out the `rounds` and the `overlap` that were asked for."""
        if len(grid) == 1:
            return cls(grid, 0, schedule, passes, 1, tolerance)
        if rounds == "exact":
            if schedule.synchronous:  # a message travels one pixel in a pass
                return cls(grid, passes, schedule, passes, 1, tolerance, is_independent=True)
            return cls(grid, 0, schedule, passes, passes, tolerance, is_wavefront=True)
        if (
            rounds is None
        ):  # a pass can carry a message from corner to corner, and a round carries it one tile
            rounds = passes * (grid.rows + grid.columns)
        side = grid.tile_shape[0]
        overlap = min(overlap, side)
        # Smaller tiles have more seam for each pixel, so each seam must be finer.
        tolerance = replace(tolerance, scale=min(1, side / LARGEST_TILE))
        # Only with room between the overlaps is each tile beside ones that take the other turn.
        damps = rounds > 1 and 0 < 2 * overlap < side and tolerance.threshold > 0
        return cls(grid, overlap, schedule, passes, rounds, tolerance, damps_in_overlap=damps)

    @property
    def keeps_inboxes(self) -> bool:
        """Whether a tile's inboxes go to scratch, so that a later round need solve only some blocks."""
        return self.rounds > 1 and not self.is_wavefront

    @property
    def limits_bare_ground(self) -> bool:
        """Whether changes on ground without evidence travel only so far.

        That trades seams on such ground for a cost that does not grow with its width. An image that is
        smaller than one default tile has little to save, and a threshold of 0 asks for every change.
        """
        is_large = self.grid.image.area >= LARGEST_TILE**2
        return self.keeps_inboxes and self.tolerance.threshold > 0 and is_large

    @property
    def turns_a_round(self) -> int:
        """Two if tiles take turns like a chessboard's colours, so that half start from fresh messages."""
        return 2 if self.keeps_inboxes else 1

    def second_turn_tiles(self) -> bytes:
        """Returns for each tile 1 if it takes the second turn of a round, and else 0."""
        rows, columns = np.indices((self.grid.rows, self.grid.columns), sparse=True)
        return bytes(((rows + columns) % self.turns_a_round).astype(np.uint8).tobytes())

    def window(self, tile: int) -> Box:
        """Returns the pixels that a tile solves."""
        return self.grid.window(tile, (self.overlap, self.overlap))

    def cuts(self, tile: int, windows: LabelWindows) -> tuple[list[int], list[int]]:
        """Returns the borders of a tile's blocks in y and in x, those of its window included."""
        return self._cuts_along(0, tile, windows), self._cuts_along(1, tile, windows)

    def _cuts_along(self, axis: int, tile: int, windows: LabelWindows) -> list[int]:
        """Returns the cuts along one axis. Messages are kept on them, so later rounds can skip blocks."""
        window = self.window(tile)
        low, high = window.extent(axis)
        if self.is_independent:
            return [low, *windows.changes(window, axis), high]
        # A block has one label window, and every link of `links.incoming` lies on a cut.
        lines = {low, high, *windows.changes(window.grown(1, 1), axis), *self._window_borders(axis, tile)}
        if self.keeps_inboxes:
            largest = min(max(self.grid.tile_shape[axis] // 2, _SMALLEST_BLOCK), _LARGEST_BLOCK)
            for before, after in pairwise(sorted(lines)):
                parts = -(-(after - before) // largest)
                lines.update(before + (after - before) * part // parts for part in range(1, parts))
        return sorted(line for line in lines if low <= line <= high)

    def _window_borders(self, axis: int, tile: int) -> list[int]:
        """Returns the rows (axis 0) or columns at which the windows of this tile and its neighbours end."""
        start, stop = self.grid.core(tile).extent(axis)
        side = self.grid.tile_shape[axis]
        core_borders = range(side, self.grid.shape[axis], side)
        near = core_borders[max(0, (start - self.overlap) // side - 1) : (stop + self.overlap) // side + 1]
        return [border + shift for border in near for shift in (-self.overlap, self.overlap)]
