"""An array of a store that can be used as a NumPy array."""

from typing import Any

import numpy as np
from numpy.lib.mixins import NDArrayOperatorsMixin


class StoredLayer(NDArrayOperatorsMixin):
    """A read-only layer. Slices read only their chunks, and anything else reads all of it.

    A bare Zarr array would not do: its `== 0` is just False.
    """

    def __init__(self, array: Any) -> None:
        """Takes a Zarr array, or anything else that whole numbers and rising slices index."""
        self._array = array
        self.shape: tuple[int, ...] = array.shape
        self.dtype = array.dtype
        self.ndim = array.ndim
        self.size = array.size

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> np.ndarray:
        return np.asarray(self._array[...], dtype)

    def __array_ufunc__(self, ufunc: np.ufunc, method: str, *inputs: Any, **options: Any) -> Any:
        if any(isinstance(output, StoredLayer) for output in options.get("out", ())):
            raise ValueError("a store is read-only: change a copy, such as layer[:]")
        loaded = (np.asarray(value) if isinstance(value, StoredLayer) else value for value in inputs)
        return getattr(ufunc, method)(*loaded, **options)

    def __getitem__(self, key: Any) -> Any:
        parts = key if isinstance(key, tuple) else (key,)
        plain = all(type(part) is int or (isinstance(part, slice) and (part.step or 1) > 0) for part in parts)
        return self._array[key] if plain else np.asarray(self)[key]

    def __getattr__(self, name: str) -> Any:
        if name.startswith("_") or not hasattr(np.ndarray, name):
            raise AttributeError(name)
        return getattr(np.asarray(self), name)

    def __len__(self) -> int:
        return self.shape[0]

    def __repr__(self) -> str:
        return f"StoredLayer(shape={self.shape}, dtype={self.dtype})"
