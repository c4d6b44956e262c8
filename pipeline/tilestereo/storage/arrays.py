"""Arrays that users hand over, which may be NumPy's, Dask's or Zarr's."""

import functools
import sys
from typing import TYPE_CHECKING, Any

import numpy as np

from tilestereo.arrays import Array
from tilestereo.storage.probes import VisibilityProbe

if TYPE_CHECKING:
    import zarr


def is_array(candidate: object) -> bool:
    """Returns whether something has a shape and a NumPy type."""
    return hasattr(candidate, "shape") and isinstance(getattr(candidate, "dtype", None), np.dtype)


def is_dask(array: Any) -> bool:
    """Returns whether an array is Dask's, without importing that."""
    return hasattr(array, "dask") and hasattr(array, "numblocks")


def is_portable(array: Any) -> bool:
    """Returns whether another process can read an array without its values being sent there."""
    if "zarr" not in sys.modules:  # it is slow to import, and whoever has such an array has done that
        return False
    import zarr

    return isinstance(array, zarr.Array) and not isinstance(array.store, zarr.storage.MemoryStore)


def loaded(part: Any) -> Array:
    """Returns the result of indexing an array as a NumPy array, with its mask if it has one."""
    if hasattr(part, "compute"):  # a Dask array
        part = part.compute()
    values: Array = part if np.ma.isMaskedArray(part) else np.asarray(part)
    return values


def has_metadata(array: "zarr.Array[Any]") -> bool:
    """Returns whether this process sees a Zarr array. A missing one would read as blank, unnoticed."""
    from zarr.core.sync import sync

    name = "zarr.json" if array.metadata.zarr_format == 3 else ".zarray"
    return bool(sync((array.store_path / name).exists()))


def probe_of(array: "zarr.Array[Any]", name: str) -> VisibilityProbe:
    """Returns the probe that a worker sees a portable array."""
    return VisibilityProbe(f"Zarr array {name}", functools.partial(has_metadata, array))
