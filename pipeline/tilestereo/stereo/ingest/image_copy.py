"""The copy of an image in scratch: uint16 on the model's grey scale, at full size and reduced."""

import functools
from collections.abc import Callable, Mapping
from dataclasses import dataclass

import numpy as np

from tilestereo.arrays import Array
from tilestereo.grid import Box, Grid, Shape
from tilestereo.runtime.resources import Resources
from tilestereo.stereo.ingest.pieces import (
    CHROMA_LAYERS,
    WHOLE_CHUNKS,
    WINDOW_CUTS,
    Cuts,
    cut_into_pieces,
    has_data,
)
from tilestereo.stereo.plan import MatchPlan, View
from tilestereo.stereo.units import NO_DATA
from tilestereo.storage.patches import expect_rims, patch_name, read_patches, rims_first, tile_key
from tilestereo.storage.scratch import Scratch
from tilestereo.storage.store.layers import CHUNK

Layers = Mapping[str, Array]  # uint16 (y, x), by name

COPY = "copy"  # the folder in scratch
COPY_UNIT = (CHUNK, 4 * CHUNK)  # of an input image. It is wide since the search reads along the rows.
_EMPTY_PATCH = np.full((1, 1), NO_DATA, np.uint16)
_LEVEL_BYTES = 2
_GREY_BYTES = 2.25  # for each pixel, with its reduced image
_CHROMA_BYTES = 4


@dataclass(frozen=True)
class ImageCopy:
    """Where one image's copy lies. A window of it may reach outside the image, where it has NO_DATA."""

    name: str
    units: Grid  # of whole chunks, in which it is written; the reduced grey has an object for each
    factors: Shape  # by which the rows and the columns of the small copy are reduced
    colour: bool = False  # whether it holds chroma

    @functools.cached_property
    def chunks(self) -> Grid:
        """The chunks, of which each has an object at full size."""
        return Grid(self.units.shape, (CHUNK, CHUNK))

    @property
    def layers(self) -> tuple[str, ...]:
        """The names of its layers."""
        return ("grey", *CHROMA_LAYERS) if self.colour else ("grey",)

    def resources(self, task_memory: int, may_have_colour: bool) -> Resources:
        """Returns the resources of a stage that writes the copy."""
        a_pixel = _GREY_BYTES + _CHROMA_BYTES if may_have_colour else _GREY_BYTES
        size = int(a_pixel * self.units.image.area)
        return Resources(task_memory, scratch_bytes=size, scratch_files=len(self.chunks) + len(self.units))

    def has(self, scratch: Scratch, unit: int) -> bool:
        """Returns whether an earlier attempt has written a unit."""
        return scratch.is_left_over(self._small_key(unit))

    def write(self, scratch: Scratch, unit: int, layers: Layers) -> None:
        """Writes a unit, given each of its layers."""
        box = self.units.core(unit)
        self.write_by_chunk(
            scratch, unit, lambda chunk: {name: layers[name][chunk.within(box)] for name in layers}
        )

    def write_empty(self, scratch: Scratch, unit: int) -> None:
        """Writes a unit without data."""
        self.write_by_chunk(scratch, unit, lambda _: None)

    def write_by_chunk(self, scratch: Scratch, unit: int, layers_of: Callable[[Box], Layers | None]) -> None:
        """Writes a unit's chunks, and then its reduced grey, which marks it as done.

        `layers_of` returns the layers of the chunk with a box, or None if that has no data.
        """
        from tilestereo.stereo.ingest.resample import reduced  # a kernel, which the driver can do without

        small_box = self.units.core(unit).reduced(self.factors)
        small = np.full(small_box.shape, NO_DATA, np.uint16)
        for chunk in self.chunks.touching(self.units.core(unit)):
            box = self.chunks.core(chunk)
            layers = layers_of(box)
            if layers is None:
                patches = {patch_name(layer, box): _EMPTY_PATCH for layer in self.layers}
            else:
                patches = _patches(layers, box, WINDOW_CUTS if scratch.reads_whole_arrays else WHOLE_CHUNKS)
                small[box.reduced(self.factors).within(small_box)] = reduced(layers["grey"], self.factors)
            scratch.write(self._key(chunk), patches)
        scratch.write(
            self._small_key(unit), {patch_name("grey", small_box): small if small.any() else _EMPTY_PATCH}
        )

    def read(self, scratch: Scratch, box: Box, layer: str = "grey", step: int = 1) -> Array:
        """Returns every `step`-th row of a window of one layer."""
        cores = {self._key(chunk): self.chunks.core(chunk) for chunk in self.chunks.touching(box)}
        expect_rims(scratch, cores, box, _LEVEL_BYTES * len(self.layers))
        return read_patches(scratch, cores, layer, box, self.units.image, np.uint16, NO_DATA, step)

    def read_small(self, scratch: Scratch, box: Box) -> Array:
        """Returns a window, given in reduced pixels, of the reduced grey."""
        rows, columns = self.factors
        full_size = Box(box.top * rows, box.left * columns, box.bottom * rows, box.right * columns)
        keys = map(self._small_key, self.units.touching(full_size))
        image = self.units.image.reduced(self.factors)
        return read_patches(scratch, keys, "grey", box, image, np.uint16, NO_DATA)

    def _key(self, chunk: int) -> str:
        """Returns the key of a chunk at full size."""
        return tile_key(f"{COPY}/{self.name}", self.chunks, chunk)

    def _small_key(self, unit: int) -> str:
        """Returns the key of a unit's reduced grey."""
        return tile_key(f"{COPY}/small-{self.name}", self.units, unit)


def copy_of(plan: MatchPlan, view: View) -> ImageCopy:
    """Returns the copy of one view of a match."""
    stats = plan.image_stats.get(view)
    return ImageCopy(
        view, Grid(plan.shapes[view], plan.units[view]), plan.factors, bool(stats and stats.colour)
    )


def _patches(layers: Layers, chunk: Box, cuts: Cuts) -> dict[str, Array]:
    """Cuts a chunk's layers into patches. One without data takes no room."""
    patches = {}
    for layer, levels in layers.items():
        for name, piece in cut_into_pieces(layer, levels, chunk, cuts).items():
            patches[name] = piece if has_data(piece) else _EMPTY_PATCH
    return rims_first(patches, chunk)
