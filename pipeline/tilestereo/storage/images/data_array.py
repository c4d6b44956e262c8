"""Input images that are xarray's DataArrays, which name their axes and may say where they lie."""

from typing import Any

import numpy as np
from rasterio.crs import CRS
from rasterio.errors import CRSError

from tilestereo.arrays import Array
from tilestereo.errors import InputError
from tilestereo.python_calls import warn
from tilestereo.settings import Input
from tilestereo.storage.images import coordinates
from tilestereo.storage.images.array import ImageArray
from tilestereo.storage.images.array_file import axes_of, refuse_stack
from tilestereo.storage.store import georeference
from tilestereo.storage.store.georeference import Georeference

# The attributes in which xarray, rioxarray, stackstac and ODC declare a value that is no data.
_NO_DATA_NAMES = ("_FillValue", "missing_value", "nodata", "fill_value", "nodatavals")
_GRID_MAPPING_NAMES = ("spatial_ref", "crs")  # of a coordinate to which no attribute points


def is_data_array(candidate: object) -> bool:
    """Returns whether something is a DataArray, without importing xarray."""
    return all(hasattr(type(candidate), name) for name in ("dims", "coords", "attrs", "variable"))


def axis_names_of(array: Any) -> list[str]:
    """Returns each dimension's name, or "y" or "x" if its coordinate's CF attribute `axis` says so."""
    axes = (str(array[dimension].attrs.get("axis")).lower() for dimension in array.dims)
    return [axis if axis in ("y", "x") else str(name) for axis, name in zip(axes, array.dims, strict=True)]


def _no_data_tag(array: Any) -> float | None:
    """Returns the value that the array declares to be no data. What xarray has decoded is NaN already."""
    for name in _NO_DATA_NAMES:
        values = np.ravel(array.attrs.get(name, []))
        if values.size and values.dtype.kind in "uif":
            return float(values[0])
    return None


def centres_of(image: Any) -> dict[str, Array]:
    """Returns an image's own coordinates under "y" and "x", as far as it is a DataArray that has any."""
    if not is_data_array(image):
        return {}
    axes = axes_of("the array", image.shape, axis_names_of(image), has_both_views=False)
    dimensions = {"y": image.dims[axes.y], "x": image.dims[axes.x]}
    known = {
        axis: np.asarray(image.coords[name]) for axis, name in dimensions.items() if name in image.coords
    }
    return {axis: centres for axis, centres in known.items() if centres.dtype.kind in "uif"}


def _grid_mapping(array: Any, name: str) -> dict[str, Any] | None:
    """Returns the attributes of the array's CF grid mapping, or else makes them from its attribute `crs`."""
    named = array.encoding.get("grid_mapping") or array.attrs.get("grid_mapping")
    for coordinate in named, *_GRID_MAPPING_NAMES:
        if coordinate in array.coords:
            return dict(array.coords[coordinate].attrs)
    if array.attrs.get("crs") is None:
        return None
    try:
        return {"crs_wkt": CRS.from_user_input(array.attrs["crs"]).to_wkt()}
    except CRSError:
        raise InputError(f"{name} has the attribute crs={array.attrs['crs']!r}, which is no CRS") from None


class ImageDataArray(ImageArray):
    """An `Image` in a DataArray. Its rows stay in their order, so that a result lines up with it."""

    def __init__(self, array: Any, name: str, options: Input, colour: bool = False) -> None:
        """Finds the axes by their names, or else as in any array. The arguments are those of `BandImage`.

        Raises:
            InputError: If the array is not an image, or is a stack of several.
        """
        names = axis_names_of(array)
        axes = axes_of(name, array.shape, names, has_both_views=False)
        refuse_stack(name, array.shape, names, axes, options)
        y = array.dims[axes.y]
        x = array.dims[axes.x]
        band = [] if axes.band is None else [array.dims[axes.band]]
        bands_first = axes.band is not None and axes.band < max(axes.y, axes.x)
        order = [*band, y, x] if bands_first else [y, x, *band]
        pixels = array.variable.squeeze([each for each in array.dims if each not in order]).transpose(*order)
        # Without Dask, `data` would load a whole file that xarray has opened lazily.
        values = pixels.data if pixels.chunks else pixels
        super().__init__(values, name, options, colour, _no_data_tag(array), bands_first)
        self.georeference = self._place(_grid_mapping(array, name), centres_of(array))

    def _place(self, mapping: dict[str, Any] | None, centres: dict[str, Array]) -> Georeference | None:
        """Returns the georeference, and warns of a CRS that cannot be kept."""
        if mapping is None:
            return None
        place = coordinates.place_of(mapping, centres.get("y"), centres.get("x"))
        if place is None and georeference.crs_in(mapping):
            warn(f"{self.name} has a CRS but no evenly spaced y and x, so the result is not georeferenced")
        return place
