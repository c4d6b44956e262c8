"""Cuts a unit of an image on fixed lines, so that neither digests nor the copy depend on a file's layout."""

import itertools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from tilestereo.arrays import Array
from tilestereo.grid import Box
from tilestereo.stereo.units import NO_DATA
from tilestereo.storage.patches import patch_name, rim_cuts
from tilestereo.storage.store.layers import CHUNK

CHROMA_LAYERS = ("red", "blue")


class Cuts(NamedTuple):
    """The rows and the columns of every chunk at which pieces begin."""

    rows: Sequence[int]
    columns: Sequence[int]


WHOLE_CHUNKS = Cuts(rows=(0,), columns=(0,))
# A piece is read whole. Most tasks want one chunk and the edges of those around it, so pieces shrink there.
WINDOW_CUTS = Cuts(rows=sorted([*rim_cuts(CHUNK), CHUNK // 2]), columns=(0, 64, 256, 768, 960))


def _spans(start: int, stop: int, cuts: Sequence[int]) -> Iterator[tuple[int, int]]:
    """Returns the (start, stop) of the spans into which the cuts of each chunk divide an interval."""
    chunk_starts = range(start - start % CHUNK, stop, CHUNK)
    lines = [chunk_start + cut for chunk_start in chunk_starts for cut in cuts]
    inside = [line for line in lines if start < line < stop]
    return itertools.pairwise([start, *inside, stop])


def boxes_of_pieces(unit: Box, cuts: Cuts) -> list[Box]:
    """Returns the boxes into which a unit is cut, in raster order."""
    return [
        Box(top, left, bottom, right)
        for top, bottom in _spans(unit.top, unit.bottom, cuts.rows)
        for left, right in _spans(unit.left, unit.right, cuts.columns)
    ]


def has_data(piece: Array) -> bool:
    """Returns whether any pixel of a piece of grey has data. Mostly the first one tells."""
    return bool(piece[0, 0] != NO_DATA or piece.max() != NO_DATA)


def cut_into_pieces(layer: str, plane: Array, unit: Box, cuts: Cuts) -> dict[str, Array]:
    """Cuts one layer of a unit into views, each under its name as a patch."""
    return {patch_name(layer, box): plane[box.within(unit)] for box in boxes_of_pieces(unit, cuts)}
