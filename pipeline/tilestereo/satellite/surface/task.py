"""Computes one chunk of a surface model."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tilestereo.arrays import Array
from tilestereo.errors import RunError
from tilestereo.grid import Box
from tilestereo.runtime.output import Chunk
from tilestereo.satellite.geometry.map_grid import MapGrid
from tilestereo.satellite.layers import CellFlag
from tilestereo.satellite.surface import ortho, tuning
from tilestereo.satellite.surface.drawing import PairSource, draw
from tilestereo.satellite.surface.reduction import reduced
from tilestereo.storage.heights import HeightFile
from tilestereo.storage.scratch import Scratch
from tilestereo.storage.store.layers import Layer


class SurfaceRequest(NamedTuple):
    """A chunk, and what may lie in it."""

    core: Box
    pairs: Sequence[PairSource]
    weights: Sequence[float]  # of those pairs
    views: Sequence[ortho.OrthoView]


def window_of(fine_box: Box) -> Box:
    """Returns the cells that can affect a box, in whole blocks from the grid's corner."""
    top, left, bottom, right = fine_box.grown(tuning.HALO, tuning.HALO)
    size = tuning.BLOCK
    return Box(top - top % size, left - left % size, bottom + -bottom % size, right + -right % size)


@dataclass(frozen=True)
class SurfaceTask:
    """The task."""

    scratch: Scratch
    layers: Sequence[Layer]
    cells: MapGrid
    parts: int  # of a cell's side
    fine_cell: float  # metres along the side of such a part
    geoid: HeightFile | None
    has_masks: bool  # what a user has masked is not filled

    def __call__(self, request: SurfaceRequest) -> Chunk:
        """Returns a chunk's layers, and counts its cells with each flag."""
        layers = self._layers(request) if request.pairs else {}
        for layer in self.layers:
            if layer.name not in layers:
                layers[layer.name] = np.broadcast_to(np.array(layer.fill, layer.dtype), request.core.shape)
        return Chunk(layers, [int(np.count_nonzero(layers["flags"] == flag.value)) for flag in CellFlag])

    def _layers(self, request: SurfaceRequest) -> dict[str, Array]:
        """Returns the layers of a chunk that some pair reaches."""
        # They load Numba, which the driver can do without.
        from tilestereo.satellite.surface import fusion, steps

        fine = self.cells.divided(self.parts)
        box = request.core.enlarged(self.parts)
        window = window_of(box)
        measured = fusion.Measurements(
            heights=np.empty((len(request.pairs), *window.shape), np.float32),
            confidence=np.empty((len(request.pairs), *window.shape), np.uint8),
            metres_per_pixel=np.array([pair.frame.metres_per_pixel for pair in request.pairs], np.float32),
            weights=np.array(request.weights, np.float32),
        )
        for number, pair in enumerate(request.pairs):
            measured.heights[number], measured.confidence[number] = draw(self.scratch, pair, fine, window)
        layers = steps.layers_from(measured, self.fine_cell)
        del measured
        layers = {name: values[box.within(window)] for name, values in layers.items()}
        layers = {layer.name: layers[layer.name] for layer in self.layers if layer.name in layers}
        if self.has_masks:
            filled = np.where(layers["flags"] == CellFlag.FILLED, layers["height"], np.float32(np.nan))
            is_hidden = ~np.isnan(filled) & (
                ortho.views_with_data(self.scratch, request.views, fine, box, filled) < 2
            )
            for layer in self.layers:
                if layer.name in layers:
                    layers[layer.name][is_hidden] = layer.fill
        layers["ortho"] = ortho.orthoimage(self.scratch, request.views, fine, box, layers["height"])
        layers = reduced(layers, self.parts)
        if self.geoid:
            separation = self.geoid.on_grid(self.cells.georeference, request.core)
            if (np.isnan(separation) & ~np.isnan(layers["height"])).any():
                raise RunError(
                    f"the geoid {self.geoid.name} has a gap in the site, so heights cannot be converted"
                )
            layers["height"] = layers["height"] - separation
        return layers
