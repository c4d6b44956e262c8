"""The tie points of one chunk of LEFT.

They are sought close to the coarse matches. Ground that gets none is probed in the reduced images, further up
and down. If some part then seems out of line with the rest, or far out of line, the chunk gets dense ties.

Ties are rows of (y, x in RIGHT, offset, weight, misfit), the last three as in `tie_points.TieOffsets`.
Offsets are in full-size pixels. Importing this loads Numba.
"""

import functools
import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from tilestereo.arrays import Array
from tilestereo.grid import Box
from tilestereo.mrf.units import SUBPIXEL
from tilestereo.stereo.job import Job
from tilestereo.stereo.neighbourhoods import nearest_known, over_square
from tilestereo.stereo.survey import gaps, tie_points, tuning
from tilestereo.stereo.survey.chunk_match import (
    full_size_centres,
    match_chunk,
    reduced_core,
    scaled_count,
    search_centre,
    whole_pixels,
)
from tilestereo.stereo.survey.local_offsets import commonest
from tilestereo.stereo.survey.reading import read_small, read_stored
from tilestereo.stereo.survey.tuning import TieSearch
from tilestereo.stereo.units import ABSENT, COARSE_REACH


class _Sought(NamedTuple):
    """The result of one search at full size."""

    ties: Array  # those that were found
    tried: int
    is_tie: Array  # bool, over the reduced chunk: where the ties lie


def _levels(offsets: Array) -> list[float]:
    """Returns the offsets that several points share: well apart, and the commonest first."""
    levels: list[float] = []
    while len(levels) < tuning.MAX_LEVELS:
        level, count = commonest(offsets, tuning.LEVEL_WIDTH)
        if count < tuning.MIN_LEVEL_POINTS:
            break
        levels.append(level)
        offsets = offsets[np.abs(offsets - level) > tuning.LEVEL_SPACING]
    return levels


def _reaching(search: TieSearch, offsets: Iterable[float]) -> TieSearch:
    """Returns a search that looks as far up and down from each of these offsets as it did from zero."""
    return search._replace(rows=search.rows + math.ceil(max(map(abs, offsets))))


class ChunkTies:
    """Seeks the tie points of one chunk.

    Attributes:
        close: The ties around the coarse matches.
        tried: How many of those were sought.
        shift: The chunk's usual disparity, in reduced pixels.
    """

    def __init__(self, job: Job, chunk: int, small_left: Array, coarse: Array) -> None:
        """Seeks the close ties, given the chunk's reduced grey and its coarse map."""
        self._job = job
        self._chunk = chunk
        self._core = reduced_core(job, chunk)
        self._grey = small_left
        self._has_data = tie_points.has_data_around(small_left, 1)
        self._has_patch = tie_points.has_data_around(small_left, tie_points.PATCH_RADIUS)
        self._coarse = coarse
        matches = np.sort(coarse[coarse != ABSENT])
        self.shift = search_centre(job)
        self._relief = COARSE_REACH  # how far from that its disparities may lie
        if matches.size:
            lowest, median, highest = whole_pixels(matches[[0, len(matches) // 2, -1]]) // job.plan.factors[1]
            self.shift = int(median)
            if len(matches) >= tuning.WELL_MATCHED_SHARE * coarse.size:
                self._relief = int(max(median - lowest, highest - median))

        preference = tie_points.match_preference(coarse)
        self.close, self.tried, is_tie = self._at_full_size(coarse, preference, tuning.CLOSE_SEARCH)
        is_tie &= self._is_near(coarse)
        self._is_untied = ~over_square(np.logical_or, np.pad(is_tie, tuning.TIE_REACH), tuning.TIE_REACH)

    def wide_offsets(self) -> Array:
        """Returns the offsets of the points that are found far up or down, anywhere in the reduced chunk."""
        return self._in_reduced(np.ones(self._grey.shape, bool), self.shift, tuning.WIDE_SEARCH)[:, 2]

    def dense(self) -> Array:
        """Returns dense ties if the chunk has several offsets or a large one, and else none.

        It is first matched again at each such offset, for the disparities of the part that has it.
        """
        levels = _levels(np.concatenate([self.close[:, 2], self._probed_offsets()]))
        if len(levels) < 2 and all(abs(level) <= tuning.MAX_ROW_OFFSET for level in levels):
            return self.close[:0]
        guide = self._coarse
        for level in reversed(levels):  # so that the commonest prevails
            if abs(level) > tuning.UNUSUAL_OFFSET:
                moved = match_chunk(self._job, self._chunk, np.full((2, 2), level))
                is_better = self._is_untied & (self._is_near(moved) | ~self._is_near(guide))
                guide = np.where((moved != ABSENT) & (is_better | (guide == ABSENT)), moved, guide)
        is_matched = guide != ABSENT
        if not is_matched.any():
            return self.close[:0]
        preference = tie_points.match_preference(guide) + gaps.stands_out(self._grey).view(np.uint8)
        search = _reaching(tuning.DENSE_SEARCH, levels)
        return self._at_full_size(nearest_known(guide, is_matched), preference, search).ties

    def _probed_offsets(self) -> Array:
        """Returns the offsets of ties on untied ground, where the reduced images show it to be out of line.

        Shadows and edges in depth can seem so too, but at full size few of their points agree.
        """
        wanted = self._is_untied & gaps.stands_out(self._grey)
        centre = search_centre(self._job)
        shifts = [self.shift] if abs(self.shift - centre) < COARSE_REACH else [self.shift, centre]
        search = tuning.PROBE_SEARCH
        if len(shifts) == 1:
            search = search._replace(columns=min(search.columns, self._relief + tuning.PROBE_MARGIN))
        probes = np.concatenate([self._in_reduced(wanted, shift, search) for shift in shifts])
        probes = probes[np.abs(probes[:, 2]) > tuning.MAX_ROW_OFFSET]
        if not probes.size:
            return np.empty(0)
        guide = np.full(self._grey.shape, ABSENT, np.int32)
        radius = tie_points.PATCH_RADIUS
        for row, column, _, disparity in probes.astype(int).tolist():
            guide[Box(row, column, row + 1, column + 1).grown(radius, radius).slices] = disparity * SUBPIXEL
        search = _reaching(tuning.CONFIRMING_SEARCH, probes[:, 2])
        return self._at_full_size(guide, (guide != ABSENT).view(np.uint8), search).ties[:, 2]

    def _is_near(self, coarse: Array) -> Array:
        """Returns which matches of a map lie within the first search's reach.

        The others are not taken to show that the rows are in line: in a scene that repeats, a part that is
        out of line matches a distant copy that is not.
        """
        unit = self._job.plan.factors[1] * SUBPIXEL
        is_near: Array = np.abs(coarse - search_centre(self._job) * unit) < COARSE_REACH * unit
        return is_near

    def _corners(self, preference: Array, search: TieSearch) -> tuple[Array, Array]:
        """Returns the rows and columns of the reduced chunk at which a search's points lie."""
        return tie_points.corners(self._grey, preference, scaled_count(self._job, self._core, search.points))

    def _at_full_size(self, guide: Array, preference: Array, search: TieSearch) -> _Sought:
        """Seeks points around a map's disparities. `preference` is that of `tie_points.corners`."""
        rows, columns = self._corners(np.where(self._has_data, preference, 0), search)
        ys, xs = full_size_centres(self._job, self._core, rows, columns)
        right_xs = xs - whole_pixels(guide[rows, columns])
        read = functools.partial(read_stored, self._job)
        offsets, weights, misfits, _ = tie_points.measure(read, ys, xs, right_xs, search)
        is_found = weights > 0
        is_tie = np.zeros(guide.shape, bool)
        is_tie[rows[is_found], columns[is_found]] = True
        return _Sought(np.stack([ys, right_xs, offsets, weights, misfits], axis=1)[is_found], len(ys), is_tie)

    def _in_reduced(self, wanted: Array, shift: int, search: TieSearch) -> Array:
        """Seeks some of the `wanted` pixels in the reduced images, around the reduced disparity `shift`.

        Returns:
            For each that was found: its row and column in the reduced chunk, and its offset and disparity at
            full size.
        """
        wanted = wanted & self._has_patch
        if not wanted.any():
            return np.empty((0, 4))
        rows, columns = self._corners(wanted.view(np.uint8), search)
        xs = self._core.left + columns
        read = functools.partial(read_small, self._job)
        found = tie_points.measure(read, self._core.top + rows, xs, xs - shift, search)
        down, across = self._job.plan.factors
        points = np.stack([rows, columns, found.offsets * down, (shift - found.columns) * across], axis=1)
        return np.asarray(points[found.weights > 0])
