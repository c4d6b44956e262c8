"""Runs the planes as a step of refinement: decides which pixels they may change, and flags those."""

from typing import NamedTuple

import numpy as np

from tilestereo.arrays import Array
from tilestereo.grid import Box
from tilestereo.mrf.units import SUBPIXEL
from tilestereo.settings import Settings
from tilestereo.stereo.flags import HOLE, Flag
from tilestereo.stereo.refine import halo
from tilestereo.stereo.refine.frame import Frame
from tilestereo.stereo.refine.inputs import RefineInputs
from tilestereo.stereo.refine.planes import handover
from tilestereo.stereo.refine.planes.features import confidence_features
from tilestereo.stereo.refine.planes.fit import PlaneOptions
from tilestereo.stereo.refine.planes.inputs import PlaneInputs
from tilestereo.stereo.refine.planes.pixels import PlaneLayers
from tilestereo.stereo.refine.planes.refine import refine
from tilestereo.stereo.units import ABSENT

_UNSEEN = np.uint8(Flag.OCCLUDED | Flag.NO_COUNTERPART)


class PlaneStepResult(NamedTuple):
    """What the plane step hands to the later steps, and to later chunks."""

    frame: Frame  # with the planes' disparities as `filled`, and FILLED set where they replaced the solver's
    features: dict[str, Array]  # for confidence, each uint8 over the frame
    settled: Array  # a `handover` table of the planes that later chunks must keep


def _plane_inputs(frame: Frame, solution: RefineInputs, region: Box) -> PlaneInputs:
    """Returns the frame as the planes read it: with disparities only in a region."""
    disparity = np.full_like(frame.final, ABSENT)
    disparity[region.slices] = frame.final[region.slices]
    assert solution.chroma is not None
    margin = np.maximum(solution.views.margin[solution.frame], 1)
    return PlaneInputs(
        grey=frame.grey,
        chroma=solution.chroma,
        right=solution.right_grey,
        offset=solution.grey_offset,
        disparity=disparity,
        margin=np.where(frame.flags & HOLE.value, np.uint8(0), margin),
        unseen=(frame.flags & _UNSEEN) != 0,
    )


def _chunk_in_image(solution: RefineInputs) -> Box:
    """Returns the chunk's box in the whole image."""
    top, left = solution.corner
    rows, columns = solution.chunk
    return Box(top + rows.start, left + columns.start, top + rows.stop, left + columns.stop)


def fitted(
    frame: Frame, solution: RefineInputs, region: Box, kept: Array | None, options: PlaneOptions
) -> tuple[Array, PlaneLayers, Array]:
    """Fits planes to a region of a frame, from its `final` disparity on. Pixels that are `kept` stay.

    Returns:
        The disparity that they started from, which is ABSENT outside the region; their layers, which may
        leave the searched range; and the table of those that later chunks must keep.
    """
    pair = _plane_inputs(frame, solution, region)._replace(kept=kept)
    settled_before = np.concatenate([handover.EMPTY_TABLE, *solution.settled])
    layers, table = refine(pair, solution.corner, settled_before, options)
    return pair.disparity, layers, handover.settled_by(table, _chunk_in_image(solution))


def on_planes(frame: Frame, solution: RefineInputs, settings: Settings, nearer: int) -> PlaneStepResult:
    """Refines the disparities of one chunk's frame on slanted planes.

    Holes, and pixels that move by more than `check.tolerance`, are flagged FILLED. If the fill is disabled,
    holes are left as they are.

    Args:
        frame: The chunk and its surroundings after the fill and the filters. The planes start from `final`.
        solution: All that the chunk's refinement is given. It must have `chroma`.
        nearer: 1 if nearer things have larger disparities, else -1.
    """
    holes = (frame.flags & HOLE.value) != 0
    border = halo.of_filters(settings)
    region = Box(0, 0, *holes.shape).grown(-border, -border)
    options = PlaneOptions(nearer, solution.strength, settings.planes.rounds)
    solved, layers, settled = fitted(frame, solution, region, None, options)

    low, high = solution.searched
    disparity = layers.disparity.clip(low * SUBPIXEL, high * SUBPIXEL)
    kept = solved == ABSENT
    if not settings.fill.enabled:
        kept |= holes
    disparity[kept] = solved[kept]

    moved = np.abs(disparity - solved) > settings.check.tolerance * SUBPIXEL
    replaced = ~kept & (holes | moved)
    flags = np.where(replaced, frame.flags | np.uint8(Flag.FILLED), frame.flags)
    return PlaneStepResult(
        frame=frame._replace(filled=disparity, flags=flags),
        features=confidence_features(layers, solved, nearer),
        settled=settled,
    )
