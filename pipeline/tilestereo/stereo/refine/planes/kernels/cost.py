"""The matching cost of LANES slanted planes at once, over a small patch of LEFT.

RIGHT is warped along each plane before it is compared, so that slant distorts no window. Each plane has one
lane of the vectors, and is three int32 in FINE steps: its disparity at the patch's first pixel, and its two
slopes.

Numba widens integer arithmetic to 64 bits. The casts `_i4` narrow it again, so that the loops over lanes
compile to vectors of int32. For the same reason those loops have no branches.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from tilestereo.arrays import Array
from tilestereo.mrf.units import SUBPIXEL
from tilestereo.simd import int16 as v
from tilestereo.simd.jit import inline, routine
from tilestereo.simd.lanes import LANES
from tilestereo.stereo.matching.kernels.census import DEAD_ZONE
from tilestereo.stereo.refine.planes import tuning
from tilestereo.stereo.refine.planes.tuning import CELL_SIDE
from tilestereo.stereo.units import ABSENT, CENSUS_REACH

# The three numbers of a plane.
VALUE = 0  # the disparity at its reference point
ACROSS = 1  # the rise for each column
DOWN = 2  # the rise for each row

FINE = 4096  # steps in one pixel of an integer plane
FINE_PER_SUBPIXEL = FINE // SUBPIXEL
PHASES = 4  # samples of RIGHT's grey for each pixel
PATCH_SIDE = 3 * CELL_SIDE + 2 * CENSUS_REACH  # px; holds any segment and the census windows of its pixels
MAX_COST = 255
FRACTION_BITS = 7  # by which stored costs are shifted up, so that a mean of them keeps its precision
ALL_SEGMENTS = -2  # in place of a segment's number
NO_SURE_MATCH = ABSENT // 2  # the disparity of a pixel of RIGHT that has data, but no sure match

# The fields of each pixel in `CostInputs.left_fields`. Two of them weigh pulls, as `tuning` defines those.
SOLVED = 0  # the solver's disparity, in SUBPIXEL steps
TRUST = 1  # the weight of the pull to SOLVED
ANCHOR = 2  # a second disparity that the pixel is pulled to, in SUBPIXEL steps
ANCHOR_PULL = 3  # the weight of the pull to ANCHOR
HIDDEN_COST = 4  # replaces the matching cost where RIGHT does not see the pixel; 0 keeps the matching cost
BROAD_SHADING = 5
BROADER_SHADING = 6
BRIGHTNESS_OFFSET = 7  # intensity steps by which LEFT is brighter than RIGHT around the pixel
LEFT_FIELDS = 8

# The rows of `CostBuffers.spans`.
START = 0
STOP = 1

# The rows of `CostBuffers.lanes`, once `_warp` has done with it.
_DISPARITY = 0  # in SUBPIXEL steps
_RIGHT_COLUMN = 1  # of `CostInputs.right_fields`, until it is replaced by what lies there:
_RIGHT_DISPARITY = 1
_RIGHT_SHADINGS = 2

# The shifts that change a disparity's unit. They are quicker than Numba's division, which minds the signs.
_FINE_TO_SAMPLES = int(math.log2(FINE // PHASES))
_FINE_TO_SUBPIXELS = int(math.log2(FINE_PER_SUBPIXEL))
_SUBPIXELS_TO_PIXELS = int(math.log2(SUBPIXEL))

# The shifts that turn a weighted term into costs.
_PHOTOMETRIC_SHIFT = 6  # its weights are in 64ths
_SHADING_SHIFT = 8  # divides by `tuning.SHADING_CAP`
_PULL_SHIFT = 14  # weights are in 256ths, and distances in 64ths of a pixel

_i4 = np.int32


class CostInputs(NamedTuple):
    """Both views as the cost reads them. Column x of LEFT meets column x - d of RIGHT.

    Attributes:
        left: int16 (height, width), padded by CENSUS_REACH on all sides. LEFT's grey.
        right: int16 (height, PHASES * right width), padded by CENSUS_REACH above and below. RIGHT's grey.
        left_fields: int32 (height, width, LEFT_FIELDS).
        right_fields: int64 (height, right width + 2), with a column without data on each side. The upper
            32 bits hold the disparity of the pixel's sure match in SUBPIXEL steps, NO_SURE_MATCH, or ABSENT
            where there is no data. The lower hold the broad and then the broader shading, 16 bits each.
        labels: int32 (height, width). Each pixel's segment.
    """

    left: Array
    right: Array
    left_fields: Array
    right_fields: Array
    labels: Array


class CostParameters(NamedTuple):
    """The terms of the cost that are the same at every pixel of one call."""

    nearer: int  # 1 if nearer things have larger disparities, else -1
    broad_cost: int  # the most that the broad shading costs
    broader_cost: int  # the most that the broader shading costs
    anchor_cap: int  # SUBPIXEL steps from ANCHOR at which its pull stops rising


class CostBuffers(NamedTuple):
    """The working memory for one patch, since kernels cannot allocate."""

    planes: Array  # int32 (3, LANES), with the disparity at the patch's first pixel
    spans: Array  # int64 (2, PATCH_SIDE): the START and STOP of each of the patch's rows, as columns of LEFT
    warped: Array  # int16 (PATCH_SIDE, PATCH_SIDE, LANES): RIGHT's grey along each plane
    costs: Array  # int16 (PATCH_SIDE, PATCH_SIDE, LANES), shifted up by FRACTION_BITS
    lanes: Array  # int32 (PATCH_SIDE, LANES): intermediate values for each plane


# A kernel's signature is text, which cannot name a class. So a kernel is given each of the three records as a
# plain tuple of these types, and rebuilds the record in its first lines.
INPUTS_TYPE = "Tuple((i2[:,::1], i2[:,::1], i4[:,:,::1], i8[:,::1], i4[:,::1]))"
PARAMETERS_TYPE = f"UniTuple(i8, {len(CostParameters._fields)})"
BUFFERS_TYPE = "Tuple((i4[:,::1], i8[:,::1], i2[:,:,::1], i2[:,:,::1], i4[:,::1]))"
Members = tuple[Any, ...]


def new_buffers() -> CostBuffers:
    """Returns zeroed working memory for one call of a kernel."""
    return CostBuffers(
        planes=np.zeros((3, LANES), np.int32),
        spans=np.zeros((2, PATCH_SIDE), np.int64),
        warped=np.zeros((PATCH_SIDE, PATCH_SIDE, LANES), np.int16),
        costs=np.zeros((PATCH_SIDE, PATCH_SIDE, LANES), np.int16),
        lanes=np.zeros((PATCH_SIDE, LANES), np.int32),
    )


@inline
def patch_index(row: int, column: int) -> int:
    """Returns the flat index of a patch pixel's first lane, in `CostBuffers.warped` or `costs`."""
    return (row * PATCH_SIDE + column) * LANES


@inline
def disparity_at(planes: Array, lane: int, row: int, column: int) -> int:
    """Returns the disparity of one of `CostBuffers.planes` at a pixel of the patch, in FINE steps."""
    across = _i4(planes[ACROSS, lane] * column)
    down = _i4(planes[DOWN, lane] * row)
    return _i4(_i4(planes[VALUE, lane] + across) + down)  # type: ignore[return-value]


@inline
def _warp(right: Array, top: int, left: int, rows: int, buffers: CostBuffers) -> None:
    """Fills `buffers.warped` with the nearest sample of RIGHT along each plane."""
    samples = buffers.lanes
    height, width = right.shape
    for row in range(rows):
        start = buffers.spans[START, row] - left
        stop = buffers.spans[STOP, row] - left
        for column in range(start, stop):
            position = _i4((left + column) * FINE + FINE // PHASES // 2)  # half a sample more, for rounding
            for lane in range(LANES):
                in_right = _i4(position - disparity_at(buffers.planes, lane, row, column))
                sample = _i4(in_right >> _FINE_TO_SAMPLES)
                v.poke(samples, column * LANES + lane, min(max(sample, _i4(0)), _i4(width - 1)))

        # A loop of its own, so that no load waits for the vector that was stored just before it.
        source = v.pointer(right, min(max(top + row + CENSUS_REACH, 0), height - 1) * width)
        target = v.pointer(buffers.warped, patch_index(row, 0))
        for column in range(start, stop):
            for lane in range(LANES):
                at = column * LANES + lane
                v.poke(target, at, v.peek(source, v.peek(samples, at)))


@inline
def _photometric_cost(left: Array, here: int, brightness_offset: int, warped: Array, at: int) -> v.Vector:
    """Returns one pixel's cost from census, x-gradient and brightness, for each plane.

    `here` is the pixel's flat index in `left`, and `at` its flat index in `warped`.
    """
    left_grey = v.peek(left, here)
    right_grey = v.load(warped, at)

    differing_bits = v.splat(0)
    right_threshold = right_grey - v.splat(DEAD_ZONE)
    for down in range(-CENSUS_REACH, CENSUS_REACH + 1):
        for across in range(-CENSUS_REACH, CENSUS_REACH + 1):
            left_neighbour = v.peek(left, here + down * left.shape[1] + across)
            left_bit = 1 if left_neighbour < left_grey - DEAD_ZONE else 0
            right_neighbour = v.load(warped, at + patch_index(down, across))
            # RIGHT's bit is set where its neighbour lies below the threshold.
            differs = v.where_positive(
                right_threshold - right_neighbour, v.splat(1 - left_bit), v.splat(left_bit)
            )
            differing_bits = differing_bits + differs

    right_gradient = v.load(warped, at + LANES) - v.load(warped, at - LANES)
    left_gradient = v.peek(left, here + 1) - v.peek(left, here - 1)
    gradient_gap = v.absolute(right_gradient - v.splat(left_gradient))
    brightness_gap = v.absolute(right_grey - v.splat(left_grey - brightness_offset))

    census = differing_bits * v.splat(tuning.CENSUS_WEIGHT)
    gradient = v.minimum(gradient_gap, v.splat(tuning.GRADIENT_CAP)) * v.splat(tuning.GRADIENT_WEIGHT)
    brightness = v.minimum(brightness_gap, v.splat(tuning.BRIGHTNESS_CAP)) * v.splat(tuning.BRIGHTNESS_WEIGHT)
    return (census + gradient + brightness) >> v.splat(_PHOTOMETRIC_SHIFT)


@inline
def _look_up_right(right_row: Array, x: int, row: int, column: int, buffers: CostBuffers) -> None:
    """Fills `buffers.lanes` with each plane's disparity at a pixel, and with what RIGHT has where it leads.

    The pixel is in column `x` of LEFT, and at (`row`, `column`) of the patch. `right_row` is its row of
    `CostInputs.right_fields`.
    """
    lanes = buffers.lanes
    for lane in range(LANES):
        disparity = _i4(disparity_at(buffers.planes, lane, row, column) >> _FINE_TO_SUBPIXELS)
        lanes[_DISPARITY, lane] = disparity
        whole_pixels = _i4(_i4(disparity + SUBPIXEL // 2) >> _SUBPIXELS_TO_PIXELS)
        right_column = _i4(_i4(x + 1) - whole_pixels)  # the row starts with one column of padding
        lanes[_RIGHT_COLUMN, lane] = min(max(right_column, _i4(0)), _i4(len(right_row) - 1))
    for lane in range(LANES):
        packed = v.peek(right_row, v.peek(lanes, _RIGHT_COLUMN * LANES + lane))
        v.poke(lanes, _RIGHT_DISPARITY * LANES + lane, packed >> 32)
        v.poke(lanes, _RIGHT_SHADINGS * LANES + lane, packed)  # keeps the lower 32 bits


@inline
def _capped_gap(a: Any, b: int, cap: int) -> int:
    """Returns |a - b|, or `cap` if that is less, as int32."""
    return min(abs(_i4(a - b)), _i4(cap))  # type: ignore[return-value]


@inline
def _shading_weight(most: int, shading: int) -> np.uint32:
    """Returns less of `most` for stronger shading, which comes from an edge that may be another surface's."""
    return np.uint32(most * tuning.FAINT_SHADING) // np.uint32(tuning.FAINT_SHADING + abs(shading))


@inline
def _add_other_terms(fields: Array, at: int, parameters: CostParameters, buffers: CostBuffers) -> None:
    """Adds shading, occlusion and the two pulls to a pixel's photometric costs, and shifts the sums up.

    `fields` is the pixel's LEFT_FIELDS, and `at` its flat index in `buffers.costs`. `_look_up_right` must
    have run for the pixel.
    """
    lanes = buffers.lanes
    solved = fields[SOLVED]
    trust = fields[TRUST]
    anchor = fields[ANCHOR]
    anchor_pull = fields[ANCHOR_PULL]
    hidden_cost = fields[HIDDEN_COST]
    broad = fields[BROAD_SHADING]
    broader = fields[BROADER_SHADING]
    broad_weight = _shading_weight(parameters.broad_cost, broad)
    broader_weight = _shading_weight(parameters.broader_cost, broader)
    for lane in range(LANES):
        disparity = lanes[_DISPARITY, lane]
        right_disparity = lanes[_RIGHT_DISPARITY, lane]
        right_shadings = lanes[_RIGHT_SHADINGS, lane]

        right_broad = right_shadings >> 16
        right_broader = _i4(right_shadings << 16) >> 16
        shading = _i4(_capped_gap(right_broad, broad, tuning.SHADING_CAP) * _i4(broad_weight))
        shading += _i4(_capped_gap(right_broader, broader, tuning.SHADING_CAP) * _i4(broader_weight))
        cost = _i4(_i4(v.peek(buffers.costs, at + lane)) + (_i4(shading) >> _SHADING_SHIFT))

        # How far the plane lies behind what RIGHT surely sees there. In front of it, the plane would hide it.
        behind = _i4(_i4(right_disparity - disparity) * _i4(parameters.nearer))
        behind = _i4(0) if right_disparity == NO_SURE_MATCH else behind
        cost = _i4(cost + _i4(tuning.CONFLICT_COST)) if behind < -tuning.SAME_SURFACE else cost
        is_hidden = (behind > tuning.SAME_SURFACE) | (right_disparity == ABSENT)
        cost = hidden_cost if (hidden_cost > 0) & is_hidden else cost

        to_solved = _i4(_capped_gap(disparity, solved, tuning.TRUST_CAP) * trust)
        to_anchor = _i4(_capped_gap(disparity, anchor, parameters.anchor_cap) * anchor_pull)
        total = _i4(cost + (_i4(to_solved + to_anchor) >> _PULL_SHIFT))
        v.poke(buffers.costs, at + lane, min(total, _i4(MAX_COST)) << FRACTION_BITS)


@routine
def fill_costs(
    inputs: CostInputs,
    parameters: CostParameters,
    segment: int,
    top: int,
    left: int,
    rows: int,
    buffers: CostBuffers,
) -> None:
    """Fills `buffers.costs` for the pixels of one segment in a patch.

    Args:
        segment: The segment's number, or ALL_SEGMENTS for every pixel.
        top: The patch's first row in LEFT. The patch may reach beyond LEFT.
        left: The patch's first column in LEFT.
        rows: The patch's height, at most PATCH_SIDE.
        buffers: The caller sets `planes` and `spans`. The spans and the rows must reach CENSUS_REACH beyond
            the pixels whose costs are wanted.
    """
    height, width = inputs.labels.shape
    _warp(inputs.right, top, left, rows, buffers)
    for y in range(max(top + CENSUS_REACH, 0), min(top + rows - CENSUS_REACH, height)):
        row = y - top
        start = max(buffers.spans[START, row] + CENSUS_REACH, 0)
        stop = min(buffers.spans[STOP, row] - CENSUS_REACH, width)
        for x in range(start, stop):
            if segment == ALL_SEGMENTS or v.peek(inputs.labels, y * width + x) == segment:
                column = x - left
                at = patch_index(row, column)
                here = (y + CENSUS_REACH) * inputs.left.shape[1] + x + CENSUS_REACH
                offset = inputs.left_fields[y, x, BRIGHTNESS_OFFSET]
                v.store(buffers.costs, at, _photometric_cost(inputs.left, here, offset, buffers.warped, at))
                _look_up_right(inputs.right_fields[y], x, row, column, buffers)
                _add_other_terms(inputs.left_fields[y, x], at, parameters, buffers)
