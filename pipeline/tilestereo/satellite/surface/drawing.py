"""Draws one pair's disparities on the map: triangulation and rasterisation."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np

from tilestereo.arrays import Array
from tilestereo.grid import Box, Grid
from tilestereo.satellite.disparity import task as disparities
from tilestereo.satellite.disparity.stage import DisparityStage
from tilestereo.satellite.geometry.epipolar import EpipolarFrame
from tilestereo.satellite.geometry.map_grid import MapGrid
from tilestereo.satellite.surface import tuning
from tilestereo.storage.scratch import Scratch

Shift = tuple[float, float, float]  # y and x in the map's units, and metres up
NO_SHIFT: Shift = (0.0, 0.0, 0.0)
DRAWING_BYTES = 20 * 2**20  # to draw one chunk of disparities


class PairSource(NamedTuple):
    """Where a pair's disparities for some cells lie, and how they come on to the map."""

    folder: str
    grid: Grid
    chunks: Sequence[int]
    frame: EpipolarFrame
    shift: Shift  # which is added to its points


class Drawn(NamedTuple):
    """One pair's measurements in some cells."""

    heights: Array  # float32, in metres, and NaN where there is none
    confidence: Array  # uint8: 1 to 255, or 0 where the images have no texture


def source_of(stage: DisparityStage, cells: MapGrid, box: Box, shift: Shift) -> PairSource:
    """Returns what a task needs to draw a pair, whose stage has ended, on a box of cells."""
    assert stage.pair.frame
    chunks = disparities.meeting(stage.extents, _extent(cells, box, shift)).tolist()
    return PairSource(stage.pair.folder, stage.grid, chunks, stage.pair.frame, shift)


def draw(scratch: Scratch, source: PairSource, cells: MapGrid, box: Box) -> Drawn:
    """Returns a pair's surface at the centres of a box of cells. Where it folds over, the surer counts."""
    from tilestereo.satellite.geometry import warp  # these load Numba, which the driver can do without
    from tilestereo.satellite.surface.kernels.triangles import WORK_ROWS, draw_triangles

    drawn = Drawn(np.full(box.shape, np.nan, np.float32), np.zeros(box.shape, np.uint8))
    to_ground = source.frame.to_ground
    step = np.float32(tuning.STEEPEST * source.frame.metres_per_pixel)
    for block, disparity, confidence in _blocks(scratch.within(source.folder), source, cells, box):
        nodes = to_ground.on_lattice(*warp.node_lines(block))
        nodes[0] += np.reshape(source.shift, (3, 1, 1))
        nodes[0, :2] = cells.cells_at(nodes[0, 0], nodes[0, 1]) - np.reshape(box[:2], (2, 1, 1))
        nodes[1:, 0] /= -cells.cell
        nodes[1:, 1] /= cells.cell
        work = np.empty((WORK_ROWS, block.shape[1]), np.float32), np.empty(block.shape[1], np.int64)
        draw_triangles(warp.at_pixels(nodes, to_ground, disparity), confidence, step, *work, *drawn)
    return drawn


def _extent(cells: MapGrid, box: Box, shift: Shift) -> Array:
    """Returns the lowest y and x, and then the highest, of the points that a shift brings into a box."""
    ys, xs = cells.centres(np.array([box.bottom, box.top - 1]), np.array([box.left - 1, box.right]))
    return np.stack([ys - shift[0], xs - shift[1]], axis=1).ravel()


def _blocks(
    scratch: Scratch, source: PairSource, cells: MapGrid, box: Box
) -> Iterator[tuple[Box, Array, Array]]:
    """Yields the blocks that may reach a box, with their disparity and confidence, and a rim to join them."""
    extent = _extent(cells, box, source.shift)
    for chunk in source.chunks:
        cores = disparities.blocks_in(scratch, source.grid, chunk, extent)
        blocks = [core._replace(bottom=core.bottom + 1, right=core.right + 1) for core in cores]
        if not blocks:
            continue
        window = Box.around(blocks)
        disparity = disparities.read(scratch, source.grid, "disparity", window)
        confidence = disparities.read(scratch, source.grid, "confidence", window)
        for block in blocks:
            yield block, disparity[block.within(window)], confidence[block.within(window)].copy()
