"""A file in one of GDAL's rarer formats is read as its writer means it, or refused by its true cause."""

import gzip
import os

import cv2
import numpy as np
import pytest
import rasterio
import rasterio.shutil
import tifffile
from PIL import Image

from support.images import assert_reads_as, pixels
from support.pairs import texture
from tilestereo import InputError

pytestmark = pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")
COLOUR = np.dstack([texture(150, 200, seed).clip(1, 254) for seed in range(3)])
GREY = COLOUR[..., 0]


def write(path, image, driver, **options):
    bands = np.atleast_3d(image).transpose(2, 0, 1)
    profile = {"dtype": bands.dtype, "transform": rasterio.Affine(1, 0, 5, 0, -1, 7)}
    with rasterio.MemoryFile() as memory, memory.open("GTiff", *bands.shape[::-1], **profile) as source:
        source.write(bands)
        rasterio.shutil.copy(source, path, driver=driver, **options)


def write_vrt(path, *bands):
    path.write_text(f'<VRTDataset rasterXSize="200" rasterYSize="150">{"".join(bands)}</VRTDataset>')


def source_band(file, kind="Byte"):
    source = f'<SimpleSource><SourceFilename relativeToVRT="1">{file}</SourceFilename></SimpleSource>'
    return f'<VRTRasterBand dataType="{kind}">{source}</VRTRasterBand>'


def assert_refused_once_cut(path, image, kept):
    assert_reads_as(path, image)
    largest = max(path.parent.iterdir(), key=os.path.getsize)
    os.truncate(largest, int(kept * largest.stat().st_size))
    with pytest.raises(InputError, match="truncated or damaged"):
        pixels(path)


@pytest.mark.parametrize(
    ("driver", "name"),
    [
        ("ENVI", "a.img"),
        ("EHdr", "a.bil"),
        ("ILWIS", "a.mpr"),
        ("ISIS3", "a.cub"),
        ("PCIDSK", "a.pix"),
        ("PDS4", "a.xml"),
        ("VICAR", "a.vic"),
    ],
)
def test_a_truncated_raw_file_is_refused(driver, name, tmp_path):
    write(tmp_path / name, GREY, driver)
    assert_refused_once_cut(tmp_path / name, GREY, 0.6)


@pytest.mark.parametrize("interleave", ["bsq", "bil", "bip"])
def test_one_missing_byte_of_envi_is_noticed(interleave, tmp_path):
    write(tmp_path / "a.img", COLOUR, "ENVI", interleave=interleave)
    assert_refused_once_cut(tmp_path / "a.img", COLOUR, 0.99999)


def test_compressed_envi_is_short_but_whole(tmp_path):
    write(tmp_path / "a.img", GREY // 64, "ENVI")
    (tmp_path / "a.img").write_bytes(gzip.compress((tmp_path / "a.img").read_bytes()))
    with (tmp_path / "a.hdr").open("a") as header:
        header.write("file compression = 1\n")
    assert_refused_once_cut(tmp_path / "a.img", GREY // 64, 0.9)


RAW_BAND = """<VRTRasterBand dataType="Byte" subClass="VRTRawRasterBand">
<SourceFilename relativeToVRT="1">a.img</SourceFilename></VRTRasterBand>"""


@pytest.mark.parametrize("band", [source_band("a.img"), RAW_BAND], ids=["ENVI", "raw"])
def test_a_vrt_does_not_hide_a_truncated_source(band, tmp_path):
    write(tmp_path / "a.img", GREY, "ENVI")
    write_vrt(tmp_path / "a.vrt", band)
    assert_refused_once_cut(tmp_path / "a.vrt", GREY, 0.6)


def test_the_bands_of_a_vrt_may_differ_in_type(tmp_path):
    bands = [GREY, COLOUR[..., 1] * np.uint16(200)]
    for number, band in enumerate(bands):
        tifffile.imwrite(tmp_path / f"{number}.tif", band)
    write_vrt(tmp_path / "a.vrt", source_band("0.tif"), source_band("1.tif", "UInt16"))
    assert_reads_as(tmp_path / "a.vrt", np.stack(bands))


def test_a_vrt_names_its_missing_source(tmp_path):
    write_vrt(tmp_path / "a.vrt", source_band("gone.tif"))
    with pytest.raises(InputError, match=r"a\.vrt refers to \S*gone\.tif, which does not exist"):
        pixels(tmp_path / "a.vrt")


def test_an_animated_webp_is_refused_as_such(tmp_path):
    Image.fromarray(COLOUR).save(tmp_path / "a.webp", save_all=True, append_images=[Image.fromarray(~COLOUR)])
    with pytest.raises(InputError, match="is an animated WebP"):
        pixels(tmp_path / "a.webp")


def test_a_pngs_transparent_colour_is_hidden_and_white_is_not(tmp_path):
    image = COLOUR.copy()
    image[:9] = 255, 0, 255
    image[9:20] = 255
    Image.fromarray(image).save(tmp_path / "a.png", transparency=(255, 0, 255))
    assert_reads_as(tmp_path / "a.png", np.where(np.indices(image.shape)[0] < 9, np.nan, image))


def test_the_unlabelled_alpha_in_opencvs_tiff(tmp_path):
    image = np.dstack([COLOUR, np.full_like(GREY, 255)])
    image[20:60, 30:90, 3] = 0
    cv2.imwrite(tmp_path / "a.tif", cv2.cvtColor(image, cv2.COLOR_RGBA2BGRA))
    assert_reads_as(tmp_path / "a.tif", image)


def test_a_grey_whose_zero_is_white_keeps_its_16_bits(tmp_path):
    stored = GREY.astype(np.uint16) * 4
    tifffile.imwrite(tmp_path / "a.tif", stored, photometric="miniswhite", metadata=None)
    assert_reads_as(tmp_path / "a.tif", 65535 - stored)


@pytest.mark.parametrize(("dtype", "black"), [("float32", 1), ("int16", 2**15 - 1), ("uint32", 2**32 - 1)])
def test_a_grey_of_any_type_whose_zero_is_white(dtype, black, tmp_path):
    tifffile.imwrite(tmp_path / "a.tif", GREY.astype(dtype), photometric="miniswhite")
    assert_reads_as(tmp_path / "a.tif", black - GREY.astype(float))


def test_a_palette_with_a_band_of_alpha(tmp_path):
    alpha = np.where(GREY > 99, 255, 0).astype(np.uint8)
    image = Image.fromarray(COLOUR).quantize().convert("PA")
    image.putalpha(Image.fromarray(alpha))
    image.save(tmp_path / "a.tif")
    assert_reads_as(tmp_path / "a.tif", np.asarray(image.convert("RGBA")))
