"""Input images that are Zarr folders: an array, or a group with one image in it, as xarray writes it."""

import base64
import struct
from typing import Any

import zarr

from tilestereo.arrays import Array
from tilestereo.errors import InputError
from tilestereo.settings import Input
from tilestereo.storage.images.array import ImageArray
from tilestereo.storage.images.array_file import chosen_member
from tilestereo.storage.paths import Location
from tilestereo.storage.store import georeference
from tilestereo.storage.store.store import unless_unreadable, zarr_store


def is_zarr(folder: Location) -> bool:
    """Returns whether the folder has the metadata of a Zarr array or group, in format 2 or 3."""
    return any((folder / name).is_file() for name in ("zarr.json", ".zarray", ".zgroup"))


def _open_node(folder: Location) -> Any:
    """Returns the Zarr array or group in a folder, read-only, or raises InputError if it is damaged."""
    with unless_unreadable():
        return zarr.open(store=zarr_store(folder, read_only=True), mode="r")
    raise InputError(f"{folder} is damaged: its Zarr metadata cannot be read")


def _image_folder(folder: Location, view: int | None) -> Location:
    """Returns the folder itself if it is an array, or else that of the image that `chosen_member` picks."""
    node = _open_node(folder)
    if isinstance(node, zarr.Array):
        return folder
    names = [str(name) for name, array in node.arrays() if array.ndim > 1]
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


class ImageZarr(ImageArray):
    """An `Image` in a Zarr folder, with the georeferencing that rioxarray writes beside the array."""

    location: Location  # of the array, even if its group was named
    _keeps_integers = False

    def __init__(
        self, folder: Location, options: Input, colour: bool = False, view: int | None = None
    ) -> None:
        self.location = _image_folder(folder, view).absolute()
        array = self._open_array()
        super().__init__(array, str(folder), options, colour, _no_data_tag(array))
        self._array = None  # each process opens its own, so that no connection is pickled
        grid_mapping = self.location.parent / array.attrs.get("grid_mapping", "spatial_ref")
        if is_zarr(grid_mapping):
            self.georeference = georeference.from_attributes(_open_node(grid_mapping).attrs)

    def _open_array(self) -> Any:
        """Returns the Zarr array, newly opened in this process."""
        return _open_node(self.location)

    def _read_bands(self, array: Any, rows: slice, columns: slice) -> Array:
        """Returns all bands of a window, or raises InputError where a chunk is damaged."""
        with unless_unreadable():
            return super()._read_bands(array, rows, columns)
        raise InputError(f"{self.name} is damaged: rows {rows.start}-{rows.stop - 1} cannot be read")
