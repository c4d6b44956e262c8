"""The copy of an image in scratch: uint16 on the model's grey scale, at full size and reduced."""

from collections.abc import Mapping
from dataclasses import dataclass

import numpy as np

from tilestereo.arrays import Array
from tilestereo.grid import Box, Grid, Shape
from tilestereo.runtime.resources import Resources
from tilestereo.stereo.ingest.digests import DIGEST_BYTES, combined
from tilestereo.stereo.ingest.pieces import CHROMA_LAYERS, WINDOW_CUTS, cut_into_pieces, has_data
from tilestereo.stereo.plan import MatchPlan, View
from tilestereo.stereo.units import NO_DATA
from tilestereo.storage.images.raster import PIECE
from tilestereo.storage.patches import patch_name, read_patches, tile_key
from tilestereo.storage.scratch import Scratch

COPY = "copy"  # the folder in scratch
_EMPTY_PATCH = np.full((1, 1), NO_DATA, np.uint16)
_GREY_BYTES = 2.25  # for each pixel, with its reduced image
_CHROMA_BYTES = 4
_FILES_A_UNIT = 2


@dataclass(frozen=True)
class ImageCopy:
    """Where one image's copy lies. A window of it may reach outside the image, where it has NO_DATA."""

    name: str
    units: Grid  # in which it is written
    factors: Shape  # by which the rows and the columns of the small copy are reduced
    colour: bool = False  # whether it holds chroma

    @property
    def layers(self) -> tuple[str, ...]:
        """The names of its layers."""
        return ("grey", *CHROMA_LAYERS) if self.colour else ("grey",)

    def resources(self, task_memory: int, may_have_colour: bool) -> Resources:
        """Returns the resources of a stage that writes the copy."""
        a_pixel = _GREY_BYTES + _CHROMA_BYTES if may_have_colour else _GREY_BYTES
        size = int(a_pixel * self.units.image.area)
        return Resources(task_memory, scratch_bytes=size, scratch_files=_FILES_A_UNIT * len(self.units))

    def has(self, scratch: Scratch, unit: int) -> bool:
        """Returns whether a unit has been written."""
        return scratch.exists(self._key(unit))

    def digest(self, scratch: Scratch, unit: int) -> int:
        """Returns the digest of the pixels from which a unit was made."""
        with scratch.open(self._key(unit)) as copied:
            return int.from_bytes(copied["digest"].tobytes())

    def write(self, scratch: Scratch, unit: int, layers: Mapping[str, Array], digest: int = 0) -> None:
        """Writes a unit, given each of its layers."""
        box = self.units.core(unit)
        patches = {}
        for layer, levels in layers.items():
            for name, piece in cut_into_pieces(layer, levels, box, WINDOW_CUTS).items():
                patches[name] = piece if has_data(piece) else _EMPTY_PATCH
        self._write(scratch, unit, patches, _reduced_patches(layers["grey"], box, self.factors), digest)

    def write_empty(self, scratch: Scratch, unit: int, digest: int = 0) -> None:
        """Writes a unit without data, as one empty patch for each layer."""
        box = self.units.core(unit)
        patches = {patch_name(layer, box): _EMPTY_PATCH for layer in self.layers}
        self._write(
            scratch, unit, patches, {patch_name("grey", box.reduced(self.factors)): _EMPTY_PATCH}, digest
        )

    def read(self, scratch: Scratch, box: Box, layer: str = "grey", step: int = 1) -> Array:
        """Returns every `step`-th row of a window of one layer."""
        keys = map(self._key, self.units.touching(box))
        return read_patches(scratch, keys, layer, box, self.units.image, np.uint16, NO_DATA, step)

    def read_small(self, scratch: Scratch, box: Box) -> Array:
        """Returns a window, given in reduced pixels, of the reduced grey."""
        rows, columns = self.factors
        full_size = Box(box.top * rows, box.left * columns, box.bottom * rows, box.right * columns)
        keys = map(self._small_key, self.units.touching(full_size))
        image = self.units.image.reduced(self.factors)
        return read_patches(scratch, keys, "grey", box, image, np.uint16, NO_DATA)

    def _key(self, unit: int) -> str:
        """Returns the key of a unit at full size."""
        return tile_key(f"{COPY}/{self.name}", self.units, unit)

    def _small_key(self, unit: int) -> str:
        """Returns the key of a unit's reduced grey."""
        return tile_key(f"{COPY}/small-{self.name}", self.units, unit)

    def _write(
        self, scratch: Scratch, unit: int, patches: dict[str, Array], small: dict[str, Array], digest: int
    ) -> None:
        """Writes a unit's reduced patches, and then its full-size ones, which mark it as done."""
        scratch.write(self._small_key(unit), small)
        as_bytes = np.frombuffer(combined([digest]).to_bytes(DIGEST_BYTES), np.uint8)
        scratch.write(self._key(unit), {**patches, "digest": as_bytes})


def copy_of(plan: MatchPlan, view: View) -> ImageCopy:
    """Returns the copy of one view of a match."""
    stats = plan.image_stats.get(view)
    return ImageCopy(
        view, Grid(plan.shapes[view], plan.units[view]), plan.factors, bool(stats and stats.colour)
    )


def _reduced_patches(grey: Array, unit: Box, factors: tuple[int, int]) -> dict[str, Array]:
    """Reduces a unit's quantised grey, and cuts it into patches that are at most a piece wide."""
    from tilestereo.stereo.ingest.resample import reduced  # loads Numba, which the driver can do without

    small = reduced(grey, factors)
    small_unit = unit.reduced(factors)
    patches = {}
    for left in range(small_unit.left, small_unit.right, PIECE[1]):
        box = Box(small_unit.top, left, small_unit.bottom, left + PIECE[1]).clipped(small_unit)
        patches[patch_name("grey", box)] = small[box.within(small_unit)]
    return patches
