"""Computes one chunk of a surface model."""

import warnings
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tilestereo.grid import Box
from tilestereo.runtime.output import Chunk
from tilestereo.satellite import tuning
from tilestereo.satellite.geometry.map_grid import MapGrid
from tilestereo.satellite.layers import CellFlag
from tilestereo.satellite.surface import ortho
from tilestereo.satellite.surface.drawing import PairSource, draw
from tilestereo.storage.heights import HeightFile
from tilestereo.storage.scratch import Scratch


class SurfaceRequest(NamedTuple):
    """A chunk, and what may lie in it."""

    core: Box
    pairs: Sequence[PairSource]
    views: Sequence[ortho.OrthoView]


@dataclass(frozen=True)
class SurfaceTask:
    scratch: Scratch
    cells: MapGrid
    parts: int
    geoid: HeightFile | None

    def __call__(self, request: SurfaceRequest) -> Chunk:
        from tilestereo.satellite.surface.fill import filled

        fine = self.cells.divided(self.parts)
        core = Box(*(edge * self.parts for edge in request.core))
        window = core.grown(tuning.FILL_REACH, tuning.FILL_REACH)
        stack = np.array(
            [draw(self.scratch, pair, fine, window).heights for pair in request.pairs]
            or [np.full(window.shape, np.nan, np.float32)]
        )
        with warnings.catch_warnings():
            warnings.simplefilter("ignore")
            measured = np.nanmedian(stack, axis=0) if len(stack) > 1 else stack[0]
        height = filled(measured, tuning.FILL_REACH)[core.within(window)]
        flags = np.isnan(measured[core.within(window)]).astype(np.uint8) + np.isnan(height)
        grey = ortho.orthoimage(self.scratch, request.views, fine, core, height)
        layers = {
            "height": height,
            "flags": flags,
            "sigma": height * 0 + 1,
            "ortho": grey,
            "count": np.isfinite(stack).sum(0)[core.within(window)],
            "spread": height * 0,
        }
        layers = {name: layer[:: self.parts, :: self.parts] for name, layer in layers.items()}
        if self.geoid:
            layers["height"] = layers["height"] - self.geoid.on_grid(self.cells.georeference, request.core)
        return Chunk(layers, np.bincount(layers["flags"].ravel(), minlength=len(CellFlag)).tolist())
