"""The colours that points and reports take from each form of image."""

import imageio.v3 as iio
import numpy as np
import pytest
import rasterio
import tifffile
import zarr
from PIL import Image
from rasterio.enums import ColorInterp

from tilestereo.storage.images.rgb import RgbImage

# Blocks of pure colours, so that a stretch changes nothing. 1 stands for black, since 0 may be fill.
COLOURS = np.uint8([[[255, 1, 1], [1, 255, 1]], [[1, 1, 255], [255, 255, 1]]]).repeat(20, 0).repeat(30, 1)


def blue_first(path):
    with rasterio.open(path, "w", "GTiff", 60, 40, 4, dtype="uint16") as image:
        image.write(8 * np.uint16(COLOURS[..., [2, 1, 0, 0]]).transpose(2, 0, 1))
        image.colorinterp = [ColorInterp[name] for name in ("blue", "green", "red", "undefined")]


def with_a_tag(path):
    values = COLOURS / np.float32(1e6)
    values[:5] = -9999
    tifffile.imwrite(path, values, photometric="rgb", extratags=[(42113, "s", 0, "-9999")])


@pytest.mark.filterwarnings("ignore::rasterio.errors.NotGeoreferencedWarning")
@pytest.mark.parametrize(
    ("name", "write"),
    [
        ("palette.png", lambda path: Image.fromarray(COLOURS).quantize(4).save(path)),
        ("alpha.png", lambda path: iio.imwrite(path, np.dstack([COLOURS, np.full((40, 60), 200, np.uint8)]))),
        ("bgrn.tif", blue_first),
        ("float.tif", with_a_tag),
        ("bands.zarr", lambda path: zarr.create_array(path, data=COLOURS.transpose(2, 0, 1))),
    ],
)
def test_colours_survive(name, write, tmp_path):
    write(tmp_path / name)
    image = RgbImage(tmp_path / name)
    with image.open() as read:
        levels = image.levels(read(slice(0, 40), slice(0, 60)))
        colours = image.as_bytes(read(slice(10, 40), slice(7, 50)), levels)
    np.testing.assert_allclose(colours[..., :3], COLOURS[10:, 7:50], atol=1)
