"""Input images that are Zarr folders: an array, or a group with one image in it, as xarray writes it."""

import base64
import contextlib
import struct
from collections.abc import Iterator
from typing import Any

import numpy as np
import zarr

from tilestereo.arrays import Array
from tilestereo.errors import InputError
from tilestereo.settings import Input
from tilestereo.storage import arrays
from tilestereo.storage.images import coordinates
from tilestereo.storage.images.array import BandReader
from tilestereo.storage.images.array_file import ImageArrayFile, StoredArray, chosen_member
from tilestereo.storage.images.cf import with_values
from tilestereo.storage.paths import Location, seems_file
from tilestereo.storage.probes import VisibilityProbe
from tilestereo.storage.store import georeference
from tilestereo.storage.store.georeference import Georeference
from tilestereo.storage.store.store import unless_unreadable
from tilestereo.storage.store.zarr_stores import zarr_store


def is_zarr(folder: Location) -> bool:
    """Returns whether the folder has the metadata of a Zarr array or group, in format 2 or 3."""
    return any(seems_file(folder / name) for name in ("zarr.json", ".zarray", ".zgroup"))


def _open_node(folder: Location) -> Any:
    """Returns the Zarr array or group in a folder, read-only, or raises InputError if it is damaged."""
    with unless_unreadable():
        return zarr.open(store=zarr_store(folder, any_format=True), mode="r")
    raise InputError(f"{folder} is damaged: its Zarr metadata cannot be read")


def _image_folder(folder: Location, view: int | None) -> Location:
    """Returns the folder itself if it is an array, or else that of the image that `chosen_member` picks."""
    node = _open_node(folder)
    if isinstance(node, zarr.Array):
        return folder
    members = dict(node.arrays())
    auxiliary = " ".join(str(each.attrs.get("coordinates", "")) for each in [node, *members.values()]).split()
    names = [str(name) for name, array in members.items() if array.ndim > 1 and name not in auxiliary]
    return folder / chosen_member(folder, names, None, view)


def _no_data_tag(array: "zarr.Array[Any]") -> float | None:
    """Returns the array's `_FillValue`, as xarray writes it, or None.

    Zarr's own fill value is 0 unless someone chose another, so it counts only where xarray set it.
    """
    attributes: dict[str, Any] = dict(array.attrs)
    is_xarray_format_2 = "_ARRAY_DIMENSIONS" in attributes
    tag = attributes.get("_FillValue", array.fill_value if is_xarray_format_2 else None)
    if isinstance(tag, str):  # how xarray writes a float in format 3
        (tag,) = struct.unpack("<d", base64.b64decode(tag))
    return None if tag is None else float(tag)


def _dimensions(array: Any) -> tuple[str, ...]:
    """Returns the names of an array's axes, or nothing if it has none."""
    names = array.attrs.get("_ARRAY_DIMENSIONS") or getattr(array.metadata, "dimension_names", None)
    return tuple(name or "" for name in names or ())


def _beside(folder: Location, name: str) -> Any:
    """Returns the array of that name in the same group as the one in `folder`, or None."""
    return _open_node(folder.parent / name) if is_zarr(folder.parent / name) else None


def _centres(folder: Location, name: str, length: int) -> Array | None:
    """Returns the coordinates along one axis of the array in `folder`, if it has any."""
    variable = _beside(folder, name)
    if isinstance(variable, zarr.Array) and variable.shape == (length,) and variable.dtype.kind in "uif":
        with unless_unreadable():
            return np.asarray(variable[:], np.float64)
    return None


class ImageZarr(ImageArrayFile):
    """An `Image` in a Zarr folder, with the georeferencing that rioxarray writes beside the array."""

    _harm = "damaged"

    def __init__(
        self, folder: Location, options: Input, colour: bool = False, view: int | None = None
    ) -> None:
        own_folder = _image_folder(folder, view)
        array = _open_node(own_folder)
        stored = StoredArray(
            contextlib.nullcontext,  # `_open_bands` needs no open file
            array.shape,
            array.dtype,
            _dimensions(array),
            chunks=array.chunks,
            fill=_no_data_tag(array),
        )
        member = None if own_folder == folder else own_folder.name
        self.location = own_folder.absolute()
        super().__init__(folder, member, with_values(stored, array.attrs), options, colour, view)
        self.georeference = self._place(array.attrs.get("grid_mapping", "spatial_ref"))

    def _place(self, grid_mapping: str) -> Georeference | None:
        """Returns the georeference, if the array's group has this grid mapping."""
        mapping = _beside(self.location, grid_mapping)
        if mapping is None:
            return None
        names = self._array.dimensions
        if not names:
            return georeference.from_attributes(mapping.attrs)
        ys = _centres(self.location, names[self._axes.y], self.shape[0])
        xs = _centres(self.location, names[self._axes.x], self.shape[1])
        return coordinates.place_of(mapping.attrs, ys, xs)

    def probes(self) -> list[VisibilityProbe]:
        """Returns a probe of the array."""
        return [VisibilityProbe(f"Zarr array {self.name}", self._has_metadata)]

    def _has_metadata(self) -> bool:
        """Returns whether this process sees the array."""
        return arrays.has_metadata(_open_node(self.location))

    @contextlib.contextmanager
    def _open_bands(self) -> Iterator[BandReader]:
        """Yields a function that reads all bands of a window. No connection outlives it, or is pickled."""
        array = _open_node(self.location)
        yield lambda rows, columns: self._read_bands(array, rows, columns)
