"""Arrays in files, as NumPy, xarray, h5py and tifffile write them."""

import cv2
import h5py
import numpy as np
import pytest
import rasterio
import rasterio.shutil
import rioxarray
import tifffile
import xarray
from PIL import Image

import tilestereo
from support.images import assert_reads_as, peak_bytes, pixels, views
from support.pairs import plane, texture
from tilestereo import InputError
from tilestereo.storage.images.opening import as_image

pytestmark = pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")
BANDS = np.dstack([texture(70, 100, seed) for seed in range(8)]).astype(np.int16) * 9
GREY = BANDS[..., 0]
ENGINES = ["scipy", "h5netcdf"]  # the classic format, and NetCDF-4


def with_xarray(engine, **options):
    return lambda file, array: xarray.DataArray(array).to_netcdf(file, engine=engine, **options)


def with_h5py(file, array):
    with h5py.File(file, "w") as root:
        root.create_dataset("camera/frame", data=array, compression="gzip")


def into_open_file(save, convert=np.asarray):
    """NumPy would add its suffix to a path."""

    def write(file, array):
        with file.open("wb") as stream:
            save(stream, convert(array))

    return write


WRITERS = {
    "npy": into_open_file(np.save),
    "npy in Fortran order": into_open_file(np.save, np.asfortranarray),
    "big-endian npy": into_open_file(np.save, lambda array: array.astype(">f4")),
    "npz": into_open_file(np.savez),
    "compressed npz": into_open_file(np.savez_compressed),
    "classic NetCDF": with_xarray("scipy", format="NETCDF3_CLASSIC"),
    "NetCDF in records": with_xarray("scipy", unlimited_dims=["dim_0"]),
    "NetCDF-4": with_xarray("h5netcdf"),
    "HDF5": with_h5py,
    "TIFF": tifffile.imwrite,
    "big-endian TIFF": lambda file, array: tifffile.imwrite(file, array, byteorder=">", bigtiff=True),
    "compressed TIFF": lambda file, array: tifffile.imwrite(file, array, compression="zlib"),
    "TIFF with one directory": lambda file, array: tifffile.imwrite(
        file, array, truncate=array.shape[-1] == 8
    ),
    "OME-TIFF": lambda file, array: tifffile.imwrite(file, array, ome=True),
}
LAYOUTS = {
    "grey": GREY,
    "RGB": BANDS[..., :3],
    "bands last": BANDS,
    "bands first": BANDS.transpose(2, 0, 1),
    "two bands first": BANDS.transpose(2, 0, 1)[:2],
    "with an axis of one": BANDS[None],
}


@pytest.mark.parametrize("layout", LAYOUTS)
@pytest.mark.parametrize("writer", WRITERS)
def test_a_file_reads_as_its_array(writer, layout, tmp_path):
    WRITERS[writer](tmp_path / "file", LAYOUTS[layout])
    assert_reads_as(tmp_path / "file", LAYOUTS[layout].squeeze())


def test_rows_as_pages_need_no_description(tmp_path):
    tifffile.imwrite(tmp_path / "msi.tif", BANDS, metadata=None, extratags=[(42113, "s", 0, "-1")])
    assert_reads_as(tmp_path / "msi.tif", BANDS)


@pytest.mark.slow
@pytest.mark.parametrize(
    "writer", ["npy", "npy in Fortran order", "compressed npz", "NetCDF-4", "compressed TIFF"]
)
@pytest.mark.parametrize("axes", [(0, 1, 2), (2, 0, 1)])
def test_a_large_array_is_read_by_window(writer, axes, tmp_path):
    large = np.tile(BANDS[..., :5], (16, 11, 1)).transpose(axes)
    WRITERS[writer](tmp_path / "file", large)
    image = as_image(tmp_path / "file", "image")
    assert_reads_as(image, large)
    assert peak_bytes(image) <= image.reading_bytes


@pytest.mark.slow
@pytest.mark.cluster
def test_files_on_s3(bucket, tmp_path):
    for number, write in enumerate(WRITERS.values()):
        write(tmp_path / str(number), BANDS)
        (bucket / f"arrays/{number}").write_bytes((tmp_path / str(number)).read_bytes())
        assert_reads_as(f"s3://bucket/arrays/{number}", BANDS)
    assert_reads_as("s3://bucket/arrays/3/arr_0", BANDS)
    with pytest.raises(InputError, match="arrays/lost does not exist"):
        pixels("s3://bucket/arrays/lost")
    for name in "pair.tif", "pair.mpo":
        left, right = map(Image.fromarray, plane(70, 100, 3))
        left.save(tmp_path / name, save_all=True, append_images=[right])
        (bucket / name).write_bytes((tmp_path / name).read_bytes())
        np.testing.assert_array_equal(views(*[f"s3://bucket/{name}"] * 2), views(*[tmp_path / name] * 2))


@pytest.mark.parametrize("kept", [0.0005, 0.5])
@pytest.mark.parametrize("writer", WRITERS)
def test_a_truncated_file_is_refused(writer, kept, tmp_path):
    path = tmp_path / "file"
    WRITERS[writer](path, BANDS)
    path.write_bytes(path.read_bytes()[: int(kept * path.stat().st_size)])
    with pytest.raises(InputError, match=r"file\S* .*damaged"):
        pixels(path)


@pytest.mark.parametrize(
    ("array", "cause"),
    [
        (np.array([[{}, {}], [{}, {}]]), "it has type object"),
        (np.zeros((9, 9), complex), "it has type complex128"),
        (np.zeros(9), r"it has shape \(9,\)"),
        (np.zeros((5, 6, 7, 8)), r"it has shape \(5, 6, 7, 8\)"),
    ],
)
def test_an_array_that_is_no_image(array, cause, tmp_path):
    np.save(tmp_path / "array.npy", array)
    with pytest.raises(InputError, match=f"is not an image: {cause}"):
        pixels(tmp_path / "array.npy")


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("y", [np.arange(70), np.arange(70)[::-1] / 2], ids=["ascending", "descending"])
@pytest.mark.parametrize("order", [("y", "x", "band"), ("band", "y", "x"), ("x", "band", "y")], ids="-".join)
def test_an_image_keeps_its_rows(engine, y, order, tmp_path):
    image = xarray.DataArray(BANDS, {"y": y, "x": np.arange(100)}, ("y", "x", "band")).transpose(*order)
    image.expand_dims(time=[5]).to_netcdf(tmp_path / "image.nc", engine=engine, unlimited_dims=["time"])
    assert_reads_as(tmp_path / "image.nc", BANDS)
    assert as_image(tmp_path / "image.nc", "image").georeference is None


PLACE = rasterio.Affine(0.5, 0, 435000, 0, -0.5, 3355000)


def assert_is_the_map(path):
    assert_reads_as(path, GREY)
    crs, transform = as_image(path, "image").georeference
    assert rasterio.CRS.from_wkt(crs).to_epsg() == 32617
    assert transform.almost_equals(PLACE)


@pytest.mark.parametrize("engine", ENGINES)
@pytest.mark.parametrize("step", [1, -1], ids=["north first", "south first"])
def test_a_map_has_north_at_the_top(engine, step, tmp_path):
    centres = {"y": 3355000 - 0.25 - np.arange(70) / 2, "x": 435000.25 + np.arange(100) / 2}
    image = xarray.DataArray(GREY, centres, ("y", "x"), "image").rio.write_crs(32617)
    image[::step].to_netcdf(tmp_path / "map.nc", engine=engine)
    assert_is_the_map(tmp_path / "map.nc")


@pytest.mark.parametrize("kind", ["NC", "NC4C"])
def test_netcdf_from_gdal(kind, tmp_path):
    place = {"crs": "EPSG:32617", "transform": PLACE}
    with rasterio.open(tmp_path / "map.tif", "w", "GTiff", 100, 70, 1, dtype="int16", **place) as file:
        file.write(GREY, 1)
    rasterio.shutil.copy(tmp_path / "map.tif", tmp_path / "map.nc", driver="netCDF", format=kind)
    assert_is_the_map(tmp_path / "map.nc")

    Image.fromarray(texture(70, 100)).save(tmp_path / "photo.png")
    rasterio.shutil.copy(tmp_path / "photo.png", tmp_path / "photo.nc", driver="netCDF", format=kind)
    assert_reads_as(tmp_path / "photo.nc", texture(70, 100))


@pytest.mark.parametrize("engine", ENGINES)
def test_packed_values_and_their_fill(engine, tmp_path):
    values = np.where(GREY > 1500, np.nan, GREY / 100 + 3)
    packing = {"dtype": "int16", "scale_factor": -0.01, "add_offset": 3, "_FillValue": -32767}
    dataset = xarray.Dataset({"image": (("y", "x"), values)})
    dataset.to_netcdf(tmp_path / "packed.nc", engine=engine, encoding={"image": packing})
    np.testing.assert_allclose(pixels(tmp_path / "packed.nc"), values, rtol=1e-6)


@pytest.mark.parametrize("engine", [*ENGINES, "zarr"])
@pytest.mark.parametrize(
    ("attributes", "hidden"),
    [
        ({"valid_range": np.int8([0, 5])}, [-2, -1, 6]),
        ({"valid_min": np.int8(0), "scale_factor": 2.0}, [-2, -1]),
        ({"valid_max": np.int8(-2), "_Unsigned": "true"}, [-1]),
        ({"valid_range": [0.0, 1.0], "scale_factor": 0.1}, []),
        ({"missing_value": np.int8([-2, 3])}, [-2, 3]),
        ({"missing_value": np.int8(3), "_FillValue": np.int8(-1)}, [-1, 3]),
    ],
)
def test_all_that_cf_calls_missing(attributes, hidden, engine, tmp_path):
    stored = np.arange(-2, 7, dtype=np.int8).reshape(3, 3)
    dataset = xarray.Dataset({"image": (("y", "x"), stored, attributes)})
    if engine == "zarr":
        dataset.to_zarr(tmp_path / "a", consolidated=False)
    else:
        dataset.to_netcdf(tmp_path / "a", engine=engine)
    assert stored[np.isnan(pixels(tmp_path / "a"))].tolist() == hidden
    assert np.isfinite(views(tmp_path / "a", stored, input={"nodata": "none"})).all()


@pytest.mark.parametrize("engine", ENGINES)
def test_one_variable_of_several(engine, tmp_path):
    path = tmp_path / "pair.nc"
    pair = [view.astype(np.int16) for view in plane(69, 99, 3)]  # odd sides, so records are padded
    variables = {"left": (("y", "x"), pair[0]), "right": (("y", "x"), pair[1])}
    dataset = xarray.Dataset(variables, {"lat": (("y", "x"), pair[0] / 9)})
    dataset.to_netcdf(path, engine=engine, unlimited_dims=["y"])
    dataset.to_zarr(tmp_path / "pair.zarr", consolidated=False)
    with pytest.raises(InputError, match=r"holds 2 images: name one, such as .*pair\.nc/left"):
        pixels(path)
    with pytest.raises(InputError, match=r"has no image middle; it has left, right"):
        pixels(path / "middle")
    for sources in (path / "left", path / "right"), (path, path), [tmp_path / "pair.zarr"] * 2:
        np.testing.assert_array_equal(views(*sources), pair)
    result = tilestereo.match(path / "left", path / "right", tmp_path / "out", (0, 7))
    assert abs(np.median(result.disparity) - 3) < 0.1


@pytest.mark.parametrize("step", [1, 2])
def test_a_zarr_map_that_xarray_has_cropped_keeps_its_place(step, tmp_path):
    centres = {"y": 3355000 - 0.25 - np.arange(70) / 2, "x": 435000.25 + np.arange(100) / 2}
    image = xarray.DataArray(GREY, centres, ("y", "x"), "image").rio.write_crs(32617).rio.write_transform()
    image[10::step, 20::step].to_zarr(tmp_path / "crop.zarr", consolidated=False)
    assert_reads_as(tmp_path / "crop.zarr", GREY[10::step, 20::step])
    crs, transform = as_image(tmp_path / "crop.zarr", "image").georeference
    assert rasterio.CRS.from_wkt(crs).to_epsg() == 32617
    assert rasterio.transform.xy(transform, 3, 5) == (
        centres["x"][20 + 5 * step],
        centres["y"][10 + 3 * step],
    )


def test_a_zarr_arrays_axes_go_by_their_names(tmp_path):
    pair = np.stack([GREY.T, BANDS[..., 1].T])[:, None]
    latitudes = {"lat": (("x", "y"), GREY.T / 9)}
    dataset = xarray.Dataset({"image": (("view", "time", "x", "y"), pair)}, latitudes)
    dataset.to_zarr(tmp_path / "pair.zarr", consolidated=False)
    np.testing.assert_array_equal(views(*[tmp_path / "pair.zarr"] * 2), [GREY, BANDS[..., 1]])


def test_a_photo_that_went_through_rioxarray_stays_upright(tmp_path):
    Image.fromarray(texture(70, 100)).save(tmp_path / "photo.png")
    with rioxarray.open_rasterio(tmp_path / "photo.png") as photo:
        photo.to_dataset(name="image").to_netcdf(tmp_path / "photo.nc", engine="h5netcdf")
    assert_reads_as(tmp_path / "photo.nc", texture(70, 100))


@pytest.mark.parametrize("compression", [None, "zlib"])
def test_true_stays_true_in_tifffiles_booleans(compression, tmp_path):
    tifffile.imwrite(tmp_path / "mask.tif", GREY > 1200, compression=compression)
    np.testing.assert_array_equal(pixels(tmp_path / "mask.tif") != 0, GREY > 1200)


def test_a_pgm_in_ascii_is_not_called_damaged(tmp_path):
    cv2.imwrite(str(tmp_path / "a.pgm"), texture(70, 100), [cv2.IMWRITE_PXM_BINARY, 0])
    with pytest.raises(InputError, match="a Netpbm image in ASCII"):
        pixels(tmp_path / "a.pgm")


def test_a_bmp_with_alpha_is_read_or_refused_by_its_kind(tmp_path):
    """Only newer versions of GDAL know its header."""
    cv2.imwrite(str(tmp_path / "a.bmp"), cv2.cvtColor(texture(70, 100), cv2.COLOR_GRAY2BGRA))
    try:
        assert_reads_as(tmp_path / "a.bmp", texture(70, 100))
    except InputError as error:
        refusal = str(error)
        assert "a kind of BMP that is not read" in refusal


@pytest.mark.parametrize("image", [GREY > 999, BANDS.transpose(2, 0, 1)], ids=["booleans", "bands"])
def test_a_tiff_of_an_array_is_turned_by_its_orientation(image, tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", np.rot90(image, axes=(-2, -1)), extratags=[(274, "H", 1, 6)])
    assert_reads_as(tmp_path / "a.tif", image)
