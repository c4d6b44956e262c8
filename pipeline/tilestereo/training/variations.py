"""Varies a pair at random, and keeps its truth true."""

import math
from typing import NamedTuple

import numpy as np
from scipy import ndimage

from tilestereo.arrays import Array
from tilestereo.training import scenes


class Views(NamedTuple):
    """A pair in any units, with NaN for no data, and LEFT's true disparities."""

    left: Array
    right: Array
    truth: Array

    def mirrored(self) -> "Views":
        """Returns the pair's mirror image, in which the other side is nearer."""
        return Views(self.left[:, ::-1], self.right[:, ::-1], -self.truth[:, ::-1])

    def upside_down(self) -> "Views":
        """Returns the pair with its rows reversed."""
        return Views(*(values[::-1] for values in self))


def photographed(views: Views, kind: scenes.Kind, rng: np.random.Generator) -> Views:
    """Returns linear light as a camera records it. What had no data has none."""
    recorded = scenes.photograph(np.nan_to_num(views.left), np.nan_to_num(views.right), kind, rng)
    left, right = (
        np.where(np.isnan(light), np.float32(np.nan), grey)
        for light, grey in zip(views, recorded, strict=False)
    )
    return Views(left, right, views.truth)


def _smooth_field(shape: tuple[int, ...], spacing: float, rng: np.random.Generator) -> Array:
    """Returns float32 noise with a standard deviation near 1, which varies over about `spacing` px."""
    nodes = rng.normal(size=np.ceil(np.divide(shape, spacing)).astype(int) + 1).astype(np.float32)
    # A spline is separable, so each axis is enlarged by a small matrix.
    down, across = (
        ndimage.zoom(np.eye(count, dtype=np.float32), (side / count, 1), mode="nearest")
        for side, count in zip(shape, nodes.shape, strict=True)
    )
    field: Array = np.einsum("yj,xj->yx", np.einsum("yi,ij->yj", down, nodes), across)
    return field


def tilt(shape: tuple[int, ...], rng: np.random.Generator) -> Array:
    """Returns a random plane of disparities, in px."""
    height, width = shape
    rows, columns = np.ogrid[-height // 2 : height // 2, -width // 2 : width // 2]
    plane: Array = rng.normal(0, 0.04) * columns + rng.normal(0, 0.05) * rows + rng.uniform(-1, 1)
    return plane


def relief(shape: tuple[int, ...], rng: np.random.Generator) -> Array:
    """Returns gentle hills, in px of disparity. Without them, a network learns that all surfaces are flat."""
    spacing = rng.uniform(10, 50)
    return _smooth_field(shape, spacing, rng) * spacing * math.exp(rng.uniform(-5.8, -3.8))


def _resampled(grey: Array, places: Array) -> Array:
    """Returns a cubic spline through `grey` at some rows and columns, and NaN beside missing data."""
    # A spline's prefilter would spread a NaN over its whole row.
    known = grey[np.isfinite(grey)]
    whole = np.nan_to_num(grey, nan=known.mean() if known.size else 0)
    resampled: Array = ndimage.map_coordinates(whole, places, mode="nearest")
    is_missing = ndimage.map_coordinates(grey, places, order=1, cval=np.nan)
    resampled[np.isnan(is_missing)] = np.nan
    return resampled


def warped(views: Views, shifts: Array) -> Views:
    """Returns a pair in which RIGHT's pixels show what lay `shifts` further right, with the new truth."""
    rows, columns = np.indices(shifts.shape)
    right = _resampled(views.right, np.array([rows, columns + shifts]))
    before = columns - np.nan_to_num(views.truth)
    met = before
    for _ in range(3):  # solves met + shifts[met] = before
        met = before - shifts[rows, np.rint(met).astype(int).clip(0, shifts.shape[1] - 1)]
    met[np.isnan(views.truth)] = np.nan
    return Views(views.left, right, (columns - met).astype(np.float32))


def rescaled(views: Views, down: float, across: float) -> Views:
    """Returns a pair that is enlarged by a factor along each axis. Factors under 0.7 would alias."""
    height, width = views.left.shape
    rows = np.arange(int((height - 1) * down) + 1) / down
    columns = np.arange(int((width - 1) * across) + 1) / across
    places = np.array(np.meshgrid(rows, columns, indexing="ij"))
    # The nearest truth, since a mean across an edge in depth is on neither surface.
    truth = ndimage.map_coordinates(views.truth, places, order=0) * np.float32(across)
    return Views(_resampled(views.left, places), _resampled(views.right, places), truth)


def with_gaps(views: Views, rng: np.random.Generator) -> Views:
    """Returns a pair in which a few blobs and bands of each view have no data."""
    gapped = []
    for grey in views.left, views.right:
        rows, columns = np.ogrid[: grey.shape[0], : grey.shape[1]]
        for _ in range(rng.integers(3)):
            top, left = rng.uniform(0, grey.shape)
            half_height, half_width = np.exp(rng.uniform(0, 5, 2))
            is_gap = np.hypot((rows - top) / half_height, (columns - left) / half_width) < 1
            grey = np.where(is_gap, np.float32(np.nan), grey)
        gapped.append(grey)
    return Views(gapped[0], gapped[1], views.truth)
