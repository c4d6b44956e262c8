"""Resamples a pair of raw images so that their rows are epipolar curves."""

from dataclasses import dataclass

import numpy as np

from tilestereo.arrays import Array
from tilestereo.grid import Box
from tilestereo.satellite.geometry.hull import Hull, box_around, outline
from tilestereo.satellite.geometry.smooth_map import SmoothMap
from tilestereo.satellite.plan import DsmPlan, PairPlan
from tilestereo.stereo.plan import VIEWS, View
from tilestereo.stereo.rectify.stage import RectifyStage
from tilestereo.stereo.rectify.task import Rectifier


@dataclass(frozen=True)
class _EpipolarMap:
    """The `SourceMap` of one view of a pair's frame."""

    to_source: SmoothMap
    scale: float
    used: Hull  # outside it the view has no data

    def source_box(self, block: Box) -> Box | None:
        """Returns the box around a block's corners in the raw image, if the block is used."""
        corners = outline(block)
        return box_around(self.to_source(*corners)) if self.used.meets(corners) else None

    def pixels(self, block: Box, parts: int, window: Box) -> Array:
        """Returns the rows and columns in a window of the raw image."""
        from tilestereo.satellite.geometry import warp  # a kernel, which the driver can do without

        fine = block.enlarged(parts)
        rows, columns = ((line + 0.5) / parts - 0.5 for line in warp.node_lines(fine))
        nodes = self.to_source.on_lattice(rows, columns)
        nodes[0] -= np.reshape(window[:2], (2, 1, 1))
        return warp.at_pixels(nodes, self.to_source, np.zeros(fine.shape, np.float32))


class EpipolarStage(RectifyStage):
    """Resamples one image of a pair into the pair's frame."""

    kernels = ("tilestereo.satellite.geometry.warp", *RectifyStage.kernels)

    def __init__(self, plan: DsmPlan, pair: PairPlan, view: View) -> None:
        self._plan = plan
        self._pair = pair
        self._side = VIEWS.index(view)
        self._image = pair.images[self._side]
        scale = plan.frame_sample(pair.images) / plan.images[self._image].ground_sample
        super().__init__(pair.match, view, scale)

    def rectifier(self) -> Rectifier:
        """Returns the resampling by the frame's polynomial."""
        frame = self._pair.frame
        assert frame
        to_source = _EpipolarMap(frame.to_images[self._side], self.scale, frame.used)
        return Rectifier(self._plan.copy_of(self._image), self.target, self._pair.folder, to_source)
