"""The store's optional `sigma` array, from the run to the export."""

import shutil
from unittest import mock

import imageio.v3 as iio
import numpy as np
import pytest
import rasterio
import rioxarray  # noqa: F401
import xarray

import tilestereo
from support.command import call, refusal
from support.pairs import plane
from support.paths import FORMAT_1
from support.stores import contents
from tilestereo.stereo.flags import Flag
from tilestereo.storage.store.store import Store

ON = {"surface.enabled": True}
SHAPE = 40, 1100  # two chunks
PLACE = {"crs": "EPSG:32617", "transform": rasterio.Affine(0.5, 0, 500_000, 0, -0.5, 4_100_000)}


@pytest.fixture(scope="module")
def images(tmp_path_factory):
    """A georeferenced pair with 70 pixels of no data in each view."""
    files = [tmp_path_factory.mktemp("sigma") / "image.tif" for _ in range(2)]
    for file, grey in zip(files, np.maximum(plane(*SHAPE, 5), 1), strict=True):
        grey[30:, 500:507] = 0
        with rasterio.open(file, "w", "GTiff", *SHAPE[::-1], 1, dtype="uint8", nodata=0, **PLACE) as image:
            image.write(grey, 1)
    return files


def match(images, store, settings=ON, **options):
    return tilestereo.match(*images, store, (0, 9), settings=settings, **options)


@pytest.fixture(scope="module")
def expected(images):
    """The result of a run in memory."""
    result = match(images, None)
    assert result.sigma.dtype == np.float32
    assert np.isnan(result.sigma).sum() == 70
    assert np.nanmin(result.sigma) > 0
    return result


@pytest.fixture
def store(images, tmp_path):
    match(images, tmp_path / "out.zarr")
    return tmp_path / "out.zarr"


def assert_has_sigma(store, expected):
    sigma = xarray.open_zarr(store).sigma
    np.testing.assert_array_equal(sigma, expected.sigma, strict=True)
    assert sigma.dims == ("y", "x")
    assert sigma.units == "pixel"
    assert sigma.grid_mapping == "spatial_ref"
    assert sigma.rio.crs == PLACE["crs"]
    assert sigma.rio.transform() == PLACE["transform"]


def test_python_and_xarray_see_it(images, store, expected):
    assert_has_sigma(store, expected)
    np.testing.assert_array_equal(match(images, store).sigma[:], expected.sigma)
    assert match(images, None, {}).sigma is None


def test_export_writes_it_in_every_raster_format(store, expected, tmp_path):
    for name in "s.tif", "s.pfm":
        call("export", store, tmp_path / name, "--layer", "sigma")
    with rasterio.open(tmp_path / "s.tif") as tiff:
        np.testing.assert_array_equal(tiff.read(1), expected.sigma)
        assert tiff.crs == PLACE["crs"]
        assert tiff.transform == PLACE["transform"]
    pfm = iio.imread(tmp_path / "s.pfm", plugin="pillow")
    np.testing.assert_array_equal(pfm, np.nan_to_num(expected.sigma, nan=np.inf))
    call("export", store, tmp_path / "s.png", "--layer", "sigma", "--mask-flags", "all")
    png = iio.imread(tmp_path / "s.png")
    np.testing.assert_array_equal(png / 256, np.where(expected.flags, 0, expected.sigma))
    call("report", store, tmp_path / "report.html")


def test_export_says_how_to_get_it(tmp_path):
    line = refusal("export", FORMAT_1, tmp_path / "s.tif", "--layer", "sigma")
    assert "has no sigma: match with --inference sum-product or the surface step" in line
    assert not contents(tmp_path)


@pytest.mark.parametrize(
    "damage",
    [
        shutil.rmtree,
        lambda sigma: (sigma / "c/0/1").unlink(),
        lambda sigma: shutil.copy(sigma / "c/0/0", sigma / "c/0/1"),
    ],
    ids=["array lost", "chunk lost", "chunk replaced"],
)
def test_damage_is_noticed_and_repaired(damage, images, store, expected, tmp_path):
    damage(store / "sigma")
    assert "lost or damaged the sigma chunk" in refusal("export", store, tmp_path / "d.tif")
    match(images, store)
    assert_has_sigma(store, expected)


def test_a_run_that_failed_between_chunks_resumes(images, expected, tmp_path):
    write = Store.write
    written = []

    def full_after_one(self, window, layers):
        if written:
            raise OSError(28, "No space left on device")
        written.append(window)
        return write(self, window, layers)

    settings = {**ON, "scratch": str(tmp_path)}  # or else that of one tile would stay in memory
    with mock.patch.object(Store, "write", full_after_one), pytest.raises(tilestereo.RunError):
        match(images, tmp_path / "out.zarr", settings)
    (tmp_path / "out.zarr/sigma/c/0/0").write_bytes(b"cut short by a crash")
    assert match(images, tmp_path / "out.zarr", settings).record["tile_solves_reused"] == 2
    assert_has_sigma(tmp_path / "out.zarr", expected)


def test_overwriting_removes_it_or_adds_it(images, store, expected):
    with pytest.raises(tilestereo.InputError, match=r"surface\.enabled was True and is now False"):
        match(images, store, {})
    assert match(images, store, {}, overwrite=True).sigma is None
    assert not (store / "sigma").exists()
    assert "sigma" not in xarray.open_zarr(store)
    match(images, store, overwrite=True)
    assert_has_sigma(store, expected)


@pytest.mark.parametrize("with_surface", [False, True])
def test_with_sum_product_no_filled_pixel_claims_to_be_sure(with_surface, motorcycle):
    pair = (motorcycle.left[100:300], motorcycle.right[100:300])
    truth = motorcycle.truth[100:300]
    given = {"inference": "sum-product", "surface.enabled": with_surface}
    result = tilestereo.match(*pair, None, motorcycle.range, settings=given)
    filled = ((result.flags & Flag.FILLED.value) > 0) & np.isfinite(truth)
    assert result.sigma[filled].min() >= 1
    assert np.mean((np.abs(result.disparity - truth) <= result.sigma)[filled]) > 0.6
    assert result.sigma.min() > 0
    assert np.median(result.sigma[result.flags == 0]) < 0.6
