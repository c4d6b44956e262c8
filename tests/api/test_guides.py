"""The guides "xarray, on your own cluster" and "What to change, by symptom"."""

import re
import shlex

import numpy as np
import pytest
import rasterio
import xarray

from support.command import call
from support.guides import follow
from support.pairs import square_before_a_wall
from support.paths import DOCS


@pytest.fixture(autouse=True)
def images(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    left, right = square_before_a_wall()
    place = "EPSG:32617", rasterio.Affine(0.3, 0, 5e5, 0, -0.3, 4e6)
    for name, view in {"left": left, "right": right, "mask": (left < 250).astype(np.uint8)}.items():
        with rasterio.open(f"{name}.tif", "w", "GTiff", 200, 120, 1, *place, "uint8") as file:
            file.write(view, 1)


@pytest.mark.slow
@pytest.mark.cluster
def test_xarray():
    names = follow("xarray")
    with xarray.open_dataset("out.nc") as written, rasterio.open("measured.tif") as measured:
        assert written.disparity.rio.crs == measured.crs == "EPSG:32617"
        assert measured.read(1)[60, 130] == pytest.approx(20, abs=0.3)
        np.testing.assert_array_equal(written.disparity.isnull(), ~names["clear"].compute())


@pytest.mark.slow
def test_every_remedy_runs(tmp_path):
    follow("symptoms")
    (tmp_path / "elsewhere").mkdir()
    rows = re.findall(r"(?m)^\|.*", (DOCS / "guide" / "symptoms.md").read_text())
    remedies = re.findall(r"`(--[^`]+)`", "".join(rows))
    assert len(remedies) > 15
    for remedy in remedies:
        # A worker process would take longer to start than all the rest.
        options = [*shlex.split(remedy), *(["--dry-run"] if "--memory" in remedy else [])]
        call(
            "match", "left.tif", "right.tif", "try.zarr", "--window", 40, 20, 120, 80, "--overwrite", *options
        )
