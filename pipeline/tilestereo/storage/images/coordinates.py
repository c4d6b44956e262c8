"""A raster's affine transform, from the coordinates of its pixels' centres."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from rasterio import Affine

from tilestereo.arrays import Array
from tilestereo.storage.store.georeference import Georeference, crs_in, from_attributes

_UNEVEN = 0.25  # steps by which a coordinate may be off an even grid; float32 ones are coarse


def _step(centres: Array) -> float | None:
    """Returns the step between coordinates, or None unless they are evenly spread."""
    even, step = np.linspace(centres[0], centres[-1], len(centres), retstep=True)
    return float(step) if step and np.abs(centres - even).max() <= _UNEVEN * abs(step) else None


def transform_of(ys: Array, xs: Array) -> Affine | None:
    """Returns the transform of a raster whose rows and columns lie there, or None if they are uneven."""
    down = _step(ys)
    across = _step(xs)
    if not (down and across):
        return None
    return Affine(across, 0, float(xs[0] - across / 2), 0, down, float(ys[0] - down / 2))


def fits(transform: Affine, ys: Array, xs: Array) -> bool:
    """Returns whether a transform puts a raster's rows and columns at these coordinates."""
    off_down = transform.f + transform.e * (np.arange(len(ys)) + 0.5) - ys
    off_across = transform.c + transform.a * (np.arange(len(xs)) + 0.5) - xs
    fits_rows = np.abs(off_down).max() <= _UNEVEN * abs(transform.e)
    return bool(fits_rows and np.abs(off_across).max() <= _UNEVEN * abs(transform.a))


def place_of(mapping: Mapping[str, Any], ys: Array | None, xs: Array | None) -> Georeference | None:
    """Returns the georeference of a raster, given its CF grid mapping's attributes and any coordinates.

    The coordinates come first, as a crop in xarray updates only them.
    """
    stated = from_attributes(mapping)
    if ys is None or xs is None or (stated and fits(stated.transform, ys, xs)):
        return stated
    transform = transform_of(ys, xs)
    return Georeference(crs_in(mapping), transform) if transform else None
