"""Projects the memory and the scratch data of a tiled solve."""

from typing import NamedTuple

from tilestereo.mrf.label_windows import CELL
from tilestereo.mrf.problem import Problem, border_length
from tilestereo.mrf.tiled.tiling import Tiling
from tilestereo.runtime.resources import Resources
from tilestereo.simd.lanes import whole_vectors

_ARRAY_BYTES = 200  # what a NumPy array takes besides its content
_DECISION_BYTES = 5  # of a pixel's position and margin
_SIGMA_BYTES = 2
_PATCH_BYTES = 7  # for each pixel, while its decision is made into a patch
_BOUNDARY_COPIES = 4  # the neighbours' messages and the tile's own, as read and as written
_OBJECTS_A_SOLVE = 3


class _TileNeeds(NamedTuple):
    """The bytes that one tile takes."""

    memory: int
    messages: int  # that it leaves in scratch


def project(problem: Problem, tiling: Tiling) -> Resources:
    """Returns the needs of a solve. Scratch allows for a second version of all that rounds rewrite."""
    largest = max(_tile_needs(problem, tiling, tile) for tile in _unlike_tiles(tiling))
    versions = min(tiling.rounds, 2)
    decisions = _decision_bytes(tiling) * tiling.grid.image.area
    return Resources(
        task_memory=largest.memory,
        scratch_bytes=2 * decisions if tiling.keeps_inboxes else decisions,
        temporary_bytes=versions * largest.messages * len(tiling.grid),
        scratch_files=_OBJECTS_A_SOLVE * versions * len(tiling.grid),
    )


def _decision_bytes(tiling: Tiling) -> int:
    """Returns the size of one pixel's decision."""
    return _DECISION_BYTES + _SIGMA_BYTES if tiling.schedule.sigma else _DECISION_BYTES


def _unlike_tiles(tiling: Tiling) -> list[int]:
    """Returns tiles among which is the largest: they differ only where their windows meet the border."""
    grid = tiling.grid
    first = tiling.overlap // grid.tile_shape[0]
    rows = {min(first + step, grid.rows - 1) for step in range(3)}
    columns = {min(first + step, grid.columns - 1) for step in range(3)}
    return [row * grid.columns + column for row in rows for column in columns]


def _cut_at_every_cell(cuts: list[int]) -> list[int]:
    """Returns the cuts of a tile in which every cell has another label window."""
    first_cell_border = cuts[0] + -cuts[0] % CELL
    return sorted({*cuts, *range(first_cell_border, cuts[-1], CELL)})


def _tile_needs(problem: Problem, tiling: Tiling, tile: int) -> _TileNeeds:
    """Returns what a tile needs at worst."""
    ys, xs = tiling.cuts(tile, problem.windows)
    if problem.has_local_windows:
        ys = _cut_at_every_cell(ys)
        xs = _cut_at_every_cell(xs)
    height, width = tiling.window(tile).shape
    slots = tiling.schedule.slots(tiling.passes)
    lanes = whole_vectors(problem.labels)

    inboxes = slots * border_length(ys, xs) * lanes
    blocks = (len(ys) - 1) * (len(xs) - 1)
    outgoing = inboxes + slots * 2 * blocks * _ARRAY_BYTES
    boundary = 0 if tiling.is_independent else slots * (height + width) * lanes
    if tiling.damps_in_overlap:
        boundary *= 2
    pixels = (_decision_bytes(tiling) + _PATCH_BYTES) * height * width
    return _TileNeeds(
        memory=problem.tile_bytes(ys, xs) + inboxes + outgoing + _BOUNDARY_COPIES * boundary + pixels,
        messages=inboxes + boundary if tiling.keeps_inboxes else boundary,
    )
