"""Resamples one unit of a rectified view."""

import math
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from tilestereo.arrays import Array
from tilestereo.grid import Box
from tilestereo.stereo.ingest.image_copy import ImageCopy
from tilestereo.stereo.ingest.narrow_gaps import bridged, has_gaps
from tilestereo.stereo.ingest.tuning import WIDEST_BRIDGE
from tilestereo.stereo.units import NO_DATA
from tilestereo.storage.scratch import Scratch

CUBIC_REACH = 3  # pixels around a point that its interpolation may read, with room for rounding
_BLOCK = 256, 256  # pixels that are resampled at once, so that their work stays in the cache


class SourceMap(Protocol):
    """Says where the pixels of a rectified view lie in its raw image."""

    @property
    def scale(self) -> float:
        """The raw pixels along the side of a rectified one."""

    def source_box(self, block: Box) -> Box | None:
        """Returns the raw pixels between which a block's lie, or None if the block is to have no data."""

    def pixels(self, block: Box, parts: int, window: Box) -> Array:
        """Returns float32 (2, height, width): rows and columns in a window of the raw image, or NaN.

        Each pixel of the block is divided into `parts` along each side.
        """


def sampled(image: Array, pixels: Array) -> Array:
    """Returns uint16 (height, width): an image at float32 (2, height, width) rows and columns.

    A narrow gap keeps its size: beside it, a place has data if its nearest pixel has.
    """
    levels = interpolated(image, pixels)
    if not (has_gaps(levels) and has_gaps(image)):
        return levels
    is_lost = levels == NO_DATA
    for coordinates, side in zip(pixels, image.shape, strict=True):
        is_lost &= (coordinates >= 0) & (coordinates <= side - 1)
    rows, columns = np.rint(pixels[:, is_lost]).astype(np.int32)
    has_nearest = image[rows, columns] != NO_DATA
    if not has_nearest.any():
        return levels
    is_lost[is_lost] = has_nearest
    reach = CUBIC_REACH + WIDEST_BRIDGE
    box = Box(int(rows.min()), int(columns.min()), int(rows.max()) + 1, int(columns.max()) + 1)
    box = box.grown(reach, reach).clipped(Box(0, 0, *image.shape))
    places = pixels[:, is_lost] - np.array([[box.top], [box.left]], np.float32)
    levels[is_lost] = interpolated(bridged(image[box.slices]), np.ascontiguousarray(places[:, None]))[0]
    return levels


def interpolated(image: Array, pixels: Array) -> Array:
    """Returns an image at some rows and columns, or NO_DATA where one of the 4 x 4 pixels around has none."""
    from tilestereo.stereo.rectify.kernels import cubic  # a kernel, which the driver can do without

    out = np.empty(pixels.shape[1:], np.uint16)
    cubic.sample_cubic(image, pixels, np.zeros((4, pixels.shape[2]), np.uint64), out)
    return out


def parts_at(scale: float) -> int:
    """Returns how many samples along a pixel's side are averaged, lest a much finer source alias."""
    return max(round(scale), 1)


@dataclass(frozen=True)
class Rectifier:
    """The task."""

    source: ImageCopy
    target: ImageCopy
    folder: str  # of the pair, in which the target lies
    to_source: SourceMap

    def __call__(self, scratch: Scratch, unit: int) -> None:
        """Writes a unit, unless it is there."""
        pair_scratch = scratch.within(self.folder)
        if self.target.has(pair_scratch, unit):
            return
        core = self.target.units.core(unit)
        shown = {block: box for block in core.cut(_BLOCK) if (box := self.to_source.source_box(block))}
        if not shown:
            self.target.write_empty(pair_scratch, unit)
            return
        margin = math.ceil(CUBIC_REACH + self.to_source.scale)
        window = Box.around(shown.values()).grown(margin, margin).clipped(self.source.units.image)
        layers = {}
        for layer in self.target.layers:
            source = self.source.read(scratch, window, layer)
            layers[layer] = np.full(core.shape, NO_DATA, np.uint16)
            for block in shown:
                layers[layer][block.within(core)] = self._resampled(source, window, block)
        self.target.write(pair_scratch, unit, layers)

    def _resampled(self, source: Array, window: Box, block: Box) -> Array:
        """Returns a block, given a window of the source."""
        from tilestereo.stereo.ingest.resample import reduced

        parts = parts_at(self.to_source.scale)
        levels = sampled(source, self.to_source.pixels(block, parts, window))
        return levels if parts == 1 else reduced(levels, (parts, parts))
