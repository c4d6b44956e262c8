"""Reading a result that is in memory as if it were a store."""

from functools import cached_property
from pathlib import Path

import numpy as np

from tilestereo.arrays import Array
from tilestereo.grid import Box, Grid
from tilestereo.outputs.reader import StoreReader
from tilestereo.storage.store.georeference import Georeference
from tilestereo.storage.store.in_memory import InMemory
from tilestereo.storage.store.layers import CHUNK, Layer


class MemoryReader(StoreReader):
    """Gives a run's arrays to whatever reads a store in the calling thread. It copies none."""

    portable = False

    def __init__(self, result: InMemory) -> None:
        self._result = result
        self._describe(Path("the result"), result.attributes)
        self.grid = Grid(result.layers[self.main_layer].shape, (CHUNK, CHUNK))

    def layer(self, name: str) -> Layer:
        """Returns a layer as it was declared."""
        return self._result.declared[name]

    def chunk(self, name: str, chunk: int) -> Array:
        """Returns one chunk of a layer as (y, x)."""
        return self.read(name, self.grid.core(chunk))

    def read(self, name: str, box: Box) -> Array:
        """Returns any box of a layer as (y, x)."""
        whole = self._result.layers[name]
        return whole if box == self.grid.image else whole[box.slices]

    @cached_property
    def _offset_grid(self) -> Array:
        """The vertical offsets that were taken out of RIGHT, as a store would hold them."""
        if not self.attributes["run"]["survey"]["corrected"]:
            return np.zeros((2, 2), np.float32)
        return np.array(self.attributes["plan"]["geometry"]["offsets"], np.float32)

    def georeference(self) -> Georeference | None:
        """Returns the CRS and the transform, if the layers have any."""
        return self._result.place
