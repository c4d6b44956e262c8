"""What the attributes of the CF conventions say of an array's values, in NetCDF, HDF5 or Zarr."""

import dataclasses
import math
from collections.abc import Mapping
from typing import Any

import numpy as np

from tilestereo.storage.images.array_file import Packing, StoredArray, Validity


def text_of(attributes: Mapping[str, Any], name: str) -> str:
    """Returns an attribute that is text, or "" if it is missing."""
    value = attributes.get(name, "")
    return value.decode(errors="replace") if isinstance(value, bytes) else str(value)


def _numbers(attributes: Mapping[str, Any], name: str, kinds: str = "uif") -> list[float]:
    """Returns the numbers in an attribute, or none if it is missing or of another of NumPy's kinds."""
    values = np.ravel(attributes.get(name, []))
    return list(values.tolist()) if values.dtype.kind in kinds else []


def with_values(array: StoredArray, attributes: Mapping[str, Any]) -> StoredArray:
    """Returns an array with the sign, the missing values and the packing that its attributes give."""
    scale = _numbers(attributes, "scale_factor") or [1]
    offset = _numbers(attributes, "add_offset") or [0]
    packing = Packing(scale[0], offset[0])
    is_packed = packing != (1, 0)
    is_unsigned = array.dtype.kind == "i" and text_of(attributes, "_Unsigned").lower() == "true"
    dtype = np.dtype(array.dtype.str.replace("i", "u")) if is_unsigned else array.dtype

    def as_stored(numbers: list[float]) -> list[float]:
        return [number % 256**dtype.itemsize for number in numbers] if is_unsigned else numbers

    own_fill = [] if array.fill is None else [array.fill]
    fills = as_stored(_numbers(attributes, "_FillValue") + own_fill + _numbers(attributes, "missing_value"))
    # Limits are in stored numbers. Floats beside packed integers may be meant as values, so are left out.
    kinds = "ui" if is_packed and dtype.kind != "f" else "uif"
    limits = as_stored(_numbers(attributes, "valid_range", kinds))
    lowest = limits[:1] or as_stored(_numbers(attributes, "valid_min", kinds)) or [-math.inf]
    highest = limits[1:] or as_stored(_numbers(attributes, "valid_max", kinds)) or [math.inf]
    validity = Validity(lowest[0], highest[0], frozenset(fills) - frozenset(fills[:1]))
    return dataclasses.replace(
        array,
        dtype=dtype,
        fill=float(fills[0]) if fills else None,
        validity=None if validity == Validity() else validity,
        packing=packing if is_packed else None,
    )
