"""Stores of surface models with given heights, and rasters to compare them with."""

import functools

import numpy as np
import rasterio
from rasterio import Affine
from rasterio.crs import CRS

from tilestereo.grid import Grid
from tilestereo.runtime.backends import RunOptions
from tilestereo.runtime.call import run_pipeline
from tilestereo.runtime.output import Chunk, OutputStage
from tilestereo.runtime.pipeline import Pipeline
from tilestereo.runtime.plan import RunPlan
from tilestereo.satellite.layers import ELLIPSOID, KIND, CellFlag, layers_of
from tilestereo.storage.store import georeference

UTM = "EPSG:32617"
TRANSFORM = Affine(0.5, 0, 436000, 0, -0.5, 3357800)


def town(shape, seed=0):
    """Returns float32 heights: rolling ground with flat roofs on it."""
    random = np.random.default_rng(seed)
    y, x = np.indices(shape)
    heights = 3 * np.sin(x / 70) + 2 * np.cos(y / 50) - 25
    for _ in range(heights.size // 1500):
        top, left = random.integers(shape)
        rows, columns = random.integers(8, 30, 2)
        heights[top : top + rows, left : left + columns] = random.uniform(-15, 10)
    return heights.astype(np.float32)


def write_heights(path, heights, transform=TRANSFORM, crs=UTM):
    """Writes a GeoTIFF of one band, and returns its path."""
    profile = {"height": heights.shape[0], "width": heights.shape[1], "count": 1, "dtype": heights.dtype}
    with rasterio.open(path, "w", "GTiff", crs=crs, transform=transform, **profile) as file:
        file.units = ["m"]
        file.write(heights, 1)
    return path


def _cut(values, grid, chunk):
    return Chunk({name: layer[grid.core(chunk).slices] for name, layer in values.items()})


class _CopyStage(OutputStage):
    def __init__(self, values, grid, layers):
        super().__init__("copy", grid)
        self.values = values
        self.layers = layers

    def task(self, storage):
        return functools.partial(_cut, self.values, self.grid)

    def task_memory(self):
        return 0


class _GivenSurface(Pipeline):
    """Writes arrays as the layers of a store, with the attributes and the record that `dsm` gives."""

    def __init__(self, values, place, chunk, pairs, datum, names):
        self.values = values
        self.place = place
        self.grid = Grid(values["height"].shape, (chunk, chunk))
        self.pairs = pairs
        self.datum = datum
        self.names = names

    def draft(self):
        return RunPlan(kind=KIND, shape=self.grid.shape, tile=64)

    def stages(self, plan):
        return [_CopyStage(self.values, self.grid, layers_of(self.pairs, self.datum))]

    def attributes(self, plan):
        view = {
            "shape": [800, 810],
            "digest": "0",
            "off_nadir": 12.5,
            "azimuth": 140.0,
            "ground_sample": 0.31,
        }
        dates = ["2015-01-21T16:10:00", None, None]
        return {
            "kind": KIND,
            "vertical_datum": self.datum,
            "resolution": 0.5,
            "settings": {
                "preset": "balanced",
                "dsm": {"geoid": None, "masks": [f"{self.names[0]}.mask", None, None]},
            },
            "inputs": [
                {"name": name, "location": name, "date": date, **view}
                for name, date in zip(self.names, dates, strict=True)
            ],
        }

    def annotate(self, store, plan):
        georeference.write(store, self.place)

    def record(self, plan, stages):
        pair = {
            "angle": 17.25,
            "days_apart": None,
            "metres_per_pixel": 1.02,
            "pointing_shift": [0.4, -1.3],
            "pointing_residual": 0.21,
            "tie_points": 312,
            "tie_heights": [-28.0, -24.0, 9.0],
            "alignment": [0.1, -0.2, 1.5],
            "match": {
                "pending_tiles": 0,
                "pixels": {"all": 9, "unflagged": 9, "no_data": 0, "no_counterpart": 0},
            },
        }
        flags = self.values["flags"]
        return {
            "pairs": [{"images": [1, 2 + index], **pair} for index in range(self.pairs)],
            "left_out": [{"images": [2, 3], "reason": "its views are 2 degrees apart"}],
            "unused_images": [3] if self.pairs == 1 else [],
            "offset_to_reference": None,
            "fit_to_reference": None,
            "images": ["a.tif", "b.tif", "c.tif"],
            "cells": {
                "all": flags.size,
                **{flag.name.lower(): int((flags == flag).sum()) for flag in CellFlag},
            },
        }


def write_model(
    path,
    height,
    transform=TRANSFORM,
    crs=UTM,
    chunk=128,
    pairs=1,
    datum=ELLIPSOID,
    names=("a.tif", "b.tif", "c.tif"),
    **layers,
):
    """Writes a surface model's store, and returns its path. Layers that are not given get plain values."""
    known = np.isfinite(height)
    values = {
        "height": height,
        "flags": np.where(known, CellFlag.MEASURED, CellFlag.NONE),
        "sigma": np.where(known, 0.25, np.nan),
        "ortho": 10 * (height + 40),
        "count": np.where(known, pairs, 0),
        "spread": np.where(known, 0.125, np.nan),
        **layers,
    }
    place = georeference.Georeference(CRS.from_user_input(crs).to_wkt(), transform)
    run_pipeline(_GivenSurface(values, place, chunk, pairs, datum, names), RunOptions(workers=1), path)
    return path
