"""Scoring a surface model against a reference surface, on the reference's grid."""

import contextlib
import dataclasses
import functools
import math
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from tilestereo.arrays import Array
from tilestereo.errors import InputError
from tilestereo.grid import Box, Grid
from tilestereo.outputs.heights.registration import TOLERANCE, Patch, Shift, register
from tilestereo.outputs.heights.surface import Surface, cell_steps
from tilestereo.outputs.heights.tally import HeightTally
from tilestereo.outputs.numbers import check_number
from tilestereo.outputs.workers import Workers
from tilestereo.satellite.layers import CellFlag
from tilestereo.storage.images.raster import Image
from tilestereo.storage.images.truth import as_mask, open_values
from tilestereo.storage.store.georeference import Georeference, regridded

REACH = 20.0  # m; the longest shift along the reference's rows, and along its columns

_NEAR_THE_REACH = 0.95
_MANY_ZEROS = 0.005  # of the scored cells; ground near sea level has fewer by chance
_MOST_REACH = 1024  # cells, which bounds the memory for a reference finer than 2 cm
_WINDOW = 512  # cells on a side of what is scored at once
_TASK = 4 * _WINDOW  # of what one task scores, whose result has two histograms
_PATCH = 256  # the same for the registration's sample
_SAMPLE_CELLS = 2**20  # with a reference, at which that sample is enough
_SAMPLE_VALUES = 2**23  # of the model around them, at which it is full


@dataclasses.dataclass(frozen=True)
class Scoring:
    """How a surface model is scored. Construction raises InputError for a bad value.

    Attributes:
        border: The metres along each edge of the reference that are left out.
        register: Whether to shift the model onto the reference first.
        whole_reference: Whether the reference's cells beyond the model's grid count, as holes.
    """

    border: float = 0
    register: bool = True
    whole_reference: bool = False

    def __post_init__(self) -> None:
        check_number("--border", self.border, may_be_none=False)
        if not 0 <= self.border < math.inf:
            raise InputError(f"--border must be 0 or more metres, not {self.border:g}")

    def given_options(self) -> list[str]:
        """Returns the command line's names for those values that are not the default."""
        given = {
            "--border": self.border,
            "--no-register": not self.register,
            "--whole-reference": self.whole_reference,
        }
        return [name for name, value in given.items() if value]


def _windows(area: Box, side: int) -> list[Box]:
    """Cuts a box along the multiples of `side`, in raster order."""
    grid = Grid((area.bottom, area.right), (side, side))
    return [grid.core(tile).clipped(area) for tile in grid.touching(area)] if area.area else []


@contextlib.contextmanager
def _finding_white(mask: Image) -> Iterator[Callable[[Box], float]]:
    """Is the job that returns the brightest value in a window of a mask."""
    with open_values(mask) as read:
        yield lambda box: float(np.nanmax(read(*box.slices), initial=0))


@dataclasses.dataclass
class _Tallies:
    """The errors in a part of the reference."""

    all: HeightTally = dataclasses.field(default_factory=HeightTally)
    measured: HeightTally = dataclasses.field(default_factory=HeightTally)  # with filled cells as holes
    covered: int = 0  # cells that lie under the model's grid
    zeros: Counter[str] = dataclasses.field(default_factory=Counter)  # `_doubtful_zeros`, by surface


def _doubtful_zeros(heights: Array, other: Array, is_scored: Array) -> int:
    """Counts the scored cells where a surface is exactly 0, and the other one does not bear that out."""
    return int(np.count_nonzero(is_scored & (heights == 0) & ~(np.abs(other) <= TOLERANCE)))


class Comparison:
    """A surface model, registered to a reference. Construction raises InputError if they do not overlap.

    Attributes:
        shift: What brings the model onto the reference, in the reference's cells.
        sources: What a worker must see.
    """

    def __init__(self, model: Surface, reference: Surface, scoring: Scoring, workers: Workers) -> None:
        self._model = model
        self._reference = reference
        self._scoring = scoring
        self._place = Georeference(reference.place.crs or model.place.crs, reference.place.transform)
        self._extent = model.extent_on(reference)
        overlap = self._extent.clipped(reference.grid.image)
        if not overlap.area:
            raise InputError(f"{model.name} and {reference.name} do not overlap on the map")
        self._steps = cell_steps(self._place, overlap)
        self._inner = self._inside_border()
        self._workers = workers
        self.sources = [model.source, reference.source]
        workers.require(self.sources)
        self.shift = (
            workers.map("registration", Comparison._registration, [self])[0] if scoring.register else Shift()
        )

    def __getstate__(self) -> dict[str, Any]:
        """A worker gets all but the workers."""
        return {name: value for name, value in vars(self).items() if name != "_workers"}

    def _in_cells(self, metres: float) -> Array:
        """Returns a length in the reference's rows, and in its columns."""
        cells: Array = np.round(metres / np.hypot(*self._steps.T), 6)
        return cells

    def _inside_border(self) -> Box:
        """Returns the reference's cells whose centres lie inside the border."""
        rows, columns = np.ceil(self._in_cells(self._scoring.border) - 0.5).astype(int).tolist()
        inner = self._reference.grid.image.grown(-rows, -columns)
        if not inner.area:
            raise InputError(
                f"a border of {self._scoring.border:g} m leaves nothing of {self._reference.name}"
            )
        return inner

    def _registration(self) -> Shift:
        """Registers the model on patches from all over the overlap, or on all of it if it is small."""
        rows, columns = np.minimum(self._in_cells(REACH), _MOST_REACH).astype(int).tolist()
        boxes = _windows(self._extent.grown(rows, columns).clipped(self._reference.grid.image), _PATCH)
        patches = []
        cells = 0
        values = 0
        for index in np.random.default_rng(0).permutation(len(boxes)):
            reference = self._reference.heights(boxes[index])
            if np.isnan(reference).all():
                continue
            model = self._model.at_centres(self._place, boxes[index].grown(rows, columns))["height"]
            if np.isnan(model).all():
                continue
            patches.append(Patch(reference, model))
            cells += int(np.count_nonzero(np.isfinite(reference)))
            values += (_PATCH + 2 * rows) * (_PATCH + 2 * columns)
            if cells >= _SAMPLE_CELLS or values >= _SAMPLE_VALUES:
                break
        return register(patches, (rows, columns)) if patches else Shift()

    def _moved(self, box: Box, sign: int) -> Box:
        """Returns a box of the reference's grid, moved by the shift (1) or against it (-1)."""
        rows = sign * self.shift.rows
        columns = sign * self.shift.columns
        return Box(box.top + rows, box.left + columns, box.bottom + rows, box.right + columns)

    def _tallies(self, area: Box, is_scored: Array | None) -> _Tallies:
        """Scores an area of the reference: all of it, or where a (y, x) bool array is true."""
        names = [name for name in ("height", "sigma", "flags") if name in self._model.layer_names]
        tallies = _Tallies()
        for box in _windows(area, _WINDOW):
            reference = self._reference.heights(box)
            if is_scored is not None:
                reference[~is_scored[box.within(area)]] = np.nan
            model = self._model.at_centres(self._place, self._moved(box, -1), names)
            tallies.covered += int(np.count_nonzero(model["inside"]))
            if not self._scoring.whole_reference:
                reference[~model["inside"]] = np.nan
            known = np.isfinite(reference)
            tallies.zeros[self._reference.name] += _doubtful_zeros(reference, model["height"], known)
            tallies.zeros[self._model.name] += _doubtful_zeros(model["height"], reference, known)
            heights = model["height"] + np.float32(self.shift.up)
            tallies.all.add(heights, reference, model.get("sigma"))
            if "flags" in model:
                heights[model["flags"] != CellFlag.MEASURED] = np.nan
                tallies.measured.add(heights, reference, model.get("sigma"))
        return tallies

    @contextlib.contextmanager
    def _tallying(self, mask: Image | None, white: float) -> Iterator[Callable[[Box], _Tallies]]:
        """Is the job that scores an area where the mask is `white`."""
        with open_values(mask) if mask else contextlib.nullcontext() as read:
            yield lambda area: self._tallies(area, read(*area.slices) == white if read else None)

    def _white(self, mask: Image) -> float:
        """Returns a mask's brightest value, or raises InputError if that is black."""
        job = functools.partial(_finding_white, mask)
        white = max(
            self._workers.map_windows("mask", job, _windows(self._reference.grid.image, _TASK), [mask])
        )
        if not white:
            raise InputError(f"the mask {mask.name} is black all over, so there is nothing to score")
        return white

    def scores(self, mask_source: Any, warn: Callable[[str], None]) -> dict[str, Any]:
        """Returns the scores of `HeightTally`, with the keys that docs/guide/evaluate.md lists.

        Args:
            mask_source: An image of the reference's size, which is white where cells are to be scored.
            warn: Is told of what makes the scores doubtful.

        Raises:
            InputError: There is no cell to score, or the model has a height in none.
        """
        mask = (
            None if mask_source is None else as_mask(mask_source, self._reference.grid.shape, "the reference")
        )
        job = functools.partial(self._tallying, mask, self._white(mask) if mask else 0)
        area = (
            self._inner
            if self._scoring.whole_reference
            else self._inner.clipped(self._moved(self._extent, 1))
        )
        sources = [*self.sources, mask] if mask else self.sources
        total = _Tallies()
        for _, part in self._workers.each_window("scoring", job, _windows(area, _TASK), sources):
            total.all.merge(part.all)
            total.measured.merge(part.measured)
            total.covered += part.covered
            total.zeros += part.zeros
        tally = total.all
        self._check_something_scored(tally, mask)
        east, north = np.array([self.shift.rows, self.shift.columns]) @ self._steps + 0.0  # never -0.0
        if max(abs(east), abs(north)) >= _NEAR_THE_REACH * REACH:
            warn(f"the shift is at its limit of {REACH:g} m, so the model may lie further off")
        for name, zeros in sorted(total.zeros.items()):
            if zeros >= _MANY_ZEROS * tally.cells:
                warn(
                    f"{name} is exactly 0 in {100 * zeros / tally.cells:.1f} % of the scored cells, which "
                    "count as heights: if 0 means no data, run `gdal_edit -a_nodata 0` on it"
                )
        shift = {"east": float(east), "north": float(north), "up": self.shift.up}
        return {
            "heights_above": self._model.datum,
            "cells": tally.cells,
            "reference_covered": 100 * total.covered / self._inner.area,
            **tally.scores(),
            "shift": shift if self._scoring.register else None,
            "measured": total.measured.scores() if "flags" in self._model.layer_names else None,
        }

    def _check_something_scored(self, tally: HeightTally, mask: Image | None) -> None:
        """Raises InputError unless some scored cell has a height in both surfaces."""
        limits = {"the border": self._scoring.border, "the mask": mask}
        within = " and ".join(name for name, is_given in limits.items() if is_given)
        where = f" inside {within}" if within else ""
        if not tally.cells:
            raise InputError(f"{self._reference.name} has no height where {self._model.name} lies{where}")
        if not tally.with_height:
            raise InputError(f"{self._model.name} has no height where {self._reference.name} has one{where}")

    def reference_on_model(self, box: Box) -> Array:
        """Returns (y, x) heights of the reference at a box of the model's cells, with the shift undone."""
        place = regridded(self._place, (-self.shift.rows, -self.shift.columns))
        moved = dataclasses.replace(self._reference, place=place)
        heights: Array = moved.at_centres(self._model.place, box)["height"] - np.float32(self.shift.up)
        return heights
