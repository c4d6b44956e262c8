"""What the attributes of the CF conventions say of an array's values, in NetCDF, HDF5 or Zarr."""

import dataclasses
from collections.abc import Mapping
from typing import Any

import numpy as np

from tilestereo.storage.images.array_file import Packing, StoredArray


def text_of(attributes: Mapping[str, Any], name: str) -> str:
    """Returns an attribute that is text, or "" if it is missing."""
    value = attributes.get(name, "")
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)


def _number(attributes: Mapping[str, Any], *names: str) -> float | None:
    """Returns the first of the named attributes that is a number, or None."""
    for name in names:
        values = np.ravel(attributes.get(name, []))
        if values.size and values.dtype.kind in "uif":
            return float(values[0])
    return None


def with_values(array: StoredArray, attributes: Mapping[str, Any]) -> StoredArray:
    """Returns an array with the sign, the fill value and the packing that its attributes give."""
    stated_fill = _number(attributes, "_FillValue", "missing_value")
    fill = array.fill if stated_fill is None else stated_fill
    if array.dtype.kind == "i" and text_of(attributes, "_Unsigned").lower() == "true":
        array = dataclasses.replace(array, dtype=np.dtype(array.dtype.str.replace("i", "u")))
        fill = fill and fill % 256**array.dtype.itemsize
    scale = _number(attributes, "scale_factor")
    packing = Packing(1 if scale is None else scale, _number(attributes, "add_offset") or 0)
    return dataclasses.replace(array, fill=fill, packing=None if packing == (1, 0) else packing)
