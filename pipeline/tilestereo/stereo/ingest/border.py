"""Finds the fill that rectification leaves: exact zeros that run in from the image's edge.

A shadow that is clipped to zero can do the same, but it fades into the picture along a ragged line.

A line is a row or a column, followed inwards from one side. Every list here has an entry for each side, in
the order top, left, bottom, right. A fill is such a list of int32 arrays: its depth in pixels in each line.
"""

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from tilestereo.arrays import Array
from tilestereo.grid import Box
from tilestereo.stereo.ingest import tuning

_WHOLE_LINE = np.iinfo(np.int32).max  # the depth of a line that is zero throughout
SIDES = {0, 1, 2, 3}
_TOLD_SHARE = 1 / 16  # of a side's lines; where fewer start with a zero, they are mostly a dark scene's own


class ZeroRuns(NamedTuple):
    """The zeros with which the lines of one side start."""

    depth: Array  # int32: how many zeros each line starts with
    end: Array  # float32: the value that ends them


# Of some sides of a part, by their number. None stands for lines that are all zero throughout.
PartRuns = Mapping[int, ZeroRuns | None]


class _Placement(NamedTuple):
    """Where a part of the image lies, as seen from one side."""

    lines: slice  # the lines that cross the part
    distance: int  # pixels from the side to the part


def _from_each_side(array: Array) -> list[Array]:
    """Returns four views of an array, whose rows are the lines of each side."""
    return [array.T, array, array.T[:, ::-1], array[:, ::-1]]


def _placements(part: Box, shape: tuple[int, int]) -> list[_Placement]:
    """Returns where a part of an image of this shape lies, as seen from each side."""
    height, width = shape
    rows, columns = part.slices
    return [
        _Placement(columns, part.top),
        _Placement(rows, part.left),
        _Placement(columns, height - part.bottom),
        _Placement(rows, width - part.right),
    ]


def _as_float32(values: Array) -> Array:
    """Converts values to float32, in which the largest become infinite."""
    with np.errstate(over="ignore"):
        return values.astype(np.float32)


def zero_runs(grey: Array) -> list[ZeroRuns]:
    """Returns the zeros that run in from each side of a (height, width) array of input values."""
    views = _from_each_side(grey)
    if all(lines[:, 0].all() for lines in views):
        return [ZeroRuns(np.zeros(len(lines), np.int32), _as_float32(lines[:, 0])) for lines in views]
    is_set = grey != 0
    has_ends = [is_set.any(axis=0), is_set.any(axis=1)] * 2
    sides = []
    for lines, set_lines, has_end in zip(views, _from_each_side(is_set), has_ends, strict=True):
        depth = np.zeros(len(lines), np.int32)
        running = np.flatnonzero(has_end & ~set_lines[:, 0])
        depth[running] = set_lines[running].argmax(axis=1)
        end = _as_float32(lines[np.arange(len(lines)), depth])
        depth[~has_end] = _WHOLE_LINE
        sides.append(ZeroRuns(depth, end))
    return sides


def _straight_share(depth: Array, span: int) -> float:
    """Returns the share of an outline that is all but straight over `span` lines to each side."""
    bend = depth[: -2 * span] - 2 * depth[span:-span] + depth[2 * span :]
    return float(np.mean(np.abs(bend) <= tuning.MAX_OUTLINE_BEND))


def _abrupt_share(end: Array, dark: float) -> float:
    """Returns the share of runs that end in a value further than `dark` from zero, or in no data."""
    fades = np.abs(end) <= dark  # false for NaN
    return float(np.mean(~fades))


def _is_fill(stretch: ZeroRuns, dim: float, at_corner: bool) -> bool:
    """Returns whether a stretch of neighbouring lines, which all start with zeros, is fill."""
    is_long = len(stretch.depth) >= tuning.LONG_FILL_LINES
    has_end = stretch.depth != _WHOLE_LINE
    depth = stretch.depth[has_end]
    end = stretch.end[has_end]
    if len(depth) < tuning.MIN_FILL_LINES or not (is_long or at_corner):
        return False

    abrupt = _abrupt_share(end, dim)
    straight = _straight_share(depth, tuning.STRAIGHT_SPAN)
    if abrupt >= tuning.FILL_ABRUPT_SHARE and straight >= tuning.FILL_STRAIGHT_SHARE:
        return True
    if not is_long:
        return False

    very_abrupt = _abrupt_share(end, tuning.VERY_ABRUPT_RATIO * dim)
    if straight >= tuning.LONG_FILL_STRAIGHT_SHARE or very_abrupt >= tuning.LONG_FILL_VERY_ABRUPT_SHARE:
        return True
    is_curved = _straight_share(depth, 1) >= tuning.LONG_FILL_CURVED_SHARE
    is_stepped = bool(np.mean(np.diff(depth) == 0) >= tuning.LONG_FILL_STEPPED_SHARE)
    return (is_curved or is_stepped) and abrupt >= tuning.LONG_FILL_ABRUPT_SHARE


def _fill_depth(side: ZeroRuns, dim: float) -> Array:
    """Returns the depth of the fill in each line of one side. Each stretch of runs is judged as a whole."""
    fill_depth = np.zeros_like(side.depth)
    changes = np.flatnonzero(np.diff(side.depth > 0, prepend=False, append=False))
    stretches = changes.reshape(-1, 2)
    lengths = stretches[:, 1] - stretches[:, 0]
    for start, stop in stretches[lengths >= tuning.MIN_FILL_LINES]:
        stretch = ZeroRuns(side.depth[start:stop], side.end[start:stop])
        if _is_fill(stretch, dim, at_corner=start == 0 or stop == len(side.depth)):
            fill_depth[start:stop] = stretch.depth
    return fill_depth


class Outline:
    """The zero runs of an image, put together from those of its parts in any order."""

    def __init__(self, shape: tuple[int, int]) -> None:
        height, width = shape
        self._shape = shape
        self.sides = [
            ZeroRuns(np.full(lines, _WHOLE_LINE, np.int32), np.zeros(lines, np.float32))
            for lines in (width, height, width, height)
        ]

    def add(self, part: Box, runs: list[ZeroRuns]) -> None:
        """Takes in the `zero_runs` of one part."""
        self.add_sides(part, dict(enumerate(runs)))

    def add_sides(self, part: Box, runs: PartRuns) -> None:
        """Takes in some of those. A line's run ends at the nearest value that is not zero."""
        for number, in_part in runs.items():
            if in_part is None:
                continue
            side = self.sides[number]
            lines, distance = _placements(part, self._shape)[number]
            ends_sooner = (in_part.depth != _WHOLE_LINE) & (in_part.depth < side.depth[lines] - distance)
            side.depth[lines][ends_sooner] = in_part.depth[ends_sooner] + distance
            side.end[lines][ends_sooner] = in_part.end[ends_sooner]

    def worth_telling(self, part: Box, shape: tuple[int, int]) -> PartRuns:
        """Returns those sides of a part, which this outlines, that the runs of its image are likely to reach.

        All the sides of all the parts of a large image would swamp the driver. It can ask for what it misses.
        """
        told: dict[int, ZeroRuns | None] = {}
        for number, (side, placement) in enumerate(zip(self.sides, _placements(part, shape), strict=True)):
            has_zeros = side.depth > 0
            if (side.depth == _WHOLE_LINE).all():
                told[number] = None
            elif not placement.distance or has_zeros[[0, -1]].any() or has_zeros.mean() > _TOLD_SHARE:
                told[number] = side
        return told

    def reached(self, untold: Mapping[int, set[int]], part_of: Callable[[int], Box]) -> list[int]:
        """Returns the parts that some run meets first, from a side of theirs that has not been added.

        Args:
            untold: Those sides, by the number of each part.
            part_of: Returns a part's box.
        """
        reached = set()
        if any(side.depth.any() for side in self.sides):
            placements = {part: _placements(part_of(part), self._shape) for part in untold}
            for number, side in enumerate(self.sides):
                depth = side.depth.copy()
                parts = [
                    (placements[part][number], part) for part, sides in untold.items() if number in sides
                ]
                for (lines, distance), part in sorted(parts, key=lambda each: each[0].distance):
                    if depth[lines].max() > distance:
                        reached.add(part)
                        np.minimum(depth[lines], distance, out=depth[lines])
        return sorted(reached)

    def fill(self, dim: float) -> list[Array] | None:
        """Returns the image's fill, or None if it has none. Input values up to `dim` are nearly black."""
        if not any(side.depth.any() for side in self.sides):
            return None
        depths = [_fill_depth(side, dim) for side in self.sides]
        return depths if any(depth.any() for depth in depths) else None


def crop_fill(fill: list[Array], part: Box, shape: tuple[int, int]) -> list[Array]:
    """Returns the fill of one part of an image of this shape. Depths are negative where it stops short."""
    placements = _placements(part, shape)
    depths = map(np.broadcast_to, fill, 2 * shape[::-1])  # it may be `condensed`
    return [depth[lines] - distance for depth, (lines, distance) in zip(depths, placements, strict=True)]


def fill_mask(fill: list[Array], shape: tuple[int, int]) -> Array:
    """Returns a bool array of this shape that is true under the fill."""
    height, width = shape
    top, left, bottom, right = fill
    rows = np.arange(height, dtype=np.int32)[:, None]
    columns = np.arange(width, dtype=np.int32)
    mask = rows < top
    mask |= rows[::-1] < bottom
    mask |= columns < left[:, None]
    mask |= columns[::-1].copy() < right[:, None]  # a copy is compared in vectors
    return np.asarray(mask)


def covers(fill: list[Array], shape: tuple[int, int]) -> bool:
    """Returns whether the fill from any one side covers all of a part of this shape."""
    return any(depth.min() >= length for depth, length in zip(fill, 2 * shape, strict=True))


def reaches(fill: list[Array]) -> bool:
    """Returns whether the fill of a part covers any of it."""
    return any(depth.max() > 0 for depth in fill)


def condensed(fill: list[Array], shape: tuple[int, int]) -> list[Array] | None:
    """Returns the fill of a part of this shape in fewer bytes, or None if it does not reach the part.

    One depth then stands for all the lines of a side, if the side's fill is of no account or covers all.
    """
    if not reaches(fill):
        return None
    if covers(fill, shape):
        return [np.full(1, max(shape), np.int32)] * len(fill)
    return [depth if depth.max() > 0 else np.zeros(1, np.int32) for depth in fill]
