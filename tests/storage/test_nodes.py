"""A store's metadata is what Zarr itself writes."""

import json
import shutil

import numpy as np
import pytest
import zarr
from zarr.codecs import ZstdCodec

import tilestereo
from support.pairs import plane
from tilestereo.storage.store import nodes
from tilestereo.storage.store.store import Store


@pytest.mark.parametrize("values", [np.int32(7), np.float64([1.5, np.nan]), np.uint8([[1, 2, 3]])], ids=repr)
def test_small_arrays(values, tmp_path):
    values = np.asarray(values)
    dimensions = "yx"[: values.ndim]
    store = Store(tmp_path)
    store.set_attributes({})
    store.put("ours", values, dimensions, {"units": "m"})
    zarr.create_array(
        tmp_path / "zarrs",
        data=values,
        chunks=values.shape,
        compressors=ZstdCodec(checksum=True),
        dimension_names=dimensions or None,
        attributes={"units": "m"},
    )
    assert nodes.read(tmp_path / "ours") == nodes.read(tmp_path / "zarrs")
    np.testing.assert_array_equal(zarr.open_array(tmp_path / "ours")[...], values, strict=True)
    np.testing.assert_array_equal(nodes.read_small(tmp_path / "zarrs"), values, strict=True)


@pytest.mark.filterwarnings("ignore:Consolidated metadata")
def test_a_store_is_consolidated_as_zarr_does_it(tmp_path):
    tilestereo.match(*plane(40, 90, 3), tmp_path / "ours", (0, 7), "fast")
    shutil.copytree(tmp_path / "ours", tmp_path / "zarrs")
    zarr.consolidate_metadata(tmp_path / "zarrs")
    ours, zarrs = (json.loads((tmp_path / name / "zarr.json").read_text()) for name in ("ours", "zarrs"))
    assert "survey/vertical_offset" in ours["consolidated_metadata"]["metadata"]
    assert ours == zarrs
