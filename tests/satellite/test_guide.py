"""The commands and the code of docs/guide/dsm.md, in their order, on a rendered scene."""

import shutil

import numpy as np
import pytest
import rasterio
from rasterio.transform import Affine

import rendered
from support.guides import follow

GEOID_HEIGHT = 50  # m


def write_level_geoid(path):
    place = {"crs": "EPSG:4326", "transform": Affine(10, 0, -180, 0, -10, 90)}
    with rasterio.open(path, "w", "GTiff", 36, 18, 1, dtype="float32", **place) as file:
        file.write(np.full((18, 36), GEOID_HEIGHT, np.float32), 1)


@pytest.mark.slow
def test_the_guide_leads_from_two_images_to_a_hillshade(site_of, tmp_path, monkeypatch, capsys, in_thread):
    site = site_of(side=240, views=rendered.views(3), cloud=False)
    monkeypatch.chdir(tmp_path)
    for source, name in zip(
        [*site.images, site.truth], ["A.tif", "B.tif", "C.tif", "lidar.tif"], strict=True
    ):
        shutil.copy(source, name)
    write_level_geoid("us_nga_egm96_15.tif")

    follow("dsm")

    assert "the WGS 84 ellipsoid" in capsys.readouterr().out
    with rasterio.open("dsm.tif") as heights, rasterio.open("shade.tif") as shade:
        assert heights.crs == shade.crs == site.crs
        ((height,),) = heights.sample([site.centre + 20.25])
        assert height == pytest.approx(site.height(*site.centre + 20.25), abs=1)
        assert shade.read(1, masked=True).std() > 20
