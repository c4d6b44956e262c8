"""The passes over the inputs of `mrf.solve`, and the bytes that a tile's solve reads of them."""

import functools
from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from tilestereo.arrays import Array
from tilestereo.grid import Box, Grid
from tilestereo.mrf.volume import statistics
from tilestereo.mrf.volume.inputs import COSTS, Source
from tilestereo.mrf.volume.quantise import Quantisation
from tilestereo.mrf.volume.statistics import Statistics
from tilestereo.runtime.resources import Resources
from tilestereo.runtime.stage import Stage, Storage
from tilestereo.storage.patches import copy_patches, patch_name, tile_key
from tilestereo.storage.scratch import Scratch

READING_BYTES = 32  # for each value of a part: float64 as decoded, as read and as scaled, and its byte
_LAYER = "bytes"


def _quantised(source: Source, values: Array, quantisation: Quantisation) -> Array:
    """Returns a part's costs, or its edges' kinds, as uint8."""
    return quantisation.costs(values) if source.name == COSTS else quantisation.edge_kinds(values)


@dataclass(frozen=True)
class FromSource:
    """Reads an input's bytes from the input itself."""

    source: Source
    quantisation: Quantisation

    def read_into(self, out: Array, scratch: Scratch, box: Box, wanted: Box) -> None:
        """Fills the `wanted` part of an array that stands for `box`."""
        parts = self.source.parts
        for part in parts.touching(wanted):
            piece = parts.core(part).clipped(wanted)
            out[piece.within(box)] = _quantised(self.source, self.source.read(piece), self.quantisation)


@dataclass(frozen=True)
class FromCopy:
    """Reads an input's bytes from what its `CopyStage` has left in scratch."""

    folder: str
    parts: Grid

    def read_into(self, out: Array, scratch: Scratch, box: Box, wanted: Box) -> None:
        """Fills the `wanted` part of an array that stands for `box`."""
        keys = [tile_key(self.folder, self.parts, part) for part in self.parts.touching(wanted)]
        copy_patches(scratch, keys, _LAYER, box, wanted, out)


Reader = FromSource | FromCopy


class ScanStage(Stage[int, Statistics]):
    """Reads an input through, and checks it. It writes nothing."""

    unit = "parts"

    def __init__(self, source: Source) -> None:
        super().__init__(f"reading the {source.name}", source.parts)
        self.in_driver = not source.is_portable
        self._source = source

    def task(self, storage: Storage) -> Callable[[int], Statistics]:
        """Returns the reading of one part."""
        return functools.partial(statistics.of_part, self._source)

    def resources(self) -> Resources:
        """Returns the memory to read one part."""
        return Resources(READING_BYTES * self._source.part_values)

    def statistics(self) -> Statistics:
        """Returns those of the whole input, once the stage has ended."""
        return statistics.joined(list(self.results.values()))


def _copy_part(source: Source, quantisation: Quantisation, scratch: Scratch, folder: str, part: int) -> int:
    """Puts one part's bytes in scratch, unless they are there, and returns the digest of its values."""
    key = tile_key(folder, source.parts, part)
    if not scratch.is_left_over(key):
        box = source.parts.core(part)
        values = source.read(box)
        digest = np.array(statistics.digest_of(values, part), np.uint64)
        as_bytes = _quantised(source, values, quantisation)
        scratch.write(key, {patch_name(_LAYER, box): as_bytes, "digest": digest})
    with scratch.open(key) as copy:
        return int(copy["digest"])


class CopyStage(Stage[int, int]):
    """Copies an input to scratch as bytes, so that rounds need not decode or compute it again."""

    unit = "parts"

    def __init__(self, source: Source, quantisation: Quantisation) -> None:
        super().__init__(f"copy-{source.name.replace(' ', '-')}", source.parts)
        self.title = f"copying the {source.name}"
        self.in_driver = not source.is_portable
        self._source = source
        self._quantisation = quantisation

    def task(self, storage: Storage) -> Callable[[int], int]:
        """Returns the copying of one part, which gives the digest of what it has copied."""
        return functools.partial(_copy_part, self._source, self._quantisation, storage.scratch, self.name)

    def resources(self) -> Resources:
        """Returns the memory to read one part, and the size of the copy."""
        return Resources(
            task_memory=READING_BYTES * self._source.part_values,
            scratch_bytes=int(np.prod(self._source.shape)),
            scratch_files=len(self.grid),
        )

    def digest(self) -> int:
        """Returns that of all that was copied, once the stage has ended."""
        return statistics.total_digest(list(self.results.values()))

    def reader(self) -> FromCopy:
        """Returns the reader of the copy."""
        return FromCopy(self.name, self.grid)
