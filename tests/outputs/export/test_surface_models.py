"""`tilestereo export` on surface models."""

import resource
import sys

import imageio.v3 as iio
import laspy
import numpy as np
import plyfile
import pytest
import rasterio
import rioxarray
from rasterio import Affine
from rasterio.crs import CRS

from support.command import call, refusal
from support.surfaces import TRANSFORM, town, write_heights, write_model
from tilestereo.outputs.heights.hillshade import hillshade
from tilestereo.storage.store.store import Store

SHAPE = 600, 1100  # over a window and a TIFF's tile, neither of which the store's chunks divide
DATUM = "the geoid of égm96.gtx"


@pytest.fixture(scope="module")
def layers():
    height = town(SHAPE)
    height[101:200, 301:400] = np.nan
    flags = np.where(np.isnan(height), 2, 0).astype(np.uint8)
    flags[300:350] = 1
    return {"height": height, "flags": flags}


@pytest.fixture(scope="module")
def site(layers, tmp_path_factory):
    path = tmp_path_factory.mktemp("site") / "site.zarr"
    return write_model(path, chunk=300, pairs=2, datum=DATUM, **layers)


def test_the_default_is_a_cloud_optimised_geotiff_of_heights_that_names_its_datum(site, layers, tmp_path):
    file = tmp_path / "dsm.tif"
    assert f"(EPSG:32617); heights are above {DATUM}" in call("export", site, file).stderr
    with rasterio.open(file) as tiff:
        np.testing.assert_array_equal(tiff.read(1), layers["height"], strict=True)
        assert (tiff.crs.to_epsg(), tiff.transform) == (32617, TRANSFORM)
        assert (tiff.descriptions, tiff.units) == ((f"height above {DATUM}",), ("m",))
        assert tiff.tags()["vertical_datum"] == DATUM
        assert tiff.tags(ns="IMAGE_STRUCTURE")["LAYOUT"] == "COG"
        assert np.isnan(tiff.nodata)
    with rasterio.open(file, overview_level=0) as overview:
        means = np.ma.masked_invalid(layers["height"]).reshape(300, 2, 550, 2).mean(axis=(1, 3))
        np.testing.assert_allclose(overview.read(1), means.filled(np.nan), atol=1e-5)
    with rioxarray.open_rasterio(file) as opened:
        assert opened.attrs["long_name"] == f"height above {DATUM}"


@pytest.mark.parametrize(
    ("name", "nodata"), [("flags", 2), ("count", 0), ("sigma", np.nan), ("ortho", np.nan), ("spread", np.nan)]
)
def test_every_layer_keeps_its_values_and_its_type(name, nodata, site, tmp_path):
    call("export", site, tmp_path / "layer.tif", "--layer", name.upper())
    with rasterio.open(tmp_path / "layer.tif") as tiff:
        np.testing.assert_array_equal(tiff.read(1), Store(site).array(name)[:], strict=True)
        np.testing.assert_equal(tiff.nodata, nodata)
        assert tiff.tags()["vertical_datum"] == DATUM
        assert tiff.tags().get("filled") == ("1" if name == "flags" else None)


def test_filled_cells_can_be_left_out(site, layers, tmp_path):
    call("export", site, tmp_path / "measured.tif", "--mask-flags", "filled")
    with rasterio.open(tmp_path / "measured.tif") as tiff:
        np.testing.assert_array_equal(np.isfinite(tiff.read(1)), layers["flags"] == 0)


def test_a_hillshade_has_no_seams_and_no_wider_holes(site, layers, tmp_path):
    call("export", site, tmp_path / "shade.png", "--layer", "hillshade")
    shade = iio.imread(tmp_path / "shade.png")
    whole = hillshade(np.pad(layers["height"], 1, constant_values=np.nan), (0.5, 0.5))
    np.testing.assert_array_equal(shade, whole, strict=True)
    np.testing.assert_array_equal(shade == 0, np.isnan(layers["height"]))


def test_a_slope_is_as_bright_as_it_faces_the_north_west():
    down, across = np.indices((3, 3)) * np.array([2, 0.5])[:, None, None]
    facing = (down + across) / np.sqrt(2)  # 45 degrees steep
    assert [hillshade(slope * facing, (2, 0.5)).item() for slope in (1, 0, -1)] == [255, 181, 1]


@pytest.mark.parametrize("suffix", ["las", "laz"])
def test_las_points_are_the_measured_cells(suffix, site, layers, tmp_path):
    call("export", site, tmp_path / f"points.{suffix}")
    cloud = laspy.read(tmp_path / f"points.{suffix}")
    assert cloud.header.are_points_compressed == (suffix == "laz")
    assert cloud.header.parse_crs().to_epsg() == 32617
    assert f"metres above {DATUM}".encode() in cloud.vlrs.get_by_id("LASF_Spec", [3])[0].record_data
    columns, rows = np.array(~TRANSFORM * (np.array(cloud.x), np.array(cloud.y))) - 0.5
    np.testing.assert_allclose([columns, rows], np.round([columns, rows]), atol=1e-6)
    heights = np.full(SHAPE, np.nan)
    heights[rows.round().astype(int), columns.round().astype(int)] = cloud.z
    np.testing.assert_allclose(heights, np.where(layers["flags"], np.nan, layers["height"]), atol=0.00051)
    assert np.corrcoef(cloud.intensity, cloud.z)[0, 1] > 0.9999  # as this orthoimage is


@pytest.mark.parametrize(
    ("crs", "transform", "unit_of_z"),
    [
        ("EPSG:4326", Affine(5e-6, 0, -81.66, 0, -5e-6, 30.35), []),
        ("EPSG:2236", Affine(1.5, 0, 447000, 0, -1.5, 2188000), ["metre"]),
    ],
    ids=["degrees", "feet"],
)
def test_points_in_other_units_keep_their_place_and_mark_filled_cells(crs, transform, unit_of_z, tmp_path):
    flags = np.array([[0, 1, 0]])
    store = write_model(tmp_path / "s.zarr", np.array([[1.0, 2, 3]]), transform, crs, flags=flags)
    call("export", store, tmp_path / "p.laz", "--mask-flags", "none")
    cloud = laspy.read(tmp_path / "p.laz")
    np.testing.assert_allclose(
        ~transform * (np.array(cloud.x), np.array(cloud.y)), [[0.5, 1.5, 2.5], [0.5] * 3], atol=0.002
    )
    np.testing.assert_array_equal(cloud.synthetic, flags[0])
    written = cloud.header.parse_crs()
    assert CRS.from_wkt(written.to_2d().to_wkt()).to_string() == crs
    assert [axis.unit_name for axis in written.axis_info[2:]] == unit_of_z


def test_ply_points_are_doubles_on_the_map(site, layers, tmp_path):
    call("export", site, tmp_path / "points.ply")
    cloud = plyfile.PlyData.read(tmp_path / "points.ply")
    assert "(EPSG:32617); z is the height in metres above the geoid of" in cloud.comments[0]
    assert cloud["vertex"].count == np.count_nonzero(layers["flags"] == 0)
    assert tuple(cloud["vertex"][0])[:3] == (436000.25, 3357799.75, layers["height"][0, 0])
    assert np.corrcoef(cloud["vertex"]["green"], cloud["vertex"]["z"])[0, 1] > 0.999


@pytest.mark.parametrize("name", ["d.tif", "p.laz", "p.ply"])
def test_a_model_without_heights_gives_an_empty_file_and_a_warning(name, tmp_path):
    store = write_model(tmp_path / "s.zarr", np.full((4, 4), np.nan))
    assert "is empty" in call("export", store, tmp_path / name).stderr


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ("d.tif --layer depth", "--layer depth is for a match"),
        ("d.ply --focal 5", "--focal is for a match"),
        ("d.tif --sign x+d", "--sign is for a match"),
        ("d.laz --min-confidence 0.5", "--min-confidence is for a match"),
        ("d.tif --mask-flags occluded", "takes all, none or filled"),
        ("d.tif --layer heigth", "--layer takes height, flags, sigma, ortho, count, spread, hillshade"),
        ("d.laz --layer ortho", "holds points, not --layer ortho"),
        ("d.pfm", "export a .tif file"),
        ("d.png", "or --layer hillshade"),
        ("d.png --layer sigma", "cannot hold --layer sigma"),
    ],
)
def test_what_does_not_suit_a_surface_model_is_refused(arguments, cause, site, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert cause in refusal("export", site, *arguments.split())
    assert not list(tmp_path.iterdir())


def test_a_missing_layer_library_or_chunk_is_named_and_no_input_is_replaced(tmp_path, monkeypatch):
    image = write_heights(tmp_path / "a.tif", town((4, 4)))
    store = write_model(tmp_path / "s.zarr", town((4, 4)), names=("x.tif", str(image), "z.tif"))
    assert "never replaced" in refusal("export", store, image, "--overwrite")
    assert "made from one pair" in refusal("export", store, tmp_path / "d.tif", "--layer", "spread")
    (store / "height/c/0/0").unlink()
    assert "lost or damaged the height chunk" in refusal("export", store, tmp_path / "p.laz")
    monkeypatch.setitem(sys.modules, "lazrs", None)
    assert "needs the extra tilestereo[laz]" in refusal("export", store, tmp_path / "p.laz")


@pytest.mark.parametrize("name", ["p.las", "p.laz"])
@pytest.mark.parametrize("short_by", [5, 5000])
def test_running_out_of_room_leaves_no_points(name, short_by, tmp_path):
    store = write_model(tmp_path / "s.zarr", town((100, 100)))
    file = tmp_path / name
    call("export", store, file)
    room = file.stat().st_size - short_by
    file.unlink()
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (room, limits[1]))
    try:
        done = call("export", store, file, status=1)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert "cannot write" in done.stderr
    assert list(tmp_path.iterdir()) == [store]
