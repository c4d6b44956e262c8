"""Chunks are written without Zarr, and just as Zarr would write them."""

import zlib

import numpy as np
import pytest
import zarr

from tilestereo.grid import Grid
from tilestereo.storage.store.layers import Layer
from tilestereo.storage.store.store import Store

GRID = Grid((70, 100), (32, 48))
CORES = [GRID.core(chunk) for chunk in range(len(GRID))]


def chunk_files(store):
    return {file.relative_to(store.path): file.read_bytes() for file in store.path.glob("layer/c/*/*")}


@pytest.mark.parametrize(
    ("dtype", "fill"), [("float32", np.nan), ("float32", 0), ("uint8", 1), ("int16", -1)]
)
@pytest.mark.parametrize("is_uniform", [False, True])
def test_the_files_are_those_that_zarr_writes(tmp_path, dtype, fill, is_uniform):
    values = np.random.default_rng(0).integers(0, 200, GRID.shape).astype(dtype)
    if is_uniform:
        values = np.broadcast_to(values[0, 0], GRID.shape)
    ours = Store(tmp_path / "ours")
    zarrs = Store(tmp_path / "zarrs")
    for store in ours, zarrs:
        store.require_layers([Layer("layer", dtype, fill)], GRID)
    for core in CORES:
        assert ours.holds(core.slices, ours.write(core.slices, {"layer": values[core.slices]}))
    zarr.open_array(zarrs.path / "layer")[:] = values
    assert len(chunk_files(ours)) == len(GRID)
    assert chunk_files(ours) == chunk_files(zarrs)


def test_a_damaged_chunk_is_noticed_even_by_plain_zarr(tmp_path):
    store = Store(tmp_path)
    store.require_layers([Layer("layer", "float32", np.nan)], GRID)
    values = np.random.default_rng(0).random(CORES[0].shape, np.float32)
    checksums = store.write(CORES[0].slices, {"layer": values})
    file = tmp_path / "layer/c/0/0"
    content = bytearray(file.read_bytes())
    content[len(content) // 2] ^= 1
    file.write_bytes(content)
    with pytest.raises(RuntimeError, match="checksum"):
        zarr.open_array(tmp_path / "layer")[:]
    for damaged in content, content[:50], b"":
        file.write_bytes(damaged)
        assert not store.holds(CORES[0].slices, checksums)


@pytest.mark.parametrize("compressors", ["auto", zarr.codecs.GzipCodec()])
def test_a_layer_with_other_codecs_is_read(compressors, tmp_path):
    values = np.random.default_rng(0).random(GRID.shape, np.float32)
    zarr.create_array(tmp_path / "layer", data=values, chunks=GRID.tile_shape, compressors=compressors)
    chunk = values[CORES[-1].slices]
    read = Store(tmp_path).read("layer", CORES[-1].slices, zlib.crc32(chunk.tobytes()))
    np.testing.assert_array_equal(read, chunk)


def test_a_layer_that_was_compressed_in_another_way_is_made_anew(tmp_path):
    zarr.create_array(tmp_path / "layer", shape=GRID.shape, chunks=GRID.tile_shape, dtype="uint8")
    store = Store(tmp_path)
    store.require_layers([Layer("layer", "uint8", 0)], GRID)
    store.write(CORES[0].slices, {"layer": np.full(CORES[0].shape, 7, np.uint8)})
    assert zarr.open_array(tmp_path / "layer")[0, 0] == 7
