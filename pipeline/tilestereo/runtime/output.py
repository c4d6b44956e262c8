"""Stages that write layers of the store, and the check of what they have written."""

import functools
from abc import abstractmethod
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from tilestereo.arrays import Array
from tilestereo.grid import Box, Grid
from tilestereo.runtime import workspace
from tilestereo.runtime.executor import Request, Work
from tilestereo.runtime.resources import Resources
from tilestereo.runtime.stage import AnyStage, Phase, Stage, Storage
from tilestereo.storage.patches import tile_key
from tilestereo.storage.store.layers import Layer
from tilestereo.storage.store.sink import Sink

_COPIES_OF_A_CHUNK = 4  # that Zarr may hold while it encodes or decodes one


class Chunk(NamedTuple):
    """What the task of an output stage computes."""

    layers: Mapping[str, Array]  # each declared layer, with the shape of the tile's core
    counts: Sequence[int] = ()  # which the stage sums over its chunks


class _Written(NamedTuple):
    """What the driver learns of a chunk."""

    checksums: list[int]  # in the order of the stage's layers
    counts: list[int]


class OutputStage(Stage[Request, Chunk]):
    """A stage whose tiles are the chunks of the layers that it declares.

    Its task only computes a `Chunk`. This class writes it, keeps its checksums, and skips it in a resumed
    run. All the output stages of a run have the same grid.

    Attributes:
        checksums: uint32 (chunk, layer), once the stage has ended.
        counts: the sums of the chunks' counts.
    """

    checksums: Array
    counts: list[int]

    @abstractmethod
    def task_memory(self) -> int:
        """Returns the bytes that the task allocates at once for the largest chunk, its result included."""

    def resources(self) -> Resources:
        """Returns the memory to compute a chunk or to write it, and a done marker for each."""
        largest = max(np.dtype(layer.dtype).itemsize for layer in self.layers)
        writing = (bytes_a_pixel(self.layers) + _COPIES_OF_A_CHUNK * largest) * self.grid.core(0).area
        return Resources(max(self.task_memory(), writing), scratch_files=len(self.grid))

    def phases(self, storage: Storage) -> Iterator[Phase]:
        """Yields one phase, in which each chunk is computed and written."""
        self.checksums = np.zeros((len(self.grid), len(self.layers)), np.uint32)
        self.counts = []
        writer = _ChunkWriter(storage, self.name, self.grid, self.layers, self.task(storage))
        work = Work(workspace.releasing(writer), lambda chunk: (chunk, self.request(chunk)), self.describe)
        yield Phase(work, self.tiles(), self.title, self._note, self.needs, is_last=True)

    def _note(self, chunk: int, written: _Written) -> None:
        """Keeps a chunk's checksums, and adds its counts."""
        self.checksums[chunk] = written.checksums
        self.add_counts(written.counts)

    def add_counts(self, counts: Sequence[int]) -> None:
        """Adds a chunk's counts to the sums."""
        totals = self.counts or [0] * len(counts)
        self.counts = [total + count for total, count in zip(totals, counts, strict=True)]


@dataclass(frozen=True)
class _ChunkWriter:
    """The part of an output stage that travels to workers."""

    storage: Storage
    stage_name: str
    grid: Grid
    layers: Sequence[Layer]
    compute: Callable[[Any], Chunk]

    def __call__(self, numbered_request: tuple[int, Any]) -> _Written:
        """Computes and writes a chunk, unless an earlier attempt has left it whole."""
        chunk, request = numbered_request
        scratch, sink = self.storage
        window = self.grid.core(chunk).slices
        names = [layer.name for layer in self.layers]
        marker = tile_key(self.stage_name, self.grid, chunk)
        if scratch.is_left_over(marker):
            with scratch.open(marker) as done:
                written = _Written(done["checksums"].tolist(), done["counts"].tolist())
            if sink.holds(window, dict(zip(names, written.checksums, strict=True))):
                return written
        computed = self.compute(request)
        checksums = sink.write(window, self._as_declared(computed, chunk))
        written = _Written([checksums[name] for name in names], list(computed.counts))
        scratch.write(marker, {name: np.array(row, np.int64) for name, row in written._asdict().items()})
        return written

    def _as_declared(self, computed: Chunk, chunk: int) -> dict[str, Array]:
        """Returns a chunk's layers in their declared types, and raises ValueError for a wrong shape."""
        shape = self.grid.core(chunk).shape
        layers = {layer.name: np.asarray(computed.layers[layer.name], layer.dtype) for layer in self.layers}
        for name, values in layers.items():
            if values.shape != shape:  # NumPy would broadcast it
                raise ValueError(f"the layer {name} has shape {values.shape}, not {shape}")
        return layers


def bytes_a_pixel(layers: Sequence[Layer]) -> int:
    """Returns the size of one pixel of all these layers together."""
    return sum(np.dtype(layer.dtype).itemsize for layer in layers)


class Outputs:
    """The output stages among a run's stages, in the order in which the store lists their layers."""

    def __init__(self, stages: Sequence[AnyStage]) -> None:
        self._stages = [stage for stage in stages if isinstance(stage, OutputStage)]
        self.layers = [layer for stage in self._stages for layer in stage.layers]
        self.names = [layer.name for layer in self.layers]
        grids = {stage.grid for stage in self._stages}
        if len(grids) != 1 or len(set(self.names)) < len(self.names):
            raise ValueError("a run needs output stages, with one grid and with layers of different names")
        (self.grid,) = grids

    def checksums(self) -> Array:
        """Returns uint32 (chunk, layer), once the stages have ended."""
        return np.hstack([stage.checksums for stage in self._stages])


class _Expected(NamedTuple):
    """A chunk as a complete store should hold it."""

    core: Box
    checksums: dict[str, int]


def _holds(sink: Sink, expected: _Expected) -> bool:
    """Returns whether the sink has a chunk of every layer, undamaged."""
    return sink.holds(expected.core.slices, expected.checksums)


class VerifyStage(Stage[_Expected, bool]):
    """Reads every chunk of a complete store. A result says whether its chunk has the stored checksums."""

    def __init__(self, outputs: Outputs, checksums: Array) -> None:
        super().__init__("verify", outputs.grid)
        self._outputs = outputs
        self._checksums = checksums

    def task(self, storage: Storage) -> Callable[[_Expected], bool]:
        """Returns the check of one chunk."""
        return functools.partial(_holds, storage.sink)

    def request(self, tile: int) -> _Expected:
        """Returns the chunk's place and its checksums."""
        checksums = dict(zip(self._outputs.names, self._checksums[tile].tolist(), strict=True))
        return _Expected(self.grid.core(tile), checksums)

    def resources(self) -> Resources:
        """Returns the memory to decode one chunk of the largest layer."""
        largest = max(np.dtype(layer.dtype).itemsize for layer in self._outputs.layers)
        return Resources(_COPIES_OF_A_CHUNK * largest * self.grid.core(0).area)
