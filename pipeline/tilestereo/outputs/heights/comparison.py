"""Scoring a surface model against a reference surface, on the reference's grid."""

import contextlib
import dataclasses
import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from tilestereo.arrays import Array
from tilestereo.errors import InputError
from tilestereo.grid import Box, Grid
from tilestereo.outputs.heights.registration import Patch, Shift, register
from tilestereo.outputs.heights.surface import Surface, cell_steps
from tilestereo.outputs.heights.tally import HeightTally
from tilestereo.satellite.layers import CellFlag
from tilestereo.storage.images.truth import open_raster
from tilestereo.storage.paths import Location
from tilestereo.storage.store.georeference import Georeference, regridded

REACH = 20.0  # m; the longest shift along the reference's rows, and along its columns

_MOST_REACH = 1024  # cells, which bounds the memory for a reference finer than 2 cm
_WINDOW = 512  # cells on a side of what is scored at once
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


class Comparison:
    """A surface model, registered to a reference. Construction raises InputError if they do not overlap.

    Attributes:
        shift: What brings the model onto the reference, in the reference's cells.
    """

    def __init__(self, model: Surface, reference: Surface, scoring: Scoring) -> None:
        self._model = model
        self._reference = reference
        self._scoring = scoring
        self._place = Georeference(reference.place.crs or model.place.crs, reference.place.transform)
        self._extent = model.extent_on(self._place)
        overlap = self._extent.clipped(reference.grid.image)
        if not overlap.area:
            raise InputError(f"{model.name} and {reference.name} do not overlap on the map")
        self._steps = cell_steps(self._place, overlap)
        self._inner = self._inside_border()
        self.shift = self._registration() if scoring.register else Shift()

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

    def _scored_windows(self, area: Box, mask: Location | None) -> Iterator[tuple[Box, Array]]:
        """Yields each window of an area with the reference's heights, which are NaN outside the mask."""
        with contextlib.ExitStack() as files:
            if mask is not None:
                shape = self._reference.grid.shape
                read_mask = files.enter_context(open_raster(mask, shape, "the reference"))
                whole = _windows(self._reference.grid.image, _WINDOW)
                white = max(np.nanmax(read_mask(*box.slices), initial=0) for box in whole)
                if not white:
                    raise InputError(f"the mask {mask} is black all over, so there is nothing to score")
            for box in _windows(area, _WINDOW):
                heights = self._reference.heights(box)
                if mask is not None:
                    heights[read_mask(*box.slices) != white] = np.nan
                yield box, heights

    def scores(self, mask: Location | None = None) -> dict[str, Any]:
        """Returns the scores of `HeightTally`, with the keys that docs/guide/evaluate.md lists.

        Args:
            mask: An image of the reference's size, which is white where cells are to be scored.

        Raises:
            InputError: There is no cell to score, or the model has a height in none.
        """
        is_whole = self._scoring.whole_reference
        area = self._inner if is_whole else self._inner.clipped(self._moved(self._extent, 1))
        names = [name for name in ("height", "sigma", "flags") if name in self._model.layer_names]
        tally = HeightTally()
        measured = HeightTally()
        covered = 0
        for box, reference in self._scored_windows(area, mask):
            model = self._model.at_centres(self._place, self._moved(box, -1), names)
            covered += int(np.count_nonzero(model["inside"]))
            if not is_whole:
                reference[~model["inside"]] = np.nan
            heights = model["height"] + np.float32(self.shift.up)
            tally.add(heights, reference, model.get("sigma"))
            if "flags" in model:
                heights[model["flags"] != CellFlag.MEASURED] = np.nan
                measured.add(heights, reference, model.get("sigma"))
        self._check_something_scored(tally, mask)
        east, north = np.array([self.shift.rows, self.shift.columns]) @ self._steps + 0.0  # never -0.0
        shift = {"east": float(east), "north": float(north), "up": self.shift.up}
        return {
            "heights_above": self._model.datum,
            "cells": tally.cells,
            "reference_covered": 100 * covered / self._inner.area,
            **tally.scores(),
            "shift": shift if self._scoring.register else None,
            "measured": measured.scores() if "flags" in names else None,
        }

    def _check_something_scored(self, tally: HeightTally, mask: Location | None) -> None:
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
