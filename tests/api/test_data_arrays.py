"""DataArrays as views, and arrays as masks."""

import numpy as np
import pytest
import rioxarray
import xarray

import tilestereo
from support.pairs import square_before_a_wall

FAST = {"disparity_range": (0, 31), "preset": "fast"}
PAIR = square_before_a_wall()


@pytest.fixture(scope="module")
def expected():
    return tilestereo.match(*PAIR, **FAST).disparity


def on_map(view):
    """Returns a view as a DataArray of 0.3 m cells, whose coordinates are not exact in binary."""
    height, width = view.shape
    centres = {"y": 4e6 - 0.3 * np.arange(height), "x": 5e5 + 0.3 * np.arange(width)}
    return xarray.DataArray(view, centres, ("y", "x")).rio.write_crs("EPSG:32617")


FORMS = {
    "transposed": lambda image: image.T,
    "one time": lambda image: image.expand_dims(time=[0], band=[1]),
    "bands between": lambda image: image.expand_dims(band=3).transpose("x", "band", "y"),
    "degrees": lambda image: image.rename(y="lat", x="lon").T,
    "CF axes": lambda image: (
        image.rename(y="j", x="i")
        .assign_coords(j=("j", image.y.data, {"axis": "Y"}), i=("i", image.x.data, {"axis": "X"}))
        .T
    ),
    "no names": lambda image: xarray.DataArray(image.data),
    "Dask": lambda image: image.T.chunk(64),
}


@pytest.mark.parametrize("form", FORMS.values(), ids=FORMS)
def test_axes_go_by_their_names(form, expected):
    result = tilestereo.match(*(form(on_map(view)) for view in PAIR), **FAST)
    np.testing.assert_array_equal(result.disparity, expected)


def test_a_dataset_is_refused_with_its_variables():
    both = xarray.Dataset({"west": on_map(PAIR[0]), "east": on_map(PAIR[1])})
    with pytest.raises(tilestereo.InputError, match=r"left is a Dataset: .* \(west, east\)"):
        tilestereo.match(both, PAIR[1], **FAST)


@pytest.mark.parametrize("axis", ["time", "t", "frame"])
def test_a_stack_is_refused_also_in_a_file(axis, tmp_path):
    stack = on_map(PAIR[0]).expand_dims({axis: 3})
    stack.to_netcdf(tmp_path / "stack.nc", engine="h5netcdf")
    for source in stack, stack.transpose("y", "x", axis), tmp_path / "stack.nc":
        with pytest.raises(tilestereo.InputError, match=f"stack of 3 images along '{axis}'"):
            tilestereo.match(source, PAIR[1], **FAST)
    tilestereo.match(stack, PAIR[1], settings={"input.bands": [1]}, **FAST)


@pytest.mark.parametrize("name", ["_FillValue", "nodata"])
def test_declared_no_data_is_no_data(name):
    left = on_map(PAIR[0].clip(8)).assign_attrs({name: 7})
    left[10:20, 30:50] = 7
    np.testing.assert_array_equal(np.isnan(tilestereo.match(left, PAIR[1], **FAST).disparity), left == 7)


def test_the_store_is_where_a_crop_of_a_lazily_opened_file_is(tmp_path):
    on_map(PAIR[0]).rio.to_raster(tmp_path / "left.tif")
    with rioxarray.open_rasterio(tmp_path / "left.tif") as whole:
        left = whole[:, 10:, 5:]
        tilestereo.match(left, PAIR[1][10:, 5:], tmp_path / "out", **FAST)
    stored = xarray.open_zarr(tmp_path / "out").disparity
    assert stored.rio.crs == "EPSG:32617"
    np.testing.assert_allclose(stored.rio.bounds(), left.rio.bounds(), rtol=0, atol=1e-6)


def test_a_crs_that_cannot_be_kept_is_warned_of():
    left = on_map(PAIR[0]).assign_coords(x=np.arange(200.0) ** 2)
    with pytest.warns(tilestereo.TilestereoWarning, match="no evenly spaced y and x"):
        tilestereo.match(left, PAIR[1], **FAST)


def test_masks_may_be_arrays():
    mask = np.ones(PAIR[0].shape, bool)
    mask[40:60, 20:70] = False
    holed = [np.where(mask, view, np.nan) for view in PAIR]
    expected = tilestereo.match(*holed, **FAST).disparity
    named = tilestereo.match(*PAIR, left_mask=mask, right_mask=on_map(mask * np.uint8(255)).T, **FAST)
    in_settings = tilestereo.match(*PAIR, settings={"left_mask": mask, "right_mask": mask}, **FAST)
    np.testing.assert_array_equal(named.disparity, expected)
    np.testing.assert_array_equal(in_settings.disparity, expected)
    with pytest.raises(tilestereo.InputError, match="is 200 x 119 px, but left is 200 x 120"):
        tilestereo.match(*PAIR, left_mask=mask[1:])


@pytest.mark.parametrize(("axis", "lines"), [("y", "rows"), ("x", "columns")])
def test_a_mask_or_truth_in_the_other_order_is_refused(axis, lines):
    left = on_map(PAIR[0])
    ones = on_map(np.ones(left.shape, np.float32))
    mirrored = ones.isel({axis: slice(None, None, -1)})
    result = tilestereo.match(left, PAIR[1], left_mask=ones, **FAST)
    tilestereo.evaluate(result, ones, ones)
    with pytest.raises(tilestereo.InputError, match=f"the {lines} of the mask array run the other way"):
        tilestereo.match(left, PAIR[1], left_mask=mirrored, **FAST)
    for truth, mask in (mirrored, ones), (ones, mirrored):
        with pytest.raises(tilestereo.InputError, match=f"the {lines} of .* run the other way"):
            tilestereo.evaluate(result, truth, mask)


@pytest.mark.parametrize("names", [("y", "x"), ("lat", "lon"), ("dim_0", "dim_1")], ids=str)
@pytest.mark.parametrize("has_crs", [False, True])
def test_the_dataset_lines_up_with_left_also_with_rectified_cameras(names, has_crs, tmp_path):
    height, width = PAIR[0].shape
    (tmp_path / "calib.txt").write_text(f"cam0=[300 0 {width / 2}; 0 300 {height / 2}; 0 0 1]\nbaseline=9")
    left = on_map(PAIR[0]) if has_crs else on_map(PAIR[0]).drop_vars("spatial_ref")
    left = left.rename(dict(zip("yx", names, strict=True)))
    layers = tilestereo.match(left, PAIR[1], calibration=tmp_path / "calib.txt", **FAST).to_xarray()
    assert (layers.disparity * left).sizes == left.sizes
    if has_crs:
        assert layers.disparity.rio.transform().almost_equals(on_map(PAIR[0]).rio.transform())
