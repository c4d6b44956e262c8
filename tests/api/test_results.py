"""What a result offers beside its arrays: `open`, `to_xarray`, `depth`, `points` and its repr."""

import pickle

import imageio.v3 as iio
import numpy as np
import pytest
import rasterio
import rioxarray  # noqa: F401
import xarray
from plyfile import PlyData

import tilestereo
from support.command import call
from support.models import centres
from support.pairs import plane, square_before_a_wall

FAST = {"disparity_range": (0, 31), "preset": "fast"}
PAIR = square_before_a_wall()
RIG = {"focal": 300, "baseline": 0.2}
RIG_OPTIONS = ["--focal", 300, "--baseline", 0.2]


@pytest.fixture(scope="module")
def wide(tmp_path_factory):
    """A match of three chunks, in a store."""
    store = tmp_path_factory.mktemp("wide") / "out"
    tilestereo.match(*plane(24, 2100, 5), store, **FAST)
    return store


@pytest.fixture(scope="module")
def files(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pair")
    for name, view in zip(("left.png", "right.png"), PAIR, strict=True):
        iio.imwrite(folder / name, view)
    return folder / "left.png", folder / "right.png"


@pytest.mark.parametrize(
    "key",
    [np.s_[...], np.s_[3], np.s_[-1, -1], np.s_[2:9, 1000:2050:7], np.s_[:, ::2090], np.s_[5:5, 9:2]],
    ids=str,
)
def test_an_opened_layer_is_sliced_as_an_array_is(wide, key):
    expected = xarray.open_zarr(wide).confidence.values[key]
    np.testing.assert_array_equal(tilestereo.open(wide).confidence[key], expected, strict=True)


def test_a_dataset_is_lazy_and_a_lost_chunk_is_never_read_as_no_data(tmp_path):
    tilestereo.match(*plane(24, 1100, 5), tmp_path / "out", **FAST)
    (tmp_path / "out/disparity/c/0/1").unlink()
    result = tilestereo.open(tmp_path / "out")
    assert "1100 x 24" in repr(result)
    lazy = pickle.loads(pickle.dumps(result.to_xarray())).disparity
    assert lazy.chunks == ((24,), (1024, 76))
    assert float(lazy[:, 100:1000].median("y").mean()) == pytest.approx(5, abs=0.1)
    for read in lazy.compute, lambda: result.disparity.max():
        with pytest.raises(tilestereo.InputError, match="lost or damaged the disparity chunk"):
            read()


@pytest.mark.parametrize("engine", ["h5netcdf", "scipy"])
@pytest.mark.parametrize("store", [None, "out"])
def test_a_dataset_lines_up_with_left_and_keeps_its_crs_in_netcdf(store, engine, tmp_path):
    axes = {"y": 4e6 + 0.3 * np.arange(120), "x": 5e5 + 0.3 * np.arange(200)}
    left = xarray.DataArray(PAIR[0], axes, ("y", "x")).rio.write_crs("EPSG:32617")
    result = tilestereo.match(left, PAIR[1], store and tmp_path / store, window=(9, 20, 150, 80), **FAST)
    assert "EPSG:32617" in repr(result)
    result.to_xarray().to_netcdf(tmp_path / "out.nc", engine=engine)
    with xarray.open_dataset(tmp_path / "out.nc", engine=engine) as read:
        xarray.align(read, left[20:100, 9:159], join="exact")
        assert read.flags.rio.crs == "EPSG:32617"
        assert read.flags.flag_meanings.startswith("no_data")
        assert read.disparity.rio.transform().almost_equals(left[20:100, 9:159].rio.transform(True), 1e-6)
        for name, layer in result.layers.items():
            np.testing.assert_array_equal(read[name], layer)


def test_without_a_map_the_coordinates_are_lefts_pixels():
    dataset = tilestereo.match(*PAIR, window=(9, 20, 150, 80), **FAST).to_xarray()
    assert float(dataset.disparity.sel(x=130, y=60)) == pytest.approx(20, abs=0.2)
    assert dataset.x[0] == 9
    assert dataset.rio.crs is None


def test_depth_and_points_are_those_of_an_export(files, tmp_path):
    stored = tilestereo.match(*files, tmp_path / "out", **FAST)
    call("export", tmp_path / "out", tmp_path / "depth.tif", "--layer", "depth", *RIG_OPTIONS)
    call("export", tmp_path / "out", tmp_path / "points.ply", *RIG_OPTIONS)
    with rasterio.open(tmp_path / "depth.tif") as file:
        depth = file.read(1)
    cloud = PlyData.read(tmp_path / "points.ply")["vertex"]
    for result in stored, tilestereo.match(*PAIR, **FAST):
        np.testing.assert_array_equal(result.depth(**RIG), depth, strict=True)
        np.testing.assert_array_equal(result.points(**RIG), np.column_stack([cloud[axis] for axis in "xyz"]))
    assert depth[60, 130] == pytest.approx(3, rel=0.01)
    only_occluded = stored.depth(**RIG, mask_flags=tilestereo.Flag.OCCLUDED | tilestereo.Flag.NO_DATA)
    assert (
        np.isnan(stored.depth(**RIG, mask_flags=[])).sum()
        < np.isnan(only_occluded).sum()
        < np.isnan(depth).sum()
    )
    with pytest.raises(tilestereo.InputError, match=r"give calibration=\.\.\., or focal="):
        stored.depth()


def test_a_windows_points_and_colours_are_those_of_the_whole(files, tmp_path):
    whole = tilestereo.match(*PAIR, **FAST)
    is_inside = np.zeros((120, 200), bool)
    is_inside[20:100, 90:170] = True
    has_depth = np.isfinite(whole.depth(**RIG))
    part = tilestereo.match(*files, tmp_path / "out", window=(90, 20, 80, 80), **FAST)
    np.testing.assert_array_equal(part.points(**RIG), whole.points(**RIG)[is_inside[has_depth]])
    call("export", tmp_path / "out", tmp_path / "points.ply", *RIG_OPTIONS)
    cloud = PlyData.read(tmp_path / "points.ply")["vertex"]
    np.testing.assert_array_equal(cloud["red"], PAIR[0][is_inside & has_depth])


def test_a_result_in_memory_knows_its_vertical_offset(tmp_path):
    left, right = plane(122, 200, 6)
    exported = []
    for name, store in {"memory": None, "stored": tmp_path / "out"}.items():
        result = tilestereo.match(left[1:], right[:-1], store, **FAST)
        tilestereo.export(result, tmp_path / f"{name}.tif", "vertical-offset")
        with rasterio.open(tmp_path / f"{name}.tif") as file:
            exported.append(file.read(1))
    np.testing.assert_array_equal(*exported)
    assert np.median(exported[0]) == pytest.approx(1, abs=0.1)


def test_what_is_no_finished_store_is_refused(tmp_path):
    with pytest.raises(tilestereo.InputError, match="is not a tilestereo store"):
        tilestereo.open(tmp_path)
    with pytest.raises(tilestereo.InputError, match="store must be a path"):
        tilestereo.open(None)


@pytest.mark.slow
def test_a_surface_model_opens_with_its_map(small_site, small_model, tmp_path):
    tilestereo.dsm(small_site.images, tmp_path / "out")
    for model in tilestereo.open(tmp_path / "out"), small_model:
        assert isinstance(model, tilestereo.SurfaceModel)
        assert "ellipsoid" in repr(model)
        dataset = model.to_xarray()
        assert dataset.height.rio.crs.to_wkt() == small_model.crs
        assert dataset.height.rio.transform() == small_model.transform
        np.testing.assert_array_equal(dataset.height, small_model.height)
        for engine in "h5netcdf", "scipy":
            dataset.to_netcdf(tmp_path / "model.nc", engine=engine)
            written = xarray.load_dataset(tmp_path / "model.nc", engine=engine)
            np.testing.assert_array_equal(written.height, small_model.height)
        known = np.isfinite(small_model.height)
        expected = np.column_stack([values[known] for values in (*centres(small_model), small_model.height)])
        np.testing.assert_allclose(model.points(mask_flags="none"), expected, rtol=0, atol=1e-6)


def test_a_result_whose_store_was_replaced_says_so(tmp_path):
    earlier = tilestereo.match(*PAIR, tmp_path / "out", **FAST)
    tilestereo.match(*plane(*PAIR[0].shape, 5), tmp_path / "out", overwrite=True, **FAST)
    with pytest.raises(tilestereo.InputError, match="has been replaced since it was opened"):
        np.asarray(earlier.disparity)
