"""The stage that the architecture page adds, exactly as the page has it."""

import inspect
import re
import sys
import types

import numpy as np
import pytest
import rasterio
import xarray

import tilestereo
from support.command import call
from support.pairs import plane
from support.paths import DOCS
from tilestereo.api import stages


@pytest.fixture
def with_the_example(monkeypatch):
    """Adds the page's file as a module, and applies its changes to the list of stages."""
    page = (DOCS / "design/architecture.md").read_text().partition("## Adding a stage")[2]
    (new_file,) = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    module = types.ModuleType("tilestereo.stereo.slope")
    exec(new_file, vars(module))
    monkeypatch.setitem(sys.modules, module.__name__, module)
    source = inspect.getsource(stages)
    for old_line, new_line in re.findall(r"```diff\n (.*\n)\+(.*\n)```", page):
        assert source.count(old_line) == 1
        source = source.replace(old_line, old_line + new_line)
    changed = {}
    exec(source, changed)
    monkeypatch.setattr(stages, "match_stages", changed["match_stages"])


def test_the_layer_is_in_the_result_and_in_a_checked_store(with_the_example, tmp_path):
    left, right = plane(60, 1100, 4)  # two chunks
    place = {"crs": "EPSG:32617", "transform": rasterio.Affine(2, 0, 100, 0, -2, 900)}
    with rasterio.open(tmp_path / "left.tif", "w", "GTiff", 1100, 60, 1, dtype="uint8", **place) as file:
        file.write(left, 1)
    result = tilestereo.match(left, right, None, (0, 15))
    expected = np.hypot(*np.gradient(result.disparity))
    assert expected.any()
    np.testing.assert_array_equal(result.layers["slope"], expected)

    store = tmp_path / "out.zarr"
    tilestereo.match(tmp_path / "left.tif", right, store, (0, 15))
    (store / "slope/c/0/1").unlink()
    assert "the slope chunk" in call("export", store, tmp_path / "d.tif", status=2).stderr
    tilestereo.match(tmp_path / "left.tif", right, store, (0, 15))
    slope = xarray.open_zarr(store).slope
    np.testing.assert_array_equal(slope, expected)
    assert slope.attrs["grid_mapping"] == "spatial_ref"
    call("export", store, tmp_path / "slope.tif", "--layer", "slope")
    with rasterio.open(tmp_path / "slope.tif") as exported:
        np.testing.assert_array_equal(exported.read(1), expected)
