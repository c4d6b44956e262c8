"""Dask arrays for users, who compute them wherever they like."""

from typing import Any

import dask.array
import numpy as np

from tilestereo.grid import Shape


def lazy_array(source: Any, chunks: Shape) -> Any:
    """Returns a Dask array that reads chunks of this shape by slicing `source`, which workers are sent."""
    nothing = np.empty((0, 0), source.dtype)
    return dask.array.from_array(source, chunks, name=False, fancy=False, meta=nothing)
