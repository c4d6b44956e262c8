"""The layout of an exported GeoTIFF, for shapes whose overviews end awkwardly."""

import numpy as np
import pytest
import rasterio
import tifffile

import tilestereo
from support.surfaces import TRANSFORM, write_model
from tilestereo.storage.images.writers import tiff


@pytest.mark.parametrize("shape", [(1, 1), (1, 4100), (8197, 3), (513, 1025)])
@pytest.mark.parametrize("big", [False, True], ids=["classic", "BigTIFF"])
def test_each_overview_is_the_mean_of_the_level_above(shape, big, tmp_path, monkeypatch):
    if big:
        monkeypatch.setattr(tiff, "_CLASSIC_LIMIT", 100)
    heights = np.random.default_rng(0).integers(0, 64, shape).astype(np.float32)
    heights[heights > 50] = np.nan
    heights[0, 0] = 1
    tilestereo.export(write_model(tmp_path / "s.zarr", heights, chunk=1024), tmp_path / "h.tif")
    with tifffile.TiffFile(tmp_path / "h.tif") as file:
        assert file.is_bigtiff == big
        levels = [page.asarray().reshape(page.imagelength, page.imagewidth) for page in file.pages]
    np.testing.assert_array_equal(levels[0], heights, strict=True)
    assert max(levels[-1].shape) <= 512
    with rasterio.open(tmp_path / "h.tif") as opened:
        assert (opened.transform, opened.tags(ns="IMAGE_STRUCTURE")["LAYOUT"]) == (TRANSFORM, "COG")
    for number, level in enumerate(levels[1:]):
        height, width = level.shape
        above = np.pad(levels[number], [(0, 1), (0, 1)], constant_values=np.nan)[: 2 * height, : 2 * width]
        means = np.ma.masked_invalid(above).reshape(height, 2, width, 2).mean(axis=(1, 3))
        np.testing.assert_allclose(level, means.filled(np.nan), atol=1e-5)
        with rasterio.open(tmp_path / "h.tif", overview_level=number) as overview:
            np.testing.assert_array_equal(overview.read(1), level)
