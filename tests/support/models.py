"""Small rendered sites for tests of `dsm`, the files that go with them, and the comparing of models."""

import shutil
import warnings
from dataclasses import replace

import numpy as np
import pytest
import rasterio
import zarr
from rasterio.errors import NotGeoreferencedWarning
from rasterio.rpc import RPC
from rasterio.transform import Affine

import rendered
import tilestereo

SIDE = 300
_POINTING_ERRORS = (0, 0), (6, -9), (-14, 4)


@pytest.fixture(scope="session")
def small_site(site_of):
    """A pair without a cloud."""
    return site_of(side=SIDE, cloud=False)


@pytest.fixture(scope="session")
def small_model(small_site):
    """Its model, made in memory with the defaults."""
    return tilestereo.dsm(small_site.images)


@pytest.fixture(scope="session")
def badly_pointed(site_of):
    """Three views, whose pairs by themselves lie tens of metres apart."""
    views = zip(rendered.views(3), _POINTING_ERRORS, strict=True)
    return site_of(side=SIDE, cloud=False, views=tuple(replace(v, pointing_error=e) for v, e in views))


def stored_layers(store):
    """Returns a store's layers by name, read by Zarr alone."""
    group = zarr.open_group(store, mode="r")
    return {name: group[name][:] for name in group.attrs["layers"]}


def assert_same_layers(one, other):
    """Asserts that two models have the same layers, bit for bit."""
    assert one.keys() == other.keys()
    for name in one:
        np.testing.assert_array_equal(one[name][:], other[name][:], name, strict=True)


def centres(model):
    """Returns the x and the y of each cell's centre."""
    rows, columns = np.indices(model.height.shape) + 0.5
    cell, _, west, _, _, north = model.transform[:6]
    return west + cell * columns, north - cell * rows


def share_right(site, model):
    """Returns the share of all cells, the lake aside, whose height is within a metre of the truth."""
    truth = site.at(*centres(model), model.crs)
    return np.mean((np.abs(model.height[:] - truth.height) < 1)[~truth.lake])


def write_raster(path, values, **profile):
    """Writes (y, x) or (band, y, x) as a GeoTIFF, and returns its path."""
    bands = values.reshape(-1, *values.shape[-2:])
    count, height, width = bands.shape
    with (
        warnings.catch_warnings(action="ignore", category=NotGeoreferencedWarning),
        rasterio.open(path, "w", "GTiff", width, height, count, dtype=values.dtype, **profile) as file,
    ):
        file.write(bands)
    return path


def write_geoid(path, separation, bounds=(10, 46, 11, 47)):
    """Writes a grid of 50 x 50 cells from a function of the longitude and the latitude."""
    west, south, east, north = bounds
    transform = Affine((east - west) / 50, 0, west, 0, (south - north) / 50, north)
    rows, columns = np.indices((50, 50)) + 0.5
    values = separation(west + transform.a * columns, north + transform.e * rows) + np.zeros((50, 50))
    return write_raster(path, values.astype(np.float32), crs="EPSG:4326", transform=transform)


def altered(image, path, pixels=None, tags=None, **rpc):
    """Writes an image with a function applied to its pixels, other tags, or amounts added to its RPC."""
    with rasterio.open(image) as file:
        values, own_tags, fields = file.read(1), file.tags(), file.rpcs.to_dict()
    rpcs = RPC(**fields | {name: fields[name] + more for name, more in rpc.items()})
    write_raster(path, pixels(values) if pixels else values, rpcs=rpcs)
    with rasterio.open(path, "r+") as file:
        file.update_tags(**own_tags | (tags or {}))
    return path


def copied(site, folder):
    """Copies a site's images to a.tif, b.tif and so on."""
    return [
        shutil.copy(image, folder / f"{name}.tif") for image, name in zip(site.images, "abc", strict=False)
    ]


def blank_scene(folder, scene):
    """Returns the site of a scene whose files have its RPCs and its dates, but take no room."""
    site = rendered.Site(folder, replace(scene, buildings=False, lake=False))
    for index, (path, rpc, side) in enumerate(zip(site.images, site.rpcs, site.sides, strict=True)):
        layout = {"tiled": True, "sparse_ok": True, "dtype": "uint16", "rpcs": rpc}
        with rasterio.open(path, "w", "GTiff", side, side, 1, **layout) as file:
            file.update_tags(IMAGING_DATE=f"{scene.date_of(index):%Y-%m-%d}", IMAGING_TIME="10:30:00.0Z")
    return site


def bounds_around(site, width, east=0, north=0):
    """Returns the bounds of a square whose middle lies so many metres from a site's."""
    return (np.tile(np.add(site.centre, (east, north)), 2) + np.array([-1, -1, 1, 1]) * width / 2).tolist()
