"""Depth and points as arrays in memory, with the values that an exported file would hold."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

import numpy as np

from tilestereo.arrays import Array
from tilestereo.grid import Box
from tilestereo.outputs.export.counts import Counts
from tilestereo.outputs.export.export import judge_depth, values_of
from tilestereo.outputs.export.map_points import cell_centres
from tilestereo.outputs.export.options import ExportOptions
from tilestereo.outputs.export.points import vertices
from tilestereo.outputs.export.values import Values
from tilestereo.outputs.reader import StoreReader
from tilestereo.storage.store.layers import CHUNK

_Warn = Callable[[str], None]


def _strips(shape: tuple[int, int]) -> list[Box]:
    """Returns boxes of whole rows, one for each row of chunks, so that points come in raster order."""
    return Box(0, 0, *shape).cut((CHUNK, shape[1]))


def _depths(values: Values, warn: _Warn) -> Iterator[tuple[Box, Array]]:
    """Yields each strip with its depth. After the last, it raises InputError if the cameras do not fit."""
    counts = Counts()
    for box in _strips(values.shape):
        window = values.window(box)
        counts += window.counts
        yield box, window.values
    judge_depth(values, counts, warn)


def depth(reader: StoreReader, options: Mapping[str, Any], warn: _Warn) -> Array:
    """Returns a match's depth as float32 (y, x), given the options of `export` as Python has them."""
    values, _ = values_of(reader, ExportOptions.of(".tif", layer="depth", **options), warn)
    return np.vstack([strip for _, strip in _depths(values, warn)])


def points(reader: StoreReader, options: Mapping[str, Any], warn: _Warn) -> Array:
    """Returns a match's points as float32 (n, 3), given the options of `export` as Python has them."""
    values, _ = values_of(reader, ExportOptions.of(".ply", **options), warn)
    assert values.cameras is not None
    return np.vstack([vertices(values.cameras, box, strip)["point"] for box, strip in _depths(values, warn)])


def map_points(reader: StoreReader, options: Mapping[str, Any]) -> Array:
    """Returns a surface model's points as float64 (n, 3), given the options of `export`."""
    checked = ExportOptions.of(".ply", is_surface_model=True, **options)
    place = reader.georeference()
    assert place is not None
    parts = []
    for box in _strips(reader.grid.shape):
        layers = reader.layers(box)
        parts.append(cell_centres(place, box, layers["height"], checked.kept(layers)))
    return np.vstack(parts)
