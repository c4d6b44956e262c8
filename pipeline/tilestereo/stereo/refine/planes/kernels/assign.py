"""Gives each pixel the plane, of those around it, that costs least over its neighbours of like colour.

The work goes cell by cell. A cell's patch is the cell with the support windows of its pixels, and with the
census windows of those. All pixels of a cell choose from the same candidates, at most LANES of them.
"""

from tilestereo.arrays import Array
from tilestereo.simd import int16 as v
from tilestereo.simd.jit import inline, kernel, routine
from tilestereo.simd.lanes import LANES
from tilestereo.stereo.refine.planes.kernels.cost import (
    ACROSS,
    ALL_SEGMENTS,
    BUFFERS_TYPE,
    DOWN,
    FINE,
    FINE_PER_SUBPIXEL,
    FRACTION_BITS,
    INPUTS_TYPE,
    PARAMETERS_TYPE,
    START,
    STOP,
    TRUST,
    VALUE,
    CostBuffers,
    CostInputs,
    CostParameters,
    Members,
    disparity_at,
    fill_costs,
    patch_index,
)
from tilestereo.stereo.refine.planes.kernels.slic import NO_SEGMENT, contrast
from tilestereo.stereo.refine.planes.tuning import CANDIDATE_SCANS, CELL_SIDE, SUPPORT_RADIUS
from tilestereo.stereo.units import CENSUS_REACH

_HALO = SUPPORT_RADIUS + CENSUS_REACH  # px by which a patch exceeds its cell on each side
_PATCH_ROWS = CELL_SIDE + 2 * _HALO

# The columns of the support window's table, which has a row for each neighbour.
_TAP_DOWN = 0
_TAP_ACROSS = 1
_TAP_WEIGHT = 2

_WEIGHT_SUM = 0xFFFF  # of a window's normalised weights, since `v.high_product` divides by 2**16
_SCALE_BITS = 24  # fraction bits of the factor that normalises them
_EXCLUDED = 0x7FFF  # above any cost, for a lane that must not win
_LEAD_STEPS = 4  # in one cost
_MAX_LEAD = 255  # fits uint8


@routine
def _collect_candidates(
    segment_planes: Array, local_planes: Array, inputs: CostInputs, top: int, left: int, planes: Array
) -> int:
    """Fills `planes` with the distinct planes in and around the cell at (`top`, `left`), and counts them."""
    height, width = inputs.labels.shape
    count = 0
    for scan in CANDIDATE_SCANS:
        source = local_planes if scan.from_pixels else segment_planes
        beyond = _HALO if scan.beyond_cell else 0
        min_gap = int(scan.min_gap * FINE)
        for y in range(max(top - beyond, 0), min(top + CELL_SIDE + beyond, height), scan.stride):
            for x in range(max(left - beyond, 0), min(left + CELL_SIDE + beyond, width), scan.stride):
                if count >= scan.max_count or inputs.labels[y, x] == NO_SEGMENT:
                    continue
                if scan.from_pixels and inputs.left_fields[y, x, TRUST] == 0:
                    continue
                plane = source[y, x]
                row = y - top + _HALO
                column = x - left + _HALO
                for lane in range(count):
                    if abs(disparity_at(planes, lane, row, column) - plane[VALUE]) < min_gap:
                        break
                else:  # no candidate so far comes close to this plane
                    planes[VALUE, count] = plane[VALUE] - plane[ACROSS] * column - plane[DOWN] * row
                    planes[ACROSS, count] = plane[ACROSS]
                    planes[DOWN, count] = plane[DOWN]
                    count += 1
    return count


@inline
def _weigh_neighbours(
    colour: Array, labels: Array, y: int, x: int, taps: Array, affinities: Array, weights: Array
) -> int:
    """Fills `weights` for the support window of a pixel, by distance and contrast, and returns their sum."""
    height, width = labels.shape
    total = 0
    for tap in range(len(taps)):
        near_y = y + taps[tap, _TAP_DOWN]
        near_x = x + taps[tap, _TAP_ACROSS]
        weight = 0
        if 0 <= near_y < height and 0 <= near_x < width and labels[near_y, near_x] != NO_SEGMENT:
            step = min(contrast(colour, y, x, near_y, near_x), len(affinities) - 1)
            weight = v.peek(affinities, step) * taps[tap, _TAP_WEIGHT]
        weights[tap] = weight
        total += weight
    return total


@inline
def _weighted_mean(costs: Array, at: int, taps: Array, weights: Array, total: int) -> v.Vector:
    """Returns each plane's mean cost over the support window around the flat index `at` of `costs`."""
    scale = (_WEIGHT_SUM << _SCALE_BITS) // total
    mean = v.splat(0)
    for tap in range(len(taps)):
        neighbour = v.load(costs, at + patch_index(taps[tap, _TAP_DOWN], taps[tap, _TAP_ACROSS]))
        weight = (weights[tap] * scale) >> _SCALE_BITS
        mean = mean + v.high_product(neighbour, v.splat(weight))
    return mean


@inline
def _first_lane_with(least: int, costs: v.Vector) -> int:
    """Returns the first lane of `costs` that holds `least`, which must be their minimum."""
    lanes = v.where_positive(costs - v.splat(least), v.splat(_EXCLUDED), v.count_from(0))
    return v.lowest(lanes)  # type: ignore[no-any-return]


@inline
def _rival_cost(costs: v.Vector, chosen: int, row: int, column: int, buffers: CostBuffers) -> int:
    """Returns the least of `costs` among the planes that pass over 1 px from the disparity `chosen`."""
    is_rival = buffers.warped  # free once the patch's costs are filled
    for lane in range(LANES):
        gap = abs(disparity_at(buffers.planes, lane, row, column) - chosen)
        v.poke(is_rival, lane, 1 if gap > FINE else 0)
    rivals = v.where_positive(v.load(is_rival, 0), costs, v.splat(_EXCLUDED))
    return v.lowest(rivals)  # type: ignore[no-any-return]


@inline
def _is_all_kept(kept: Array, top: int, left: int) -> bool:
    """Returns whether every pixel of a cell is kept."""
    count = 0
    for y in range(top, top + CELL_SIDE):
        for x in range(left, left + CELL_SIDE):
            count += kept[y, x]
    return count == CELL_SIDE**2


@kernel(
    f"void({INPUTS_TYPE}, {PARAMETERS_TYPE}, i4[:,:,::1], i4[:,:,::1], i2[:,:,::1], b1[:,::1],"
    f" i8[:,::1], i8[::1], i8[::1], {BUFFERS_TYPE}, i4[:,::1], u1[:,::1], u1[:,::1])"
)
def choose(
    input_members: Members,
    parameter_members: Members,
    segment_planes: Array,
    local_planes: Array,
    colour: Array,
    kept: Array,
    taps: Array,
    affinities: Array,
    weights: Array,
    buffer_members: Members,
    disparity: Array,
    cost: Array,
    lead: Array,
) -> None:
    """Fills `disparity`, `cost` and `lead` from the best plane of each pixel that has data.

    Args:
        input_members: A `CostInputs` as a plain tuple.
        parameter_members: A `CostParameters` as a plain tuple.
        segment_planes: int32 (height, width, 3) in FINE steps. The plane of each pixel's segment, with its
            disparity at that pixel.
        local_planes: int32 (height, width, 3) in FINE steps. The plane of the solver's disparities there.
        colour: int16 (height, width, 3). The grey and the two chromas.
        kept: bool (height, width). These pixels are passed over.
        taps: int64 (neighbours, 3). The support window: each neighbour's offsets down and across, and the
            weight of its distance.
        affinities: int64, the weight of each `slic.contrast`. The last holds for all beyond.
        weights: int64 (neighbours,). Working memory.
        buffer_members: A `CostBuffers` as a plain tuple.
        disparity: int32 (height, width), in SUBPIXEL steps.
        cost: uint8 (height, width). The best plane's mean cost over the support window.
        lead: uint8 (height, width). By how much that beats every plane that is more than 1 px away, in
            quarters of a cost.
    """
    inputs = CostInputs(*input_members)
    parameters = CostParameters(*parameter_members)
    buffers = CostBuffers(*buffer_members)
    height, width = inputs.labels.shape
    for top in range(0, height, CELL_SIDE):
        for left in range(0, width, CELL_SIDE):
            if _is_all_kept(kept, top, left):
                continue
            count = _collect_candidates(segment_planes, local_planes, inputs, top, left, buffers.planes)
            if count == 0:
                continue
            patch_top = top - _HALO
            patch_left = left - _HALO
            buffers.spans[START, :] = patch_left
            buffers.spans[STOP, :] = left + CELL_SIDE + _HALO
            fill_costs(inputs, parameters, ALL_SEGMENTS, patch_top, patch_left, _PATCH_ROWS, buffers)
            for y in range(top, top + CELL_SIDE):
                for x in range(left, left + CELL_SIDE):
                    if inputs.labels[y, x] == NO_SEGMENT or kept[y, x]:
                        continue
                    row = y - patch_top
                    column = x - patch_left
                    total = _weigh_neighbours(colour, inputs.labels, y, x, taps, affinities, weights)
                    means = _weighted_mean(buffers.costs, patch_index(row, column), taps, weights, total)
                    # Only the first `count` lanes hold a plane.
                    means = v.where_positive(v.splat(count) - v.count_from(0), means, v.splat(_EXCLUDED))

                    least = v.lowest(means)
                    chosen = disparity_at(buffers.planes, _first_lane_with(least, means), row, column)
                    rival = _rival_cost(means, chosen, row, column, buffers)
                    disparity[y, x] = (chosen + FINE_PER_SUBPIXEL // 2) // FINE_PER_SUBPIXEL
                    cost[y, x] = least >> FRACTION_BITS
                    lead[y, x] = min((_LEAD_STEPS * (rival - least)) >> FRACTION_BITS, _MAX_LEAD)
