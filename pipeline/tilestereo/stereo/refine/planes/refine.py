"""Refines a region on planes: a plane for each segment, and then the best of those nearby for each pixel."""

from typing import NamedTuple

import numpy as np

from tilestereo.arrays import Array
from tilestereo.mrf.units import SUBPIXEL
from tilestereo.stereo.refine.halo import DRIFT
from tilestereo.stereo.refine.planes import handover, pixels
from tilestereo.stereo.refine.planes.fit import PlaneOptions, fit
from tilestereo.stereo.refine.planes.handover import Origin
from tilestereo.stereo.refine.planes.inputs import PlaneInputs, cost_inputs, extend_data
from tilestereo.stereo.refine.planes.pixels import PlaneLayers
from tilestereo.stereo.refine.planes.proposals import Proposals
from tilestereo.stereo.refine.planes.superpixels import segment
from tilestereo.stereo.refine.planes.tuning import CELL_SIDE, CHROMA_GAIN
from tilestereo.stereo.units import ABSENT

_MAX_CHROMA = 2**13 - 1  # so that a chroma fits int16 after its gain


class RefinedRegion(NamedTuple):
    """The planes' result for a region."""

    layers: PlaneLayers
    table: Array  # the planes of all its segments, as `handover` lays them out


def _disparity_range(disparity: Array) -> tuple[int, int]:
    """Returns the lowest and highest disparity that a plane may have, in px: DRIFT beyond the solver's."""
    known = disparity[disparity != ABSENT]
    return int(known.min()) // SUBPIXEL - DRIFT, int(known.max()) // SUBPIXEL + DRIFT


def _colour(pair: PlaneInputs) -> Array:
    """Returns LEFT's grey and its two weighted chromas, as int16 (height, width, 3)."""
    red, blue = CHROMA_GAIN * pair.chroma.clip(-_MAX_CHROMA, _MAX_CHROMA)
    return np.stack([extend_data(pair.grey).astype(np.int16), red, blue], axis=2)


def _refine_cells(pair: PlaneInputs, origin: Origin, settled: Array, options: PlaneOptions) -> RefinedRegion:
    """Refines a region of whole cells that has some data, and whose `offset` is 0."""
    has_data = pair.disparity != ABSENT
    low, high = _disparity_range(pair.disparity)
    # Pixels without data take the solver's lowest disparity, so that any pixel gives a usable plane.
    pair = pair._replace(disparity=np.maximum(pair.disparity, (low + DRIFT) * SUBPIXEL))

    colour = _colour(pair)
    segments = segment(colour, has_data)
    inputs = cost_inputs(pair, segments.labels, options.nearer)
    local_planes = pixels.local_planes(pair.disparity)

    proposals = Proposals(segments, origin, local_planes, (low, high))
    chosen = fit(pair, inputs, segments, proposals, handover.from_table(settled, segments, origin), options)

    segment_planes = pixels.segment_planes(segments, chosen)
    layers = pixels.choose(pair, inputs, segment_planes, local_planes, colour, options.nearer)
    return RefinedRegion(layers, handover.to_table(chosen, segments, origin))


def _whole_cells(has_data: Array, start: int) -> slice:
    """Returns the whole cells along one axis, from the first that has data to the last, as a slice in px.

    Args:
        has_data: bool (length,). Whether each row, or each column, of the region has any data.
        start: The region's first row or column in the image, to which the grid of cells is anchored.
    """
    first = -start % CELL_SIDE
    length = (len(has_data) - first) // CELL_SIDE * CELL_SIDE
    cells = np.flatnonzero(has_data[first : first + length]) // CELL_SIDE
    if cells.size == 0:
        return slice(0, 0)
    return slice(first + cells[0] * CELL_SIDE, first + (cells[-1] + 1) * CELL_SIDE)


def _columns_of_right(pair: PlaneInputs, rows: slice, columns: slice) -> slice:
    """Returns the columns of `pair.right` that the planes of a part of LEFT can lead to: at least one."""
    low, high = _disparity_range(pair.disparity[rows, columns])
    start = min(max(0, columns.start + pair.offset - high), pair.right.shape[1] - 1)
    stop = max(start + 1, columns.stop + pair.offset - low)
    return slice(start, stop)


def refine(
    pair: PlaneInputs, corner: tuple[int, int], settled: Array, options: PlaneOptions
) -> RefinedRegion:
    """Refines the disparities of a region on slanted planes.

    Only whole cells are refined. Pixels in the partial cells along the region's edges keep their disparities,
    with a cost and a lead of 0.

    Args:
        corner: The region's first row and column in the image.
        settled: A `handover` table of the planes that earlier chunks have fixed.
    """
    shape = pair.disparity.shape
    layers = PlaneLayers(pair.disparity.copy(), np.zeros(shape, np.uint8), np.zeros(shape, np.uint8))
    top, left = corner
    has_data = pair.disparity != ABSENT
    rows = _whole_cells(has_data.any(axis=1), top)
    columns = _whole_cells(has_data.any(axis=0), left)
    has_data = has_data[rows, columns]
    if not has_data.any():
        return RefinedRegion(layers, handover.EMPTY_TABLE)

    # Counted from the first column of RIGHT that matters, any disparity is small enough for the kernels.
    right_columns = _columns_of_right(pair, rows, columns)
    shift = columns.start + pair.offset - right_columns.start
    disparity = pair.disparity[rows, columns]
    cropped = PlaneInputs(
        grey=pair.grey[rows, columns],
        chroma=pair.chroma[:, rows, columns],
        right=pair.right[rows, right_columns],
        offset=0,
        disparity=np.where(has_data, disparity - shift * SUBPIXEL, disparity),
        margin=np.where(has_data, pair.margin[rows, columns], np.uint8(0)),
        unseen=pair.unseen[rows, columns],
        kept=None if pair.kept is None else pair.kept[rows, columns],
    )
    origin = Origin(top + rows.start, left + columns.start, shift)
    refined, table = _refine_cells(cropped, origin, settled, options)

    np.copyto(layers.disparity[rows, columns], refined.disparity + shift * SUBPIXEL, where=has_data)
    np.copyto(layers.cost[rows, columns], refined.cost, where=has_data)
    np.copyto(layers.lead[rows, columns], refined.lead, where=has_data)
    return RefinedRegion(layers, table)
