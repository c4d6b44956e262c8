"""Images in NetCDF and HDF5 files, with what the CF conventions say of their values and their place."""

import contextlib
import dataclasses
import posixpath
from pathlib import Path
from typing import IO

import numpy as np
from rasterio.crs import CRS
from rasterio.errors import CRSError

from tilestereo.arrays import Array
from tilestereo.errors import InputError
from tilestereo.storage.images import coordinates, netcdf_classic
from tilestereo.storage.images.array_file import StoredArray, axes_of
from tilestereo.storage.images.cf import text_of, with_values
from tilestereo.storage.images.gdal import open_dataset
from tilestereo.storage.images.netcdf_classic import Variable
from tilestereo.storage.paths import Location
from tilestereo.storage.store.georeference import Georeference

_NORTHINGS = ("projection_y_coordinate", "latitude", "grid_latitude")  # as a standard_name
_CRS_ATTRIBUTES = ("crs_wkt", "spatial_ref", "grid_mapping_name")


class NetcdfFile:
    """The header of a NetCDF file of any format, or of a plain HDF5 file."""

    def __init__(self, path: Location, file: IO[bytes], is_classic: bool) -> None:
        """Reads the header from `file`, which is `path` opened, and must stay open."""
        self._path = path
        self._file = file
        if is_classic:
            self._variables, self._attributes = netcdf_classic.read_header(file)
        else:
            from tilestereo.storage.images import hdf5  # slow to import

            self._variables, self._attributes = hdf5.read_header(file)

    def image_names(self) -> list[str]:
        """Returns the names of the variables that have two axes or more, and are no coordinates."""
        lists = [text_of(self._attributes, "coordinates")]
        for variable in self._variables.values():
            lists += [text_of(variable.attributes, name) for name in ("coordinates", "bounds")]
        auxiliary = " ".join(lists).split()
        return [
            name
            for name, (array, _) in self._variables.items()
            if len(array.shape) > 1 and array.dtype.kind in "buif"
            if posixpath.basename(name) not in auxiliary
        ]

    def _near(self, image: str, name: str) -> Variable | None:
        """Returns the variable of that name in an image's group, or else in the root."""
        in_group = self._variables.get(posixpath.join(posixpath.dirname(image), name))
        return in_group or self._variables.get(name)

    def _coordinates(self, variable: Variable | None) -> Array | None:
        """Returns the values of a variable that is a row of numbers, and else None."""
        if variable is None or len(variable.array.shape) != 1 or variable.array.dtype.kind not in "uif":
            return None
        array = with_values(*variable)
        with array.open(self._file) as opened:
            centres: Array = opened[(slice(None),)].astype(np.float64)
        return array.packing.unpacked(centres) if array.packing else centres

    def _crs(self, image: str, mapping: Variable | None) -> str | None:
        """Returns the CRS of an image's grid mapping as WKT. Only GDAL knows CF's own parameters."""
        if mapping is None:
            return None
        with contextlib.suppress(CRSError):
            wkt = text_of(mapping.attributes, "crs_wkt") or text_of(mapping.attributes, "spatial_ref")
            return str(CRS.from_wkt(wkt).to_wkt()) if wkt else self._crs_from_gdal(image)
        return None

    def _crs_from_gdal(self, image: str) -> str | None:
        """Returns the CRS that GDAL finds for an image in a local file."""
        if not isinstance(self._path, Path):
            return None
        part = f'NETCDF:"{{}}":{image}'
        with contextlib.suppress(InputError), open_dataset(self._path.absolute(), image, part) as dataset:
            return str(dataset.crs.to_wkt()) if dataset.crs else None
        return None

    def array(self, image: str, has_both_views: bool) -> StoredArray:
        """Returns one of the images. A map has north at the top, and any other image its first row."""
        variable = self._variables[image]
        array = with_values(*variable)
        axes = axes_of(f"{self._path / image}", array.shape, array.dimensions, has_both_views)
        y, x = (self._near(image, array.dimensions[axis]) for axis in (axes.y, axes.x))
        mapping = self._near(image, text_of(variable.attributes, "grid_mapping") or "spatial_ref")
        northings = self._coordinates(y)
        if y is None or northings is None:
            # GDAL writes from the bottom up, even where it writes no coordinates.
            return dataclasses.replace(array, south_first="GDAL" in self._attributes)
        is_northing = text_of(y.attributes, "standard_name") in _NORTHINGS
        is_northing |= text_of(y.attributes, "units").lower().endswith(("north", "_n"))
        has_crs = mapping is not None and any(name in mapping.attributes for name in _CRS_ATTRIBUTES)
        # rioxarray writes a grid mapping even for a plain image, whose y rises from its top row.
        south_first = bool(northings[0] < northings[-1]) and (is_northing or has_crs)
        eastings = self._coordinates(x)
        place = None
        if eastings is not None and (mapping or is_northing):
            transform = coordinates.transform_of(northings[::-1] if south_first else northings, eastings)
            place = Georeference(self._crs(image, mapping), transform) if transform else None
        return dataclasses.replace(array, south_first=south_first, georeference=place)
