"""Resamples one unit of a rectified view."""

import math
from dataclasses import dataclass

import numpy as np

from tilestereo.arrays import Array
from tilestereo.grid import Box
from tilestereo.satellite.geometry.hull import Hull, box_around, outline
from tilestereo.satellite.geometry.smooth_map import SmoothMap
from tilestereo.stereo.ingest.image_copy import ImageCopy
from tilestereo.stereo.units import NO_DATA
from tilestereo.storage.scratch import Scratch

_BLOCK = 256, 256  # pixels that are resampled at once, so that their work stays in the cache


@dataclass(frozen=True)
class Rectifier:
    """The task."""

    source: ImageCopy
    target: ImageCopy
    folder: str  # of the pair, in which the target lies
    to_source: SmoothMap
    scale: float  # the source's pixels along the side of one of the target's
    used: Hull  # outside it the target has no data

    def __call__(self, scratch: Scratch, unit: int) -> None:
        """Writes a unit, unless it is there."""
        from tilestereo.satellite.geometry import warp  # loads Numba, which the driver can do without

        pair_scratch = scratch.within(self.folder)
        if self.target.has(pair_scratch, unit):
            return
        core = self.target.units.core(unit)
        blocks = [block for block in core.cut(_BLOCK) if self.used.meets(outline(block))]
        if not blocks:
            self.target.write_empty(pair_scratch, unit)
            return
        corners = np.hstack([outline(block) for block in blocks])
        window = box_around(self.to_source(*corners), math.ceil(warp.CUBIC_REACH + self.scale)).clipped(
            self.source.units.image
        )
        layers = {}
        for layer in self.target.layers:
            source = self.source.read(scratch, window, layer)
            layers[layer] = np.full(core.shape, NO_DATA, np.uint16)
            for block in blocks:
                layers[layer][block.within(core)] = self._resampled(source, window, block)
        self.target.write(pair_scratch, unit, layers)

    def _resampled(self, source: Array, window: Box, block: Box) -> Array:
        """Returns a block, given a window of the source. A much finer source is averaged, lest it alias."""
        from tilestereo.satellite.geometry import warp
        from tilestereo.stereo.ingest.resample import reduced

        parts = max(round(self.scale), 1)
        fine = block.enlarged(parts)
        rows, columns = ((line + 0.5) / parts - 0.5 for line in warp.node_lines(fine))
        nodes = self.to_source.on_lattice(rows, columns)
        nodes[0] -= np.reshape(window[:2], (2, 1, 1))
        levels = warp.sampled(source, warp.at_pixels(nodes, self.to_source, np.zeros(fine.shape, np.float32)))
        return levels if parts == 1 else reduced(levels, (parts, parts))
