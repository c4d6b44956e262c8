"""RPCs and dates, in each form in which they are delivered."""

import os
import shutil
from datetime import UTC, datetime

import numpy as np
import pytest
import rasterio
import rasterio.shutil
from numpy.testing import assert_allclose
from rasterio import Affine

from support import rpc_forms
from support.command import call
from support.images import pixels
from support.pairs import plane, texture
from support.rpc_forms import SCENE, camera, for_gdal, gdal_pixels, geom_text, ground, write_image
from tilestereo.errors import InputError
from tilestereo.storage.images.opening import as_image
from tilestereo.storage.images.rpc_files import read_acquisition

pytestmark = pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")

RPC = camera()
IN_SCENE = gdal_pixels(for_gdal(RPC), *ground(RPC))
CROP = np.zeros((100, 120), np.uint8)
UTM = {"crs": "EPSG:32636", "transform": Affine(0.5, 0, 319000, 0, -0.5, 3317800)}
SIDE_FILES = {
    ".RPB": rpc_forms.rpb_text(RPC),
    "_RPC.TXT": rpc_forms.rpc_txt(RPC),
    ".geom": geom_text(RPC),
    ".XML": rpc_forms.digital_globe_xml(RPC),
}


def assert_pixels(image, expected=IN_SCENE):
    assert_allclose(read_acquisition(image).rpc.project(*ground(RPC)), expected, atol=1e-6)


def from_origin(row, column):
    return IN_SCENE - [[row], [column]]


def with_side_file(folder, ending, text=None, name="a.tif", **options):
    (folder / f"a{ending}").write_text(text or SIDE_FILES[ending], encoding="utf-8")
    return write_image(folder / name, **options)


def error_of(image):
    with pytest.raises(InputError) as raised:
        read_acquisition(image)
    return str(raised.value)


@pytest.mark.parametrize("driver", ["GTiff", "NITF", "VRT", "ENVI"])
def test_an_rpc_in_the_image_is_read(tmp_path, driver):
    source = write_image(tmp_path / "source.tif", rpcs=for_gdal(RPC))
    rasterio.shutil.copy(source, tmp_path / "a.image", driver=driver)
    assert_pixels(tmp_path / "a.image")
    assert read_acquisition(tmp_path / "a.image").date is None  # although GDAL stamps a NITF file


@pytest.mark.parametrize("ending", SIDE_FILES)
@pytest.mark.parametrize("case", [str.upper, str.lower])
def test_an_rpc_beside_the_image_is_read_and_nothing_is_written(tmp_path, ending, case):
    image = with_side_file(tmp_path, case(ending), SIDE_FILES[ending])
    assert_pixels(image)
    assert len(list(tmp_path.iterdir())) == 2


@pytest.mark.parametrize("ending", [".RPB", "_RPC.TXT", ".geom"])
@pytest.mark.parametrize(("name", "driver"), [("a.tif", "GTiff"), ("a.png", "PNG")])
def test_a_text_file_may_come_from_windows_and_lie_beside_any_format(tmp_path, ending, name, driver):
    text = "\ufeff" + SIDE_FILES[ending].replace("\n", "\r\n")
    assert_pixels(with_side_file(tmp_path, ending, text, name, driver=driver))


def test_a_geom_may_have_its_terms_in_the_older_order(tmp_path):
    assert_pixels(with_side_file(tmp_path, ".geom", geom_text(RPC, "A")))


@pytest.mark.parametrize("suffix", ["TIF", "JP2"])
def test_a_dimap_product_is_read_whole_or_by_tile(tmp_path, suffix):
    scene = np.uint8(texture(*SCENE))
    whole = rpc_forms.write_dimap(tmp_path, RPC, scene, suffix)
    tile = tmp_path / f"IMG_PHR1B_P_001_R1C2.{suffix}"
    assert_pixels(whole)
    assert np.array_equal(pixels(as_image(whole, "image")), scene)
    assert_pixels(tile, from_origin(0, 200))
    assert_pixels(tmp_path / f"IMG_PHR1B_P_001_R2C1.{suffix}", from_origin(150, 0))
    for image in whole, tile:
        assert read_acquisition(image).date == datetime(2013, 2, 8, 8, 36, 9, tzinfo=UTC)

    whole.unlink()
    assert_pixels(tmp_path / f"IMG_PHR1B_P_001_R1C1.{suffix}")
    assert "needs a DIM_PHR1B_P_001.XML beside it" in error_of(tile)


def test_side_files_are_found_under_a_name_that_is_not_utf_8(tmp_path):
    (tmp_path / "product").mkdir()
    rpc_forms.write_dimap(tmp_path / "product", RPC, np.zeros(SCENE, np.uint8))
    folder = (tmp_path / "product").rename(tmp_path / os.fsdecode(b"caf\xe9"))
    assert_pixels(folder / "IMG_PHR1B_P_001_R2C2.TIF", from_origin(150, 200))


@pytest.mark.slow
def test_side_files_are_found_on_s3(tmp_path, bucket):
    rpc_forms.write_dimap(tmp_path, RPC, np.zeros(SCENE, np.uint8))
    for number, (ending, text) in enumerate(SIDE_FILES.items()):
        write_image(tmp_path / f"{number}.tif")
        (tmp_path / f"{number}{ending}").write_text(text)
    write_image(tmp_path / "bare.tif")
    for file in tmp_path.iterdir():
        (bucket / "in" / file.name).write_bytes(file.read_bytes())

    for name in "0.tif", "1.tif", "2.tif", "3.tif", "DIM_PHR1B_P_001.XML":
        assert_pixels(f"s3://bucket/in/{name}")
    assert_pixels("s3://bucket/in/IMG_PHR1B_P_001_R2C2.TIF", from_origin(150, 200))
    assert "s3://bucket/in/bare.tif has no RPC" in error_of("s3://bucket/in/bare.tif")


@pytest.mark.parametrize("ending", [".geom", ".RPB"])
def test_a_scenes_rpc_is_moved_to_the_origin_in_a_crops_transform(tmp_path, ending):
    image = with_side_file(tmp_path, ending, pixels=CROP, transform=Affine.translation(250, 80))
    assert_pixels(image, from_origin(80, 250))


def test_a_crop_of_a_crop_with_an_origin_is_refused(tmp_path):
    """Its RPC starts neither at 0 nor at minus the origin, so nothing says whether it was moved again."""
    of_chip = RPC.model_copy(update={"line_off": RPC.line_off - 5000, "samp_off": RPC.samp_off - 7000})
    image = write_image(tmp_path / "crop.tif", rpcs=for_gdal(of_chip), transform=Affine.translation(200, 200))
    with pytest.raises(InputError, match="unclear whether the RPC"):
        read_acquisition(image)


def test_a_crop_may_be_reduced(tmp_path):
    image = with_side_file(tmp_path, ".geom", pixels=CROP, transform=Affine(2, 0, 100, 0, 2, 40))
    # Its first pixel covers the scene's rows 40 and 41, and columns 100 and 101.
    assert_pixels(image, from_origin(40.5, 100.5) / 2)


def test_a_scenes_rpc_is_scaled_once_for_a_reduced_image(tmp_path):
    halved = np.zeros((SCENE[0] // 2, SCENE[1] // 2), np.uint8)
    image = with_side_file(tmp_path, ".RPB", pixels=halved, transform=Affine.scale(2))
    assert_pixels(image, from_origin(0.5, 0.5) / 2)

    own = {name: getattr(RPC, name) / 2 for name in ("line_off", "samp_off", "line_scale", "samp_scale")}
    rpcs = for_gdal(RPC.model_copy(update=own))
    assert_pixels(write_image(tmp_path / "b.tif", halved, rpcs=rpcs, transform=Affine.scale(2)), IN_SCENE / 2)

    part = write_image(tmp_path / "c.tif", halved[:90, :90], rpcs=rpcs, transform=Affine.scale(3))
    assert "is resampled to pixels of 3 x 3, and it is unclear" in error_of(part)


@pytest.mark.parametrize("place", [{}, UTM, {"transform": Affine.translation(1, 1)}])
def test_a_crop_that_gdal_has_made_is_not_moved_again(tmp_path, place):
    scene = write_image(tmp_path / "scene.tif", rpcs=for_gdal(RPC), **place)
    with rasterio.open(f"vrt://{scene}?srcwin=250,80,120,100") as window:
        rasterio.shutil.copy(window, tmp_path / "crop.tif")
    assert_pixels(scene)
    assert_pixels(tmp_path / "crop.tif", from_origin(80, 250))


def test_a_chip_lies_where_its_corners_say(tmp_path):
    corners = {11: (0.5, 0.5), 12: (0.5, 119.5), 21: (99.5, 0.5), 22: (99.5, 119.5)}
    tags = {}
    for corner, (row, column) in corners.items():
        tags |= {f"ICHIP_OP_ROW_{corner}": row, f"ICHIP_FI_ROW_{corner}": row + 80}
        tags |= {f"ICHIP_OP_COL_{corner}": column, f"ICHIP_FI_COL_{corner}": column + 250}
    assert_pixels(write_image(tmp_path / "a.tif", CROP, tags, rpcs=for_gdal(RPC)), from_origin(80, 250))


def test_a_map_transform_is_no_origin(tmp_path):
    assert_pixels(with_side_file(tmp_path, ".geom", **UTM))


@pytest.mark.parametrize("place", [{}, UTM])
def test_a_crop_that_does_not_say_where_it_lies_is_refused(tmp_path, place):
    message = error_of(with_side_file(tmp_path, ".geom", pixels=CROP, **place))
    assert "a.geom is for a scene of 400 x 300 px" in message


def test_an_rpc_that_may_be_the_crops_or_the_scenes_is_refused(tmp_path):
    padded = RPC.model_copy(update={"line_scale": 160, "samp_scale": 210})
    image = write_image(tmp_path / "a.tif", CROP, rpcs=for_gdal(padded), transform=Affine.translation(60, 60))
    assert "unclear whether the RPC" in error_of(image)


def test_an_rpc_of_a_far_smaller_image_is_refused(tmp_path):
    image = with_side_file(tmp_path, ".RPB", pixels=np.zeros((1200, 1600), np.uint8))
    assert "a.RPB does not cover the 1600 x 1200 px" in error_of(image)


@pytest.mark.parametrize(
    ("ending", "text", "cause"),
    [
        (".RPB", SIDE_FILES[".RPB"][:-200], "a.RPB is incomplete: it lacks SAMP_DEN_COEFF"),
        (".RPB", SIDE_FILES[".RPB"].replace("latScale = 0.0007", "latScale = 0"), "LAT_SCALE is zero"),
        (".RPB", SIDE_FILES[".RPB"].replace("29.975", "29,975"), "LAT_OFF has 2 values"),
        ("_RPC.TXT", SIDE_FILES["_RPC.TXT"][:-100], "a_RPC.TXT is incomplete: it lacks SAMP_DEN_COEFF_"),
        ("_RPC.TXT", SIDE_FILES["_RPC.TXT"][:-8], "a_RPC.TXT is damaged: a denominator is zero"),
        (".XML", SIDE_FILES[".XML"][:-100], "GDAL reads none from a.XML"),
        (".geom", geom_text(RPC, height_off="nan"), "'nan' in HEIGHT_OFF is not a number"),
        (".geom", geom_text(RPC, line_num_coeff_07=""), "it lacks LINE_NUM_COEFF_07"),
        (".geom", geom_text(RPC, polynomial_format=""), "needs a polynomial_format"),
        (".geom", geom_text(RPC, **{"adjustment_0.adj_param_1.parameter": 0.1}), "adjusts its RPC"),
        (".geom", "type: ossimSarSensorModel\n", "only a model of the type ossimSarSensorModel"),
        (".txt", "notes", "a.tif has no RPC: there is none in the file, and beside it no a.RPB, a_RPC.TXT"),
    ],
    ids=lambda value: value[:30],
)
def test_a_bad_rpc_is_refused_by_its_cause(tmp_path, ending, text, cause):
    assert cause in error_of(with_side_file(tmp_path, ending, text))


@pytest.mark.parametrize(
    ("tags", "expected"),
    [
        ({"NITF_IDATIM": "20141005160138", "NITF_FDT": "20180101000000"}, (2014, 10, 5, 16, 1, 38)),
        ({"NITF_IDATIM": "05160138ZOCT04"}, (2004, 10, 5, 16, 1, 38)),
        ({"NITF_IDATIM": "20141005------"}, (2014, 10, 5)),
        ({"IMAGING_DATE": "2013-02-08", "IMAGING_TIME": "08:36:09.1Z"}, (2013, 2, 8, 8, 36, 9, 100_000)),
        ({"IMAGING_DATE": "2013-02-08"}, (2013, 2, 8)),
        ({"NITF_IDATIM": "--------------"}, None),
        ({"TIFFTAG_DATETIME": "2018:12:18 09:22:03", "DATASET_PRODUCTION_DATE": "2019-09-03"}, None),
    ],
)
def test_the_date_is_that_of_the_acquisition(tmp_path, tags, expected):
    date = read_acquisition(write_image(tmp_path / "a.tif", tags=tags, rpcs=for_gdal(RPC))).date
    assert date == (expected and datetime(*expected, tzinfo=UTC))


@pytest.mark.parametrize(
    ("ending", "text"),
    [(".XML", None), (".geom", geom_text(RPC, **{"support_data.image_date": "2015-09-30T10:56:56Z"}))],
    ids=["xml", "geom"],
)
def test_the_date_may_be_beside_the_image(tmp_path, ending, text):
    date = read_acquisition(with_side_file(tmp_path, ending, text)).date
    assert date == datetime(2015, 9, 30, 10, 56, 56, tzinfo=UTC)


def test_real_files_are_read_as_gdal_reads_them(tmp_path, data):
    forms = data / "satellite/rpc-forms"
    images = [data / "satellite/reunion/img_01.tif", data / "satellite/jax068/JAX_068_016_RGB.tif"]
    images += [forms / "wv3_20.NTF", write_image(tmp_path / "wv2.tif")]
    shutil.copy(forms / "rpc_WV2.xml", tmp_path / "wv2.xml")
    for number, name in enumerate(["rpc_SPOT6.xml", "RPC_P1BP--2017092838284574CP.XML"]):
        shutil.copy(forms / name, tmp_path / f"RPC_{number}.XML")
        images.append(write_image(tmp_path / f"IMG_{number}_R1C1.TIF"))
    for image in images:
        rpc = read_acquisition(image).rpc
        with rasterio.open(image) as dataset:
            assert_allclose(rpc.project(*ground(rpc)), gdal_pixels(dataset.rpcs, *ground(rpc)), atol=1e-6)


def test_both_real_crops_show_the_great_pyramid(data):
    for name in "img1.tif", "img2.tif":
        rpc, date = read_acquisition(data / "satellite/gizeh" / name)
        assert (np.abs(rpc.project(31.1342, 29.9792, 150) - 400) < 250).all()
        assert date.date().isoformat() == "2013-02-08"


@pytest.mark.slow
@pytest.mark.parametrize(
    ("right_height", "cause"), [(280, "a rectified pair has equal heights"), (300, "--force")]
)
def test_match_points_raw_images_to_dsm(tmp_path, in_thread, right_height, cause):
    views = np.uint8(texture(*SCENE)), np.uint8(texture(right_height, SCENE[1], seed=1))
    left, right = (
        write_image(tmp_path / f"{name}.tif", view) for name, view in zip("ab", views, strict=True)
    )
    (tmp_path / "a.RPB").write_text(SIDE_FILES[".RPB"])
    command = "match", left, right, tmp_path / "out.zarr"
    assert "dsm" not in call(*command, status=2).stderr.splitlines()[-1].replace(str(tmp_path), "")

    (tmp_path / "b.geom").write_text(geom_text(RPC, number_lines=right_height))
    message = call(*command, status=2).stderr.splitlines()[-1]
    assert cause in message
    assert "`tilestereo dsm " in message


def test_a_rectified_pair_with_rpcs_is_matched(tmp_path, in_thread):
    views = zip("ab", plane(60, 120, 5), strict=True)
    left, right = (write_image(tmp_path / f"{name}.tif", view, rpcs=for_gdal(RPC)) for name, view in views)
    assert "dsm" not in call("match", left, right, tmp_path / "out.zarr").stderr.replace(str(tmp_path), "")
