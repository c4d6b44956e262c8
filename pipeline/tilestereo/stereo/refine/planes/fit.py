"""Fits a plane to each segment, by rounds of particle belief propagation (PMBP; Besse et al., 2014).

Each round finds the matching costs of the particles, chooses among them by BP, and draws new particles around
the choices.
"""

import math
from typing import NamedTuple

import numpy as np

from tilestereo.arrays import Array
from tilestereo.simd.lanes import LANES
from tilestereo.stereo.refine.planes import tuning
from tilestereo.stereo.refine.planes.handover import SettledPlanes
from tilestereo.stereo.refine.planes.inputs import PlaneInputs, local_mean
from tilestereo.stereo.refine.planes.kernels import cost, particle_bp
from tilestereo.stereo.refine.planes.kernels.cost import CostInputs, CostParameters
from tilestereo.stereo.refine.planes.kernels.slic import AFFINITY, LATER_NEIGHBOURS, NO_SEGMENT
from tilestereo.stereo.refine.planes.proposals import Proposals
from tilestereo.stereo.refine.planes.superpixels import Segments


class PlaneOptions(NamedTuple):
    """What a run decides about the fit."""

    nearer: int  # 1 if nearer things have larger disparities, else -1
    strength: float  # of the run's smoothness term
    rounds: int  # at least 1


def _data_costs(
    inputs: CostInputs, parameters: CostParameters, segments: Segments, particles: Array
) -> Array:
    """Returns each particle's matching cost, summed over its segment, as int32 (cells, LANES)."""
    sums = np.zeros((len(particles), LANES), np.int32)
    buffers = cost.new_buffers()
    particle_bp.sum_costs(tuple(inputs), tuple(parameters), segments.centres, particles, tuple(buffers), sums)
    return sums >> cost.FRACTION_BITS


def _typical_cost(
    inputs: CostInputs, parameters: CostParameters, segments: Segments, particles: Array, unseen: Array
) -> Array:
    """Returns what a match costs around each pixel, as int32 (height, width).

    That is the local mean over the pixels that RIGHT shows, each on its segment's cheapest particle.
    """
    labels = np.where(unseen, np.int32(NO_SEGMENT), segments.labels)
    costs = _data_costs(inputs._replace(labels=labels), parameters, segments, particles)
    sums = costs.min(axis=1).astype(np.int64)
    counts = np.bincount(labels[labels != NO_SEGMENT], minlength=len(sums))
    overall_mean = int(sums.sum()) // max(int(counts.sum()), 1)
    return local_mean(sums.reshape(segments.grid), counts.reshape(segments.grid), overall_mean)


def _stiffness(round_number: int, options: PlaneOptions) -> float:
    """Returns the factor on the borders' weights, which rises over the rounds and with the strength."""
    first_share = tuning.FIRST_STIFFNESS_SHARE
    rise = (1 - first_share) * round_number / (tuning.STIFFENING_SHARE * options.rounds)
    share = min(1, first_share + rise)
    # Unlike a power of 1.5, a square root gives the same bits on every machine.
    return tuning.STIFFNESS * share * options.strength * math.sqrt(options.strength)


def best_planes(costs: Array, particles: Array, segments: Segments, stiffness: float) -> Array:
    """Returns the lane of the particle that BP chooses for each segment, as int64 (cells,).

    Args:
        costs: (cells, LANES). The data term of each particle.
        particles: float32 (cells, 3, LANES), in px, with the disparity at each segment's centre.
        stiffness: The cost of one px of gap between two planes, for each unit of their border's weight.
    """
    cells = len(particles)
    borders = segments.borders.copy()
    borders[..., AFFINITY] *= np.float32(stiffness)
    messages = np.zeros((cells, len(LATER_NEIGHBOURS), LANES), np.float32)
    work = np.empty((particle_bp.WORK_ROWS, LANES), np.float32)
    best = np.zeros(cells, np.int64)
    _, columns = segments.grid
    particle_bp.propagate(
        costs.astype(np.float32), particles, segments.centres, borders, columns, messages, work, best
    )
    return best


def fit(
    pair: PlaneInputs,
    inputs: CostInputs,
    segments: Segments,
    proposals: Proposals,
    settled: SettledPlanes,
    options: PlaneOptions,
) -> Array:
    """Returns a plane for each segment: float32 (3, cells), in px, with the disparity at its centre.

    Args:
        inputs: The pair as `cost_inputs` lays it out. This function sets the pulls and HIDDEN_COST in its
            `left_fields`, and the choice of the pixels goes on to use that HIDDEN_COST.
        settled: The segments that must keep the plane that an earlier chunk gave them.
    """
    parameters = CostParameters(
        nearer=options.nearer,
        broad_cost=tuning.SEGMENT_BROAD_COST,
        broader_cost=tuning.SEGMENT_BROADER_COST,
        anchor_cap=tuning.SEGMENT_ANCHOR_CAP,
    )
    particles = proposals.first()

    # The typical cost is measured first, while the pulls and HIDDEN_COST are still zero.
    fields = inputs.left_fields
    fields[..., cost.HIDDEN_COST] = _typical_cost(inputs, parameters, segments, particles, pair.unseen)
    fields[..., cost.HIDDEN_COST] += np.where(pair.matched, tuning.HIDDEN_MATCH_COST, tuning.HIDDEN_HOLE_COST)
    fields[..., cost.TRUST] = pair.margin * np.int32(tuning.SEGMENT_TRUST)
    fields[..., cost.ANCHOR] = pair.disparity
    fields[..., cost.ANCHOR_PULL] = tuning.SEGMENT_ANCHOR_PULL

    for round_number in range(options.rounds):
        particles[settled.cells] = settled.planes.T[..., None]  # in every lane, which leaves no choice
        costs = _data_costs(inputs, parameters, segments, particles)
        best = best_planes(costs, particles, segments, _stiffness(round_number, options))
        chosen: Array = particles[np.arange(len(particles)), :, best].T
        if round_number + 1 < options.rounds:
            particles = proposals.around(chosen)
    return chosen
