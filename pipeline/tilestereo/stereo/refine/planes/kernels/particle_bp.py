"""One round of particle belief propagation over segments: the data terms, and the message passing.

Planes are continuous labels, so each segment has LANES candidate planes of its own, its particles, and
min-sum BP chooses among those. As in PMBP, the particles are drawn anew between rounds, from the neighbours'
planes and by random perturbation; `proposals` does that.

Besse, Rother, Fitzgibbon and Kautz, "PMBP: PatchMatch Belief Propagation for Correspondence Field
Estimation", IJCV, 2014.

A segment's particles are float32 (3, LANES), in pixels, with the disparity at the segment's centre.
"""

import numpy as np

from tilestereo.arrays import Array
from tilestereo.simd import int16 as v
from tilestereo.simd.jit import inline, kernel
from tilestereo.simd.lanes import LANES
from tilestereo.stereo.refine.planes import tuning
from tilestereo.stereo.refine.planes.kernels.cost import (
    ACROSS,
    BUFFERS_TYPE,
    DOWN,
    FINE,
    INPUTS_TYPE,
    PARAMETERS_TYPE,
    PATCH_SIDE,
    START,
    STOP,
    VALUE,
    CostBuffers,
    CostInputs,
    CostParameters,
    Members,
    fill_costs,
    patch_index,
)
from tilestereo.stereo.refine.planes.kernels.slic import AFFINITY, COLUMN, LATER_NEIGHBOURS, LENGTH, ROW
from tilestereo.stereo.refine.planes.tuning import CELL_SIDE
from tilestereo.stereo.units import CENSUS_REACH

_FAR = 2**30  # beyond any column, so that a span from _FAR to -_FAR is empty

# The rows of `propagate`'s working memory, each with a value for each particle.
_BELIEFS = 0
_H = 1  # the outgoing message before its min-convolution
_SENDER_ON_BORDER = 2  # the disparities at the border's midpoint
_RECEIVER_ON_BORDER = 3
WORK_ROWS = 4


@inline
def _set_spans(labels: Array, segment: int, top: int, left: int, spans: Array) -> None:
    """Sets the spans of the patch at (`top`, `left`) to cover a segment's pixels and their census windows."""
    height, width = labels.shape
    spans[START, :] = _FAR
    spans[STOP, :] = -_FAR
    for y in range(max(top + CENSUS_REACH, 0), min(top + PATCH_SIDE - CENSUS_REACH, height)):
        first = _FAR
        last = -_FAR
        for x in range(max(left + CENSUS_REACH, 0), min(left + PATCH_SIDE - CENSUS_REACH, width)):
            is_own = v.peek(labels, y * width + x) == segment  # no branch, so that the loop is vectorised
            first = min(first, x if is_own else _FAR)
            last = max(last, x if is_own else -_FAR)
        for row in range(y - top - CENSUS_REACH, y - top + CENSUS_REACH + 1):
            spans[START, row] = min(spans[START, row], first - CENSUS_REACH)
            spans[STOP, row] = max(spans[STOP, row], last + CENSUS_REACH + 1)


@inline
def _set_planes(particles: Array, centre: Array, top: int, left: int, planes: Array) -> None:
    """Converts a segment's particles to integer `planes`, with the disparity at (`top`, `left`)."""
    down = top - centre[ROW]
    across = left - centre[COLUMN]
    for lane in range(LANES):
        at_corner = particles[VALUE, lane] + particles[ACROSS, lane] * across + particles[DOWN, lane] * down
        planes[VALUE, lane] = at_corner * FINE
        planes[ACROSS, lane] = particles[ACROSS, lane] * FINE
        planes[DOWN, lane] = particles[DOWN, lane] * FINE


@kernel(f"void({INPUTS_TYPE}, {PARAMETERS_TYPE}, f4[:,::1], f4[:,:,::1], {BUFFERS_TYPE}, i4[:,::1])")
def sum_costs(
    input_members: Members,
    parameter_members: Members,
    centres: Array,
    particles: Array,
    buffer_members: Members,
    sums: Array,
) -> None:
    """Adds up the matching cost of each particle over the pixels of its segment.

    Args:
        input_members: A `CostInputs` as a plain tuple.
        parameter_members: A `CostParameters` as a plain tuple.
        centres: float32 (cells, CENTRE_FIELDS).
        particles: float32 (cells, 3, LANES).
        buffer_members: A `CostBuffers` as a plain tuple.
        sums: int32 (cells, LANES), which is added to. The costs are shifted up by FRACTION_BITS.
    """
    inputs = CostInputs(*input_members)
    parameters = CostParameters(*parameter_members)
    buffers = CostBuffers(*buffer_members)
    height, width = inputs.labels.shape
    columns = width // CELL_SIDE
    for segment in range(len(centres)):
        # The patch covers the segment's cell and the eight around it.
        top = (segment // columns - 1) * CELL_SIDE - CENSUS_REACH
        left = (segment % columns - 1) * CELL_SIDE - CENSUS_REACH
        _set_spans(inputs.labels, segment, top, left, buffers.spans)
        _set_planes(particles[segment], centres[segment], top, left, buffers.planes)
        fill_costs(inputs, parameters, segment, top, left, PATCH_SIDE, buffers)
        for y in range(max(top, 0), min(top + PATCH_SIDE, height)):
            row = y - top
            for x in range(max(buffers.spans[START, row], 0), min(buffers.spans[STOP, row], width)):
                if inputs.labels[y, x] == segment:
                    at = patch_index(row, x - left)
                    for lane in range(LANES):
                        sums[segment, lane] += v.peek(buffers.costs, at + lane)


@inline
def _argmin(values: Array) -> int:
    """Returns the first lane that has the least value."""
    best = 0
    for lane in range(1, LANES):
        best = lane if values[lane] < values[best] else best
    return best


@inline
def _sum_beliefs(
    segment: int, costs: Array, borders: Array, columns: int, messages: Array, beliefs: Array
) -> int:
    """Fills `beliefs` with a segment's costs plus its incoming messages.

    Returns the number of monotonic chains through the segment, among which TRW-S shares out the beliefs.
    """
    for lane in range(LANES):
        beliefs[lane] = costs[segment, lane]
    later_borders = 0
    earlier_borders = 0
    for side, (down, across) in enumerate(LATER_NEIGHBOURS):
        earlier = segment - down * columns - across
        for owner in segment, earlier:
            if owner >= 0 and borders[owner, side, LENGTH]:
                if owner == segment:
                    later_borders += 1
                else:
                    earlier_borders += 1
                for lane in range(LANES):
                    beliefs[lane] += messages[owner, side, lane]
    return max(later_borders, earlier_borders, 1)


@inline
def _evaluate_on_border(particles: Array, centre: Array, border: Array, disparities: Array) -> None:
    """Fills `disparities` with those of a segment's particles at the midpoint of one of its borders."""
    down = border[ROW] - centre[ROW]
    across = border[COLUMN] - centre[COLUMN]
    for lane in range(LANES):
        disparities[lane] = (
            particles[VALUE, lane] + particles[ACROSS, lane] * across + particles[DOWN, lane] * down
        )


@inline
def _send(sender: Array, receiver: Array, weight: float, work: Array, message: Array) -> None:
    """Overwrites `message` with the min-convolution of h and the smoothness term, less the minimum of h.

    `sender` and `receiver` are the two segments' particles, and `weight` is that of their border. `work` must
    hold h, and both sides' disparities on the border.
    """
    h = work[_H]
    sender_disparities = work[_SENDER_ON_BORDER]
    receiver_disparities = work[_RECEIVER_ON_BORDER]
    lowest = h[_argmin(h)]
    cap = weight * tuning.GAP_CAP
    message[:] = cap
    for lane in range(LANES):
        excess = h[lane] - lowest
        if excess < cap:  # any other particle cannot lower the message
            disparity = sender_disparities[lane]
            across = sender[ACROSS, lane]
            down = sender[DOWN, lane]
            for target in range(LANES):
                slope_gap = abs(receiver[ACROSS, target] - across) + abs(receiver[DOWN, target] - down)
                gap = abs(receiver_disparities[target] - disparity) + tuning.SLOPE_LEVER * slope_gap
                penalty = min(gap, tuning.WIDE_GAP_OFFSET + tuning.WIDE_GAP_SLOPE * gap)
                message[target] = min(message[target], excess + weight * penalty)


@kernel("void(f4[:,::1], f4[:,:,::1], f4[:,::1], f4[:,:,::1], i8, f4[:,:,::1], f4[:,::1], i8[::1])")
def propagate(
    costs: Array,
    particles: Array,
    centres: Array,
    borders: Array,
    columns: int,
    messages: Array,
    work: Array,
    best: Array,
) -> None:
    """Chooses a particle for each segment, by forward and backward raster passes of TRW-S.

    In the last pass each segment sends from its chosen particle alone, so that later choices fit the earlier.
    Kolmogorov, "Convergent Tree-Reweighted Message Passing for Energy Minimization", IEEE TPAMI, 2006.

    Args:
        costs: float32 (cells, LANES). The data term of each particle.
        particles: float32 (cells, 3, LANES).
        centres: float32 (cells, CENTRE_FIELDS).
        borders: float32 (cells, len(LATER_NEIGHBOURS), BORDER_FIELDS). AFFINITY is the weight of the
            smoothness term, in costs for each px of gap.
        columns: The number of cells in a row of the grid.
        messages: float32 (cells, len(LATER_NEIGHBOURS), LANES), zero at first. A border has one message,
            which is overwritten in place: it always leads to the segment that is visited next of the two.
        work: float32 (WORK_ROWS, LANES).
        best: int64 (cells,), which is filled with the lane of each segment's choice.
    """
    count = len(costs)
    beliefs = work[_BELIEFS]
    for number in range(tuning.BP_PASSES):
        is_last_pass = number == tuning.BP_PASSES - 1
        direction = 1 if number % 2 == 0 else -1
        order = range(count) if direction > 0 else range(count - 1, -1, -1)
        for segment in order:
            chains = _sum_beliefs(segment, costs, borders, columns, messages, beliefs)
            share = np.float32(1) / np.float32(chains)
            best[segment] = _argmin(beliefs)
            for side, (down, across) in enumerate(LATER_NEIGHBOURS):
                receiver = segment + direction * (down * columns + across)
                owner = min(segment, receiver)
                if owner < 0 or not borders[owner, side, LENGTH]:
                    continue
                border = borders[owner, side]
                message = messages[owner, side]
                for lane in range(LANES):
                    is_ruled_out = is_last_pass and lane != best[segment]
                    work[_H, lane] = np.inf if is_ruled_out else beliefs[lane] * share - message[lane]
                _evaluate_on_border(particles[segment], centres[segment], border, work[_SENDER_ON_BORDER])
                _evaluate_on_border(particles[receiver], centres[receiver], border, work[_RECEIVER_ON_BORDER])
                _send(particles[segment], particles[receiver], border[AFFINITY], work, message)
