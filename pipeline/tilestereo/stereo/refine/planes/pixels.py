"""Planes at single pixels, and each pixel's choice among those around it.

An array of such planes is int32 (height, width, 3) in FINE steps, each with its disparity at its own pixel.
"""

import math
from typing import NamedTuple

import numpy as np

from tilestereo.arrays import Array
from tilestereo.mrf.units import SUBPIXEL
from tilestereo.stereo.refine.planes import tuning
from tilestereo.stereo.refine.planes.inputs import PlaneInputs
from tilestereo.stereo.refine.planes.kernels import assign, cost
from tilestereo.stereo.refine.planes.kernels.cost import (
    ACROSS,
    DOWN,
    FINE,
    FINE_PER_SUBPIXEL,
    VALUE,
    CostInputs,
    CostParameters,
)
from tilestereo.stereo.refine.planes.kernels.slic import COLUMN, ROW
from tilestereo.stereo.refine.planes.superpixels import Segments, affinities
from tilestereo.stereo.units import ABSENT

_TAP_SCALE = 2**13  # makes the weights of the support window whole numbers


class PlaneLayers(NamedTuple):
    """What each pixel's best plane gives it. All are (height, width)."""

    disparity: Array  # int32 in SUBPIXEL steps, or ABSENT
    cost: Array  # uint8: the plane's mean cost over the support window
    lead: Array  # uint8, in quarters of a cost: by how much it beats all planes that are over 1 px away


def _support_window() -> Array:
    """Returns the disc of neighbours as int64 (neighbours, 3): offset down, offset across, and weight."""
    radius = tuning.SUPPORT_RADIUS
    taps = []
    for y in range(-radius, radius + 1):
        for x in range(-radius, radius + 1):
            if math.hypot(y, x) <= radius + 0.5:
                taps.append((y, x, _TAP_SCALE // (tuning.SUPPORT_FALLOFF + y * y + x * x)))
    return np.array(taps)


def _slopes_down(disparity: Array) -> Array:
    """Returns the rise for each row in FINE steps, for all but SLOPE_BASELINE rows at the top and bottom.

    A slope counts only where it is about the same on both sides of the pixel. Elsewhere it is 0.
    """
    baseline = tuning.SLOPE_BASELINE
    rises = disparity[baseline:] - disparity[:-baseline]
    above = rises[:-baseline]
    below = rises[baseline:]
    max_rise = tuning.MAX_LOCAL_SLOPE * 2 * baseline * SUBPIXEL
    slopes = (above + below).clip(-max_rise, max_rise) * FINE_PER_SUBPIXEL // (2 * baseline)
    return np.where(np.abs(below - above) < tuning.MAX_LOCAL_BEND, slopes, 0)


def local_planes(disparity: Array) -> Array:
    """Returns the tangent plane at each pixel of a disparity map, which is in SUBPIXEL steps."""
    inside = slice(tuning.SLOPE_BASELINE, -tuning.SLOPE_BASELINE)
    planes = np.zeros((*disparity.shape, 3), np.int32)
    planes[..., VALUE] = disparity * FINE_PER_SUBPIXEL
    planes[inside, :, DOWN] = _slopes_down(disparity)
    planes[:, inside, ACROSS] = _slopes_down(disparity.T).T
    return planes


def segment_planes(segments: Segments, chosen: Array) -> Array:
    """Returns the plane of each pixel's segment. At a pixel without data it means nothing.

    Args:
        chosen: float32 (3, cells), in px, with the disparity at each segment's centre.
    """
    at_centres, across, down = chosen.astype(np.float64) * FINE
    # The slopes are rounded first, so that the integer plane still has the right disparity at the centre.
    across = np.rint(across)
    down = np.rint(down)
    at_origin = np.rint(at_centres - across * segments.centres[:, COLUMN] - down * segments.centres[:, ROW])
    by_segment = np.stack([at_origin, across, down], axis=1).astype(np.int32)

    height, width = segments.labels.shape
    planes: Array = by_segment[segments.labels]
    planes[..., VALUE] += planes[..., ACROSS] * np.arange(width, dtype=np.int32)
    planes[..., VALUE] += planes[..., DOWN] * np.arange(height, dtype=np.int32)[:, None]
    return planes


def choose(
    pair: PlaneInputs, inputs: CostInputs, of_segments: Array, of_pixels: Array, colour: Array, nearer: int
) -> PlaneLayers:
    """Gives each pixel the plane, of those around it, that costs least over its neighbours of like colour.

    Args:
        inputs: The pair as `fit` leaves it. The pulls in its `left_fields` are overwritten.
        of_segments: The result of `segment_planes`.
        of_pixels: The result of `local_planes`.
        colour: int16 (height, width, 3), in intensity steps. The grey and the two chromas.
        nearer: 1 if nearer things have larger disparities, else -1.
    """
    fields = inputs.left_fields
    fields[..., cost.TRUST] = pair.margin * np.int32(tuning.PIXEL_TRUST)
    fields[..., cost.ANCHOR] = of_segments[..., VALUE] // FINE_PER_SUBPIXEL
    fields[..., cost.ANCHOR_PULL] = np.where(pair.matched, tuning.MATCH_ANCHOR_PULL, tuning.HOLE_ANCHOR_PULL)
    parameters = CostParameters(
        nearer=nearer,
        broad_cost=tuning.PIXEL_BROAD_COST,
        broader_cost=tuning.PIXEL_BROADER_COST,
        anchor_cap=tuning.PIXEL_ANCHOR_CAP,
    )

    shape = pair.disparity.shape
    kept = np.zeros(shape, bool) if pair.kept is None else np.ascontiguousarray(pair.kept)
    layers = PlaneLayers(
        disparity=np.where(kept, pair.disparity, ABSENT).astype(np.int32),
        cost=np.zeros(shape, np.uint8),
        lead=np.zeros(shape, np.uint8),
    )
    taps = _support_window()
    weights = np.empty(len(taps), np.int64)
    assign.choose(
        tuple(inputs),
        tuple(parameters),
        of_segments,
        of_pixels,
        colour,
        kept,
        taps,
        affinities(tuning.SUPPORT_CONTRAST),
        weights,
        tuple(cost.new_buffers()),
        layers.disparity,
        layers.cost,
        layers.lead,
    )
    return layers
