"""Where a tile is cut into blocks. Messages are kept on the cuts, so later rounds can skip blocks."""

from itertools import pairwise

from tilestereo.tiling.grid import Grid
from tilestereo.tiling.labels import LabelWindows
from tilestereo.tiling.links import extent

RING = 48  # a cut this far behind the overlap, where most changes have died out
LARGEST_BLOCK = 480  # two across the inside of a 1024 px tile: more cost more than they let sleep


def cuts(
    grid: Grid, overlap: int, windows: LabelWindows, tile: int, axis: int, for_rounds: bool
) -> list[int]:
    """The borders of the blocks along `axis`, the window's own included."""
    window = grid.window(tile, (overlap, overlap))
    (low, high), (start, stop) = extent(window, axis), extent(grid.core(tile), axis)
    side, size = grid.tile_shape[axis], grid.shape[axis]
    # One label window a block, and a cut wherever a rim may take messages: see `links.incoming`.
    borders = range(side, size, side)[max(0, (start - overlap) // side - 1) : (stop + overlap) // side + 1]
    rims = [border + way * overlap for border in borders for way in (-1, 1)]
    lines = {low, high, *windows.changes(window.grown(1, 1), axis), *rims}
    if for_rounds:
        inner = start + overlap + RING if low > 0 else low, stop - overlap - RING if high < size else high
        if inner[1] - inner[0] >= RING:
            lines.update(inner)
        for before, after in pairwise(sorted(lines)):
            parts = -(-(after - before) // LARGEST_BLOCK)
            lines.update(before + (after - before) * part // parts for part in range(1, parts))
    return sorted(line for line in lines if low <= line <= high)
