"""Resamples one unit of a rectified view."""

from dataclasses import dataclass

import numpy as np

from tilestereo.satellite.geometry.hull import Hull, box_around, outline
from tilestereo.satellite.geometry.smooth_map import SmoothMap
from tilestereo.stereo.ingest.image_copy import ImageCopy
from tilestereo.stereo.units import NO_DATA
from tilestereo.storage.scratch import Scratch

_BLOCK = 128, 256  # pixels that are resampled at once, so that their work stays in the cache


@dataclass(frozen=True)
class Rectifier:
    """The task."""

    source: ImageCopy
    target: ImageCopy
    folder: str  # of the pair, in which the target lies
    to_source: SmoothMap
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
        window = box_around(self.to_source(*corners), warp.CUBIC_REACH).clipped(self.source.units.image)
        layers = {}
        for layer in self.target.layers:
            source = self.source.read(scratch, window, layer)
            layers[layer] = np.full(core.shape, NO_DATA, np.uint16)
            for block in blocks:
                nodes = self.to_source.on_lattice(*warp.node_lines(block))
                nodes[0, 0] -= window.top
                nodes[0, 1] -= window.left
                pixels = warp.at_pixels(nodes, self.to_source, np.zeros(block.shape, np.float32))
                layers[layer][block.within(core)] = warp.sampled(source, pixels)
        self.target.write(pair_scratch, unit, layers)
