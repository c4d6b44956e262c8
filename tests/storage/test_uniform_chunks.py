"""A chunk with one value throughout is written quickly, and as any other would be."""

import numpy as np
import pytest

from tilestereo.grid import Grid
from tilestereo.storage.store.layers import Layer
from tilestereo.storage.store.store import Store


@pytest.mark.parametrize(("dtype", "fill", "value"), [("float32", np.nan, np.nan), ("uint8", 1, 7)])
def test_a_broadcast_value_gives_the_files_and_checksums_of_a_full_array(tmp_path, dtype, fill, value):
    grid = Grid((70, 100), (32, 48))
    results = []
    for spread in np.full, lambda shape, one: np.broadcast_to(one, shape):
        store = Store(tmp_path / str(len(results)))
        store.require_layers([Layer("layer", dtype, fill)], grid)
        cores = [grid.core(chunk) for chunk in range(len(grid))]
        one = np.array(value, dtype)
        checksums = [store.write(core.slices, {"layer": spread(core.shape, one)}) for core in cores]
        files = {file.relative_to(store.path): file.read_bytes() for file in store.path.glob("layer/c/*/*")}
        assert len(files) == len(grid)
        results.append((checksums, files))
    assert results[0] == results[1]
