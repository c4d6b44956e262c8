"""Any form of image that `match` reads serves as ground truth or as a mask, in every command."""

import csv
import json

import imageio.v3 as iio
import numpy as np
import pytest
import rasterio
import tifffile
import xarray
import zarr

import tilestereo
from support.command import call, refusal
from support.pairs import plane
from support.servers import upload

LEFT, RIGHT = plane(1030, 1040, 5)  # four chunks of a store

# Right in 800 rows, wrong by 2.5 px in 100, and unknown in the rest.
TRUTH = np.full(LEFT.shape, 5, np.float32)
TRUTH[:100] = np.nan
TRUTH[100:200] = 7.5
TRUTH[1000:] = np.nan
KNOWN_PIXELS = 900 * 1040

MASK = np.zeros(LEFT.shape, bool)
MASK[:300] = True


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    path = tmp_path_factory.mktemp("store") / "out.zarr"
    tilestereo.match(LEFT, RIGHT, path, (0, 9))
    return path


@pytest.fixture(scope="module")
def truth_tiff(tmp_path_factory):
    path = tmp_path_factory.mktemp("truth") / "truth.tif"
    tifffile.imwrite(path, TRUTH)
    return path


@pytest.fixture(scope="module")
def expected(store, truth_tiff):
    """The scores against the truth as a plain TIFF."""
    figures = scores(store, truth_tiff)
    assert figures["pixels"] == KNOWN_PIXELS
    assert figures["bad-2"] == pytest.approx(100 / 9)
    return figures


def scores(*arguments):
    return json.loads(call("evaluate", *arguments, "--json").stdout)


def encoded(dtype, unknown, divisor=1):
    """Returns the truth as a file holds it."""
    return np.where(np.isnan(TRUTH), unknown, TRUTH * divisor).astype(dtype)


def write_pfm(path, image):
    kind = "PF" if image.ndim == 3 else "Pf"
    header = f"{kind}\n{image.shape[1]} {image.shape[0]}\n-1.0\n"
    path.write_bytes(header.encode() + image[::-1].astype("<f4").tobytes())


def write_xarray(path, image, zarr_format=3, **encoding):
    dataset = xarray.Dataset({"values": (("y", "x"), image)}, {"x": np.arange(image.shape[1])})
    dataset.to_zarr(path, zarr_format=zarr_format, consolidated=False, encoding={"values": encoding})


@pytest.mark.parametrize(
    ("values", "options", "divisor"),
    [
        pytest.param(TRUTH, {}, None, id="NaN"),
        pytest.param(TRUTH, {"fill_value": np.nan, "chunks": (100, 300)}, None, id="unwritten chunks"),
        pytest.param(TRUTH[None], {"zarr_format": 2}, None, id="one band, format 2"),
        pytest.param(encoded(np.float32, np.inf), {}, None, id="infinity"),
        pytest.param(encoded(np.float32, -999), {}, None, id="-999"),
        pytest.param(encoded(np.uint8, 0, 4), {}, 4, id="unsigned"),
        pytest.param(encoded(np.int16, -9999, 16), {"fill_value": -9999}, 16, id="signed"),
        pytest.param(encoded(np.int16, -1, 16), {"attributes": {"_FillValue": -1}}, 16, id="_FillValue"),
    ],
)
def test_a_zarr_array_as_truth(values, options, divisor, store, expected, tmp_path):
    zarr.create_array(tmp_path / "truth.zarr", data=values, **options)
    divisor_option = ["--divisor", divisor] if divisor else []
    assert scores(store, tmp_path / "truth.zarr", *divisor_option) == expected


@pytest.mark.parametrize("zarr_format", [2, 3])
@pytest.mark.parametrize(("dtype", "fill", "divisor"), [("float32", -1.0, 1), ("uint16", 65535, 256)])
def test_an_xarray_group_as_truth(dtype, fill, divisor, zarr_format, store, expected, tmp_path):
    truth = tmp_path / "truth.zarr"
    write_xarray(truth, TRUTH * divisor, zarr_format, dtype=dtype, _FillValue=fill)
    assert zarr.open_array(truth / "values")[0, 0] == fill
    assert scores(store, truth, "--divisor", divisor) == expected


@pytest.mark.parametrize("zarr_format", [2, 3])
@pytest.mark.parametrize("unknown", ["_FillValue", "missing_value"])
def test_truth_that_xarray_has_packed(unknown, zarr_format, store, expected, tmp_path):
    packing = {"dtype": "int16", "scale_factor": 1 / 16, "add_offset": 100, unknown: -5}
    write_xarray(tmp_path / "truth.zarr", TRUTH, zarr_format, **packing)
    assert scores(store, tmp_path / "truth.zarr") == expected
    assert scores(store, tmp_path / "truth.zarr", "--divisor", 16) == expected


@pytest.mark.parametrize(
    ("dtype", "scale", "offset", "options"),
    [
        ("int16", 1 / 16, 0, []),
        ("uint8", 0.5, 5, []),
        ("float32", -1, 9, []),
        ("uint8", 0.5, 5, ["--divisor", 2]),
    ],
)
def test_a_geotiffs_scale_and_offset(dtype, scale, offset, options, store, expected, tmp_path):
    place = rasterio.Affine(1, 0, 5, 0, -1, 7)
    with rasterio.open(
        tmp_path / "a.tif", "w", "GTiff", *TRUTH.shape[::-1], 1, None, place, dtype, 99
    ) as file:
        file.write(np.nan_to_num((TRUTH - offset) / scale, nan=99).astype(dtype), 1)
        file.scales = [scale]
        file.offsets = [offset]
    assert scores(store, tmp_path / "a.tif", *options) == expected


def test_truth_whose_zero_is_white_keeps_its_numbers(store, expected, tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", TRUTH, photometric="miniswhite")
    assert scores(store, tmp_path / "a.tif") == expected


def test_another_stores_disparity_as_truth(store):
    assert f"holds 3 images: name one, such as {store}/disparity" in refusal("evaluate", store, store)
    assert scores(store, store / "disparity")["mean_error"] == 0


def test_an_export_for_asp_as_truth(store, tmp_path):
    tilestereo.export(store, tmp_path / "run-F.tif", layer="asp")
    figures = scores(store, tmp_path / "run-F.tif")
    assert figures["pixels"] == tifffile.imread(tmp_path / "run-F.tif")[..., 2].sum()
    assert figures["mean_error"] == 0


@pytest.mark.parametrize(
    ("name", "values"), [("no suffix", encoded(np.float32, np.inf)), ("equal.pfm", np.dstack([TRUTH] * 3))]
)
def test_any_pfm_of_grey_as_truth(name, values, store, expected, tmp_path):
    write_pfm(tmp_path / name, values)
    assert scores(store, tmp_path / name) == expected


@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("bool.zarr", lambda path: zarr.create_array(path, data=MASK)),
        ("grey.zarr", lambda path: zarr.create_array(path, data=np.where(MASK, 255, 128).astype(np.uint8))),
        ("group.zarr", lambda path: write_xarray(path, MASK)),
        ("finite.pfm", lambda path: write_pfm(path, MASK)),
        ("infinite.pfm", lambda path: write_pfm(path, np.where(MASK, np.inf, 1))),
    ],
)
def test_forms_of_a_mask(name, write, store, truth_tiff, tmp_path):
    write(tmp_path / name)
    figures = scores(store, truth_tiff, "--mask", tmp_path / name)
    assert figures["pixels"] == 200 * 1040
    assert figures["bad-1"] == 50


@pytest.mark.parametrize(
    ("values", "cause"),
    [
        (encoded(np.uint16, 0, 256), "give --divisor"),
        (MASK, "give --divisor"),
        (np.dstack([TRUTH, TRUTH, 2 * TRUTH]), "is in colour"),
        (TRUTH[:5, :6], "is 6 x 5 px, but the store is 1040 x 1030"),
    ],
)
def test_a_zarr_array_that_is_no_truth(values, cause, store, tmp_path):
    zarr.create_array(tmp_path / "truth.zarr", data=values)
    assert cause in refusal("evaluate", store, tmp_path / "truth.zarr")


def test_a_pfm_in_colour_is_no_truth(store, tmp_path):
    write_pfm(tmp_path / "truth.pfm", np.dstack([TRUTH, TRUTH, 2 * TRUTH]))
    assert "is in colour" in refusal("evaluate", store, tmp_path / "truth.pfm")


def test_a_damaged_chunk_of_truth_is_refused(store, tmp_path):
    zarr.create_array(tmp_path / "truth.zarr", data=TRUTH)
    (tmp_path / "truth.zarr/c/0/0").write_bytes(b"rot")
    assert "truth.zarr is damaged" in refusal("evaluate", store, tmp_path / "truth.zarr")


def test_a_report_is_the_same_with_zarr_as_with_tiff(store, tmp_path):
    tifffile.imwrite(tmp_path / "truth.tif", TRUTH)
    tifffile.imwrite(tmp_path / "mask.tif", MASK.astype(np.uint8))
    write_xarray(tmp_path / "truth.zarr", TRUTH, _FillValue=-1.0)
    zarr.create_array(tmp_path / "mask.zarr", data=MASK)
    pages = {}
    for suffix in "tif", "zarr":
        files = "--truth", tmp_path / f"truth.{suffix}", "--mask", tmp_path / f"mask.{suffix}"
        call("report", store, tmp_path / "report.html", *files, "--overwrite")
        page = (tmp_path / "report.html").read_text()
        pages[suffix] = page.replace(f"truth.{suffix}", "TRUTH").replace(f"mask.{suffix}", "MASK")
    assert "bad-2" in pages["zarr"]
    assert pages["zarr"] == pages["tif"]


@pytest.mark.slow
@pytest.mark.cluster
def test_zarr_truth_and_mask_in_a_batchs_list(tmp_path):
    rows = slice(50, 350)
    iio.imwrite(tmp_path / "left.png", LEFT[rows])
    iio.imwrite(tmp_path / "right.png", RIGHT[rows])
    zarr.create_array(tmp_path / "truth.zarr", data=encoded(np.uint8, 0, 4)[rows])
    zarr.create_array(tmp_path / "mask.zarr", data=MASK[rows])
    (tmp_path / "pairs.csv").write_text(
        "left,right,range,truth,mask,divisor\nleft.png,right.png,0..9,truth.zarr,mask.zarr,4\n"
    )
    call("batch", tmp_path / "pairs.csv", tmp_path / "out", "--workers", 1)
    (row,) = csv.DictReader((tmp_path / "out/summary.csv").read_text("utf-8-sig").splitlines())
    assert row["status"] == "done"
    assert float(row["bad-1_all"]) == 40
    assert float(row["bad-1_masked"]) == 50


@pytest.mark.slow
@pytest.mark.cluster
def test_truth_and_mask_on_s3(bucket, store, expected, tmp_path):
    for name, values in ("truth.zarr", TRUTH), ("mask.zarr", MASK):
        zarr.create_array(tmp_path / name, data=values)
        upload(tmp_path / name, bucket / name)
    assert scores(store, bucket / "truth.zarr") == expected

    write_pfm(tmp_path / "truth.pfm", TRUTH)
    (bucket / "truth.pfm").write_bytes((tmp_path / "truth.pfm").read_bytes())
    figures = scores(store, bucket / "truth.pfm", "--mask", bucket / "mask.zarr")
    assert figures["pixels"] == 200 * 1040
    assert figures["bad-1"] == 50
