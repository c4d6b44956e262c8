"""Writes a scene's images block by block, and knows its truth."""

import functools
import math
import warnings
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import numpy as np
import rasterio
from numpy.typing import ArrayLike
from rasterio.crs import CRS
from rasterio.errors import NotGeoreferencedWarning
from rasterio.rpc import RPC
from rasterio.transform import Affine

from rendered import cameras, kernels
from rendered.landscape import Landscape
from rendered.scene import Scene
from tilestereo.arrays import Array

Rays = Callable[[Array, Array], Array]  # from rows and columns to (..., 6), as `kernels.trace` takes them

_TILE = 256  # px; the rays between a tile's corners are interpolated
_HALO = 3  # px, for the blur
_BLUR = 0.55  # px: the standard deviation of the optics' blur
_FULL_LIGHT = 2000  # counts from white ground in the sun
_HAZE = 120  # counts
_NOISE = 4  # counts: the standard deviation
_GAINS = 1, 0.92, 1.06  # of the views in turn
_TRUTH_SPAN = 1.3  # the side of the truth's file over the scene's
_THIN_CLOUD = 0.01  # the opacity from which the ground counts as covered


class Truth(NamedTuple):
    """What is at some points of the ground."""

    height: Array  # m above the ellipsoid
    slope: Array  # degrees, of the ground
    building: Array
    lake: Array
    cloud: Array  # whether the cloud lies in front of the point in any view
    shadow: Array  # whether the cloud's shadow lies on it in any view
    seen: Array  # the number of images within whose edges it lies


class Site:
    """A scene on the map, with its cameras and its files."""

    def __init__(self, folder: Path, scene: Scene) -> None:
        self.folder = folder
        self.scene = scene
        self.images = [folder / f"view{number}.tif" for number in range(1, len(scene.views) + 1)]
        zone = int((scene.longitude + 180) // 6) % 60 + 1
        self.crs = CRS.from_epsg((32600 if scene.latitude >= 0 else 32700) + zone)
        self.centre = cameras.reproject(cameras.GEOGRAPHIC, self.crs, scene.longitude, scene.latitude).round()
        self.landscape = Landscape(scene)
        self.sides = [
            round(scene.width / (view.ground_sample or scene.ground_sample)) for view in scene.views
        ]
        self.rpcs = [self._camera(index) for index in range(len(scene.views))]  # without pointing errors

    def _camera(self, index: int) -> RPC:
        """Returns the RPC of a view's crop."""
        view = self.scene.views[index]
        whole = view.rpc or cameras.pushbroom(self.scene, view)
        aim = cameras.reproject(self.crs, cameras.GEOGRAPHIC, *(self.centre + view.aim))
        row, column = cameras.project(whole, aim[0], aim[1], self.scene.height)
        half = self.sides[index] / 2
        return cameras.moved(whole, round(half - row), round(half - column))

    def rays(self, index: int, rows: Array, columns: Array) -> Array:
        """Returns the rays of a view's pixels, (..., 6), as `kernels.trace` takes them."""
        reach = max(self.scene.relief_or_default, self.scene.ground_sample * kernels.TALLEST)
        heights = self.scene.height + reach * np.array([-1, 0, 1])
        places = cameras.localise(self.rpcs[index], rows[..., None], columns[..., None], heights)
        on_map = cameras.reproject(cameras.GEOGRAPHIC, self.crs, *places)
        terms = []
        for coordinate, centre in zip(on_map, self.centre, strict=True):
            low, middle, high = np.moveaxis(coordinate - centre, -1, 0)
            terms += [middle, (high - low) / (2 * reach), (high + low - 2 * middle) / (2 * reach**2)]
        return np.stack(terms, axis=-1)

    def height(self, x: ArrayLike, y: ArrayLike) -> Array:
        """Returns the height above the ellipsoid at points in the site's CRS. It is quicker than `at`."""
        east, north = np.broadcast_arrays(x - self.centre[0], y - self.centre[1])
        return self.landscape.surface(east, north)[0]

    def at(self, x: ArrayLike, y: ArrayLike, crs: Any = None) -> Truth:
        """Returns the truth at points, which are in the site's CRS unless another is given."""
        if crs is not None and CRS.from_user_input(crs) != self.crs:
            x, y = cameras.reproject(crs, self.crs, x, y)
        east, north = np.broadcast_arrays(x - self.centre[0], y - self.centre[1])
        height, face, slope = self.landscape.surface(east, north)
        places = cameras.reproject(self.crs, cameras.GEOGRAPHIC, x, y)
        cloud, shadow = np.zeros((2, *height.shape), bool)
        seen = np.zeros(height.shape, int)
        for index, side in enumerate(self.sides):
            pixels = cameras.project(self.rpcs[index], places[0], places[1], height)
            seen += ((pixels >= 0) & (pixels <= side - 1)).all(axis=0)
            cloud |= self._is_behind_cloud(index, self.lean(index), east, north, height)
            shadow |= self._is_behind_cloud(index, np.array(kernels.SUN), east, north, height)
        degrees = np.degrees(np.arctan(slope))
        return Truth(height, degrees, face == kernels.ROOF, face == kernels.WATER, cloud, shadow, seen)

    def is_beside_feature(self, x: Array, y: Array, distance: float) -> Array:
        """Returns whether a building, the lake or the cloud's cover lies at or about so many metres away."""
        leans = [self.lean(index) for index in range(len(self.sides))]
        found = np.zeros(x.shape, bool)
        for step in 0, *distance * np.exp(2j * np.pi * np.arange(8) / 8):
            east, north = x + step.real - self.centre[0], y + step.imag - self.centre[1]
            height, face, _ = self.landscape.surface(east, north)
            found |= face != kernels.GROUND
            for index, lean in enumerate(leans):
                found |= self._is_behind_cloud(index, lean, east, north, height)
        return found

    def lean(self, index: int) -> Array:
        """Returns the metres east and north for each metre up, of the ray through a view's centre."""
        middle = np.array(self.sides[index] / 2)
        return self.rays(index, middle, middle)[[1, 4]]

    def _is_behind_cloud(self, index: int, lean: Array, east: Array, north: Array, height: Array) -> Array:
        """Returns whether lines that lean so from points pass through the cloud when a view is taken."""
        world = self.landscape.world_in_view(index)
        rise = world.cloud_z - height
        x, y = np.ravel(east + lean[0] * rise), np.ravel(north + lean[1] * rise)
        opacity: Array = kernels.opacities(world, self.landscape.gradients, x, y)
        return opacity.reshape(height.shape) > _THIN_CLOUD

    @functools.cached_property
    def truth(self) -> Path:
        """A GeoTIFF of the height at each cell's centre, written when first used. A cell is one sample."""
        path = self.folder / "truth.tif"
        cell = self.scene.ground_sample
        half = math.ceil(_TRUTH_SPAN * self.scene.side / 2)
        west, north = cell * ((self.centre / cell).round() + np.array([-half, half]))
        transform = Affine(cell, 0, west, 0, -cell, north)
        with _create(path, 2 * half, "float32", crs=self.crs, transform=transform) as file:
            for _, window in file.block_windows():
                rows, columns = np.mgrid[window.toslices()] + 0.5
                heights = self.height(west + cell * columns, north - cell * rows)
                file.write(heights.astype(np.float32), 1, window=window)
        return path

    def trace(self, index: int, nodes: Array, side: int) -> tuple[Array, Array]:
        """Returns the light and the points of a block of a view, as `kernels.trace` describes them."""
        light = np.empty((side, side), np.float32)
        points = np.empty((side, side, 3))
        world = self.landscape.world_in_view(index)
        kernels.trace(world, self.landscape.gradients, self.landscape.lots, nodes, light, points)
        return light, points

    def write_view(self, path: Path, index: int, rays: Rays, rpc: RPC | None) -> None:
        """Renders a view as a tiled uint16 GeoTIFF, which gets its name only when it is whole."""
        unfinished = path.with_suffix(".part")
        rng = np.random.default_rng([self.scene.seed, index])
        gain = _FULL_LIGHT * _GAINS[index % len(_GAINS)]
        with _create(unfinished, self.sides[index], "uint16", rpcs=rpc) as file:
            date = self.scene.date_of(index)
            file.update_tags(IMAGING_DATE=f"{date:%Y-%m-%d}", IMAGING_TIME=f"{date:%H:%M:%S}.0Z")
            for _, window in file.block_windows():
                side = max(window.height, window.width) + 2 * _HALO
                rows, columns = side * np.indices((2, 2)) - _HALO
                nodes = rays(rows + window.row_off, columns + window.col_off)
                light = cv2.GaussianBlur(self.trace(index, nodes, side)[0], (5, 5), _BLUR)
                core = light[_HALO : _HALO + window.height, _HALO : _HALO + window.width]
                counts = _HAZE + gain * core + _NOISE * rng.standard_normal(core.shape, np.float32)
                file.write(counts.round().astype(np.uint16), 1, window=window)
        unfinished.replace(path)


def _create(path: Path, side: int, dtype: str, **profile: Any) -> Any:
    """Opens a new square GeoTIFF in tiles."""
    layout = {"tiled": True, "blockxsize": _TILE, "blockysize": _TILE, "bigtiff": "if_safer"}
    with warnings.catch_warnings(action="ignore", category=NotGeoreferencedWarning):
        return rasterio.open(path, "w", "GTiff", side, side, 1, dtype=dtype, **layout, **profile)


def _site_in(folder: Path, scene: Scene) -> Site:
    """Returns the scene's site, having removed from the folder the images of any other scene."""
    folder.mkdir(parents=True, exist_ok=True)
    label = folder / "scene.txt"
    if label.exists() and label.read_text() != repr(scene):
        for image in *folder.glob("view?.tif"), *folder.glob("rectified?.tif"):
            image.unlink()
    label.write_text(repr(scene))
    return Site(folder, scene)


def render(folder: Path, scene: Scene | None = None) -> Site:
    """Writes a scene's views into a folder, but for those that are there from an earlier call."""
    site = _site_in(folder, scene or Scene())
    with rasterio.Env(GDAL_CACHEMAX=64 * 2**20):
        for index, (path, view) in enumerate(zip(site.images, site.scene.views, strict=True)):
            if not path.exists():
                rpc = cameras.moved(site.rpcs[index], *view.pointing_error)
                site.write_view(path, index, functools.partial(site.rays, index), rpc)
    return site


def render_rectified(folder: Path, scene: Scene) -> list[Path]:
    """Writes, as `render` does, a rectified pair with the ground and disparities of the first two views."""
    site = _site_in(folder, scene)
    leans = [site.lean(0), site.lean(1)]
    along = leans[1] - leans[0]
    along *= scene.ground_sample / np.hypot(*along)
    down = np.array([along[1], -along[0]])

    def rays(lean: Array, rows: Array, columns: Array) -> Array:
        """Returns parallel rays."""
        x, y = np.multiply.outer(down, rows - scene.side / 2) + np.multiply.outer(
            along, columns - scene.side / 2
        )
        return np.stack(np.broadcast_arrays(x, lean[0], 0, y, lean[1], 0), axis=-1)

    paths = [folder / "rectified1.tif", folder / "rectified2.tif"]
    with rasterio.Env(GDAL_CACHEMAX=64 * 2**20):
        for index, path in enumerate(paths):
            if not path.exists():
                site.write_view(path, index, functools.partial(rays, leans[index]), None)
    return paths
