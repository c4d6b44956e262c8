"""A result as an xarray Dataset."""

import json
from collections.abc import Hashable, Mapping
from numbers import Real
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from tilestereo.arrays import Array
from tilestereo.errors import InputError
from tilestereo.outputs.checked_array import CheckedArray
from tilestereo.outputs.memory_reader import MemoryReader
from tilestereo.outputs.reader import StoreReader
from tilestereo.storage.store import georeference
from tilestereo.storage.store.georeference import GRID_MAPPING
from tilestereo.storage.store.layers import Layer

if TYPE_CHECKING:
    import xarray

# The attributes that say what the layers mean, and how they were made. The rest only serve a resumed run.
_KEPT_ATTRIBUTES = ("sign_convention", "vertical_datum", "range", "window", "inputs", "settings", "run")
_OF_THE_LAYERS_TYPE = ("flag_masks", "flag_values")  # as the CF conventions ask


class Axis(NamedTuple):
    """The rows or the columns of a DataArray that was LEFT."""

    name: Hashable
    centres: Array | None = None  # its coordinates, if it has any


def _for_netcdf(value: Any) -> Any:
    """Returns an attribute in a form that NetCDF holds: all but text and plain numbers becomes JSON."""
    are_numbers = isinstance(value, list | tuple) and all(isinstance(each, Real) for each in value)
    return value if are_numbers or isinstance(value, str | Real) else json.dumps(value)


def _layer_attributes(layer: Layer, is_georeferenced: bool) -> dict[str, Any]:
    """Returns a variable's attributes. xarray writes `coordinates` itself."""
    attributes = {name: value for name, value in layer.attributes.items() if name != "coordinates"}
    for name in attributes.keys() & _OF_THE_LAYERS_TYPE:
        attributes[name] = np.array(attributes[name], layer.dtype)
    return attributes | ({"grid_mapping": GRID_MAPPING} if is_georeferenced else {})


def _values(reader: StoreReader, name: str) -> Any:
    """Returns a layer: the very array if it is in memory, and else a Dask array of the store's chunks."""
    if isinstance(reader, MemoryReader):
        return reader.read(name, reader.grid.image)
    from tilestereo.runtime.dask.arrays import lazy_array  # slow to import

    return lazy_array(CheckedArray(reader, name), reader.grid.tile_shape)


def dataset(reader: StoreReader, axes: Mapping[str, Axis]) -> "xarray.Dataset":
    """Returns the layers as variables (y, x), with coordinates and any CRS as rioxarray reads them.

    Args:
        reader: The result.
        axes: Under "y" and "x", those of LEFT. Their names replace these, and their coordinates the map's,
            or else LEFT's rows and columns.

    Raises:
        InputError: xarray is not installed.
    """
    try:
        import xarray
    except ImportError as error:
        raise InputError(f"to_xarray needs the extra tilestereo[xarray]: {error}") from None

    place = reader.georeference()
    names = {axis: axes.get(axis, Axis(axis)).name for axis in "yx"}
    centres = {axis: own.centres for axis, own in axes.items() if own.centres is not None}
    coordinates: dict[Hashable, Any] = {}
    if place:
        for axis, (values, attributes) in georeference.coordinates(place, reader.grid.shape).items():
            coordinates[names[axis]] = (names[axis],), centres.get(axis, values), attributes
        coordinates[GRID_MAPPING] = (), np.int32(0), georeference.as_attributes(place)
    else:
        for number, axis in enumerate("yx"):
            coordinates[names[axis]] = centres.get(axis, np.arange(*reader.window.extent(number)))
    dimensions = tuple(names.values())
    variables = {
        name: (dimensions, _values(reader, name), _layer_attributes(reader.layer(name), bool(place)))
        for name in reader.layer_names
    }
    kept = {name: _for_netcdf(value) for name, value in reader.attributes.items() if name in _KEPT_ATTRIBUTES}
    return xarray.Dataset(variables, coordinates, kept)
