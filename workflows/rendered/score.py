"""Scores a surface model of a rendered scene against the truth, where it lies and with no registration."""

from pathlib import Path
from typing import NamedTuple

import numpy as np

from rendered import cameras
from rendered.site import Site
from tilestereo.arrays import Array
from tilestereo.outputs.heights.surface import Surface
from tilestereo.satellite.layers import CellFlag
from tilestereo.storage.paths import location

_BESIDE = 8  # ground samples from a wall, a shore or a cloud within which the ground is not open
_RIGHT = 2  # ground samples: the greatest error of a right height, which is 1 m at 0.5 m
_FITS = 3  # of the offset, each without the outliers of the one before
_OUTLIER = 6  # median residuals, which is four standard deviations
_STEP = 0.25  # ground samples, for the truth's derivatives


class Cells(NamedTuple):
    """A whole surface model in memory. Each array is (y, x)."""

    crs: str | None
    x: Array  # of the cells' centres
    y: Array
    layers: dict[str, Array]  # as float32


class Cover(NamedTuple):
    """What became of the cells of one kind. Shares are percentages of them all."""

    cells: int
    measured: float
    filled: float
    right: float  # with a height within two ground samples
    wrong: float  # with another height
    bias: float  # m: the mean error with its sign, over all those with a height
    median_error: float
    largest_error: float
    within_2_sigma: float  # % of those with a sigma


class Score(NamedTuple):
    """A model's errors, over the cells that at least two images show."""

    # The model's offset in metres east, north and up: that which best explains the errors on open ground.
    offset: Array
    clear: Cover  # all but the lake and the cloud
    open_ground: Cover  # the same, less the buildings, and the ground beside any of the three
    lake: Cover
    cloud: Cover  # the ground that it hides in any view


def read_cells(model: Path, step: int = 1) -> Cells:
    """Reads every `step`th row and column of a store, or of a raster file of heights."""
    surface = Surface.open(location(model))
    rows, columns = np.meshgrid(*(np.arange(0, side, step) for side in surface.grid.shape), indexing="ij")
    layers = {name: np.empty(rows.shape, np.float32) for name in surface.layer_names}
    for chunk in range(len(surface.grid)):
        core = surface.grid.core(chunk)
        target = tuple(slice(-(-part.start // step), -(-part.stop // step)) for part in core.slices)
        for name, values in layers.items():
            values[target] = surface.chunk(name, chunk)[-core.top % step :: step, -core.left % step :: step]
    a, b, c, d, e, f = surface.place.transform[:6]
    x = a * (columns + 0.5) + b * (rows + 0.5) + c
    y = d * (columns + 0.5) + e * (rows + 0.5) + f
    return Cells(surface.place.crs, x, y, layers)


def _cover(where: Array, error: Array, layers: dict[str, Array], tolerance: float) -> Cover:
    """Sums up the cells of a mask."""

    def share(part: Array, whole: Array = where) -> float:
        return float(100 * np.mean(part[whole])) if whole.any() else np.nan

    size = np.abs(error)
    known = size[where & np.isfinite(size)]
    flags = layers.get("flags", np.where(np.isnan(size), CellFlag.NONE, CellFlag.MEASURED))
    sigma = layers.get("sigma", np.full(size.shape, np.nan))
    return Cover(
        cells=int(where.sum()),
        measured=share(flags == CellFlag.MEASURED),
        filled=share(flags == CellFlag.FILLED),
        right=share(size <= tolerance),
        wrong=share(size > tolerance),
        bias=float(np.nanmean(error[where])) if known.size else np.nan,
        median_error=float(np.median(known)) if known.size else np.nan,
        largest_error=float(known.max()) if known.size else np.nan,
        within_2_sigma=share(size <= 2 * sigma, where & np.isfinite(sigma)),
    )


def _offset(site: Site, x: Array, y: Array, error: Array) -> Array:
    """Fits error = up - east * slope in x - north * slope in y, at (n,) points in the site's CRS."""
    step = _STEP * site.scene.ground_sample
    by_x = (site.height(x + step, y) - site.height(x - step, y)) / (2 * step)
    by_y = (site.height(x, y + step) - site.height(x, y - step)) / (2 * step)
    terms = np.column_stack([-by_x, -by_y, np.ones(len(x))])
    kept = np.ones(len(x), bool)
    for _ in range(_FITS):
        offset: Array = np.linalg.lstsq(terms[kept], error[kept])[0]
        residual = np.abs(error - terms @ offset)
        kept = residual <= _OUTLIER * np.median(residual)
    return offset


def score(site: Site, model: Path, step: int = 1) -> Score:
    """Scores every `step`th row and column of a store, or of a raster file of heights above the ellipsoid."""
    cells = read_cells(model, step)
    x, y = cameras.reproject(cells.crs, site.crs, cells.x, cells.y)
    truth = site.at(x, y)
    error = cells.layers["height"] - truth.height
    in_stereo = truth.seen >= 2
    clear = in_stereo & ~truth.lake & ~truth.cloud
    is_open = clear & ~site.is_beside_feature(x, y, _BESIDE * site.scene.ground_sample)
    tolerance = _RIGHT * site.scene.ground_sample
    fitted = is_open & np.isfinite(error)
    masks = clear, is_open, in_stereo & truth.lake & ~truth.cloud, in_stereo & truth.cloud
    return Score(
        _offset(site, x[fitted], y[fitted], error[fitted]),
        *(_cover(mask, error, cells.layers, tolerance) for mask in masks),
    )
