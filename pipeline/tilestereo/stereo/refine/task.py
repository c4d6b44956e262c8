"""The tasks of refinement: they gather a chunk's part of the solved views and of the images."""

from dataclasses import dataclass
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from tilestereo.arrays import Array
from tilestereo.grid import Box, Grid
from tilestereo.mrf.label_windows import LabelWindows
from tilestereo.mrf.problem import Problem
from tilestereo.mrf.tiled.objects import Decisions
from tilestereo.mrf.units import SUBPIXEL
from tilestereo.runtime.output import Chunk
from tilestereo.runtime.threads import side_by_side, spare_threads
from tilestereo.simd.lanes import LANES
from tilestereo.stereo.descriptor.windows import read_descriptors, weights_of
from tilestereo.stereo.flags import Flag
from tilestereo.stereo.ingest.windows import read_chroma, read_grey
from tilestereo.stereo.job import Job
from tilestereo.stereo.plan import MatchPlan
from tilestereo.stereo.refine import depth_order, halo, parts
from tilestereo.stereo.refine.learned import layout
from tilestereo.stereo.units import ABSENT
from tilestereo.storage.patches import tile_key

# The modules that need Numba are imported where they are used, since the driver does without it.
if TYPE_CHECKING:
    from tilestereo.stereo.refine.inputs import LearnedInputs, RefineInputs

_PLANES = "refine/planes"


class ChunkRequest(NamedTuple):
    """One chunk, and where the decisions around it lie."""

    chunk: int
    left: Decisions
    right: Decisions | None  # without them, the check comes from the left view alone


@dataclass(frozen=True)
class Chunking:
    """The chunks of refinement, and what each needs of the two views."""

    grid: Grid  # of the area that is refined
    corner: tuple[int, int]  # that area's first row and column in LEFT
    image: Box  # all of LEFT
    halo: tuple[int, int]  # the rows and columns around a chunk that can affect it
    left: Problem  # for its label windows
    right_windows: LabelWindows | None
    right_width: int
    in_turns: bool  # whether neighbours hand planes on, and so are never refined at once

    def core(self, chunk: int) -> Box:
        """Returns a chunk's pixels in LEFT."""
        return self.grid.core(chunk).moved(*self.corner)

    def left_window(self, chunk: int) -> Box:
        """Returns the part of LEFT that can affect a chunk."""
        return self.core(chunk).grown(*self.halo).clipped(self.image)

    def met_in_right(self, box: Box) -> Box:
        """Returns all of RIGHT that a box of LEFT can meet, or that can lead into it."""
        low, high = self.left.windows.span(box)
        if self.right_windows:
            lowest, highest = self.right_windows.span(Box(box.top, 0, box.bottom, self.right_width))
            low = min(low, lowest)
            high = max(high, highest)
        return Box(box.top, box.left - high, box.bottom, box.right - low)

    def earlier_neighbours(self, chunk: int) -> list[int]:
        """Returns the chunks whose planes this one takes over at its borders."""
        if not self.in_turns:
            return []
        around = self.grid.touching(self.grid.core(chunk).grown(1, 1))
        return [other for other in around if self._turn(other) < self._turn(chunk)]

    def _turn(self, chunk: int) -> int:
        """Returns one of four turns, such that no two neighbours share one."""
        row, column = self.grid.place(chunk)
        return row % 2 * 2 + column % 2


class _RightWindow(NamedTuple):
    """Whole rows of a part of the right view."""

    values: Array
    first_column: int


def vote(job: Job, chunking: Chunking, request: ChunkRequest) -> Array:
    """Returns what a chunk's occlusions say about which side is nearer, as `depth_order.votes` counts it."""
    from tilestereo.stereo.refine import cross_check

    core = chunking.core(request.chunk)
    step = depth_order.row_step(chunking.image.area)
    met = chunking.met_in_right(core)
    core = core._replace(right=max(core.right, core.left + LANES + 2 * halo.SUPPORT))  # for the kernels
    left = request.left.read(job.scratch, "position", core, ABSENT, step)
    margin = request.left.read(job.scratch, "margin", core, step=step)
    if request.right:
        right = request.right.read(job.scratch, "position", met, ABSENT, step)
    else:
        right = np.ascontiguousarray(read_grey(job, "right", met, step))
    views = cross_check.Views(left, right, core.left - met.left, margin)
    flags = cross_check.flags_of(views, job.plan.settings)
    return depth_order.votes(left, flags, read_grey(job, "left", core, step), step)


def refine(job: Job, chunking: Chunking, nearer: depth_order.Nearer, request: ChunkRequest) -> Chunk:
    """Returns a chunk's layers, and counts all its pixels, those without a flag, and those with each flag."""
    from tilestereo.stereo.refine import steps

    settings = job.plan.settings
    core = chunking.core(request.chunk)
    whole_frame = _frame_of(core, chunking, job.plan)
    grey = read_grey(job, "left", whole_frame)
    with_data = parts.with_data(grey[core.within(whole_frame)], core, settings, job.plan.is_learned)

    def refined(part: Box) -> steps.RefinedChunk:
        frame = _frame_of(part, chunking, job.plan)
        inputs = _gather(job, chunking, request, part, np.ascontiguousarray(grey[frame.within(whole_frame)]))
        return steps.refine(inputs, settings, job.plan.labels, nearer)

    boxes = parts.cut(with_data, parts.most_rows(job.plan, core.shape[0], 1 + spare_threads()))
    results = dict(zip(boxes, side_by_side(refined, boxes), strict=True))
    if chunking.in_turns:
        _hand_on(job, chunking, request.chunk, [result.settled for result in results.values()])

    by_part = {part: result.layers for part, result in results.items()}
    return Chunk(
        parts.joined(by_part, core, settings), _counts([each["flags"] for each in by_part.values()], core)
    )


def _counts(flags_by_part: list[Array], core: Box) -> list[int]:
    """Counts a chunk's pixels, those without a flag, and those with each flag. Between parts is no data."""
    counts = {
        flag: sum(int(np.count_nonzero(flags & flag.value)) for flags in flags_by_part) for flag in Flag
    }
    counts[Flag.NO_DATA] += core.area - sum(flags.size for flags in flags_by_part)
    unflagged = sum(flags.size - np.count_nonzero(flags) for flags in flags_by_part)
    return [core.area, int(unflagged), *counts.values()]


def _gather(job: Job, chunking: Chunking, request: ChunkRequest, core: Box, grey: Array) -> "RefineInputs":
    """Reads all that is needed to refine the part `core` of a chunk, given LEFT over its frame."""
    from tilestereo.stereo.refine.cross_check import Views
    from tilestereo.stereo.refine.inputs import RefineInputs

    plan = job.plan
    settings = plan.settings
    frame = _frame_of(core, chunking, job.plan)
    # Outside the image, the window need only hold the frame.
    beyond = halo.of_frame(settings, is_learned=False)
    window = core.grown(*chunking.halo).clipped(chunking.image.grown(beyond, beyond))

    for_check, right_grey = _read_right(job, chunking, request, window, frame)
    left = request.left.read(job.scratch, "position", window, ABSENT)
    margin = request.left.read(job.scratch, "margin", window)
    first, count = chunking.left.label_windows(job.scratch, core).by_pixel(core)
    solved = left[core.within(window)]
    has_marginals = settings.inference == "sum-product"
    return RefineInputs(
        views=Views(left, for_check.values, window.left - for_check.first_column, margin),
        frame=frame.within(window),
        corner=(frame.top, frame.left),
        chunk=core.within(frame),
        shown=(-window.left, chunking.right_width - window.left),
        grey=grey,
        chroma=read_chroma(job, "left", frame) if settings.planes.enabled else None,
        settled=[_planes_of(job, chunking, other) for other in chunking.earlier_neighbours(request.chunk)],
        right_grey=right_grey.values,
        grey_offset=frame.left - right_grey.first_column,
        sigma=request.left.read(job.scratch, "sigma", frame) if has_marginals else None,
        at_range_end=(solved == first * SUBPIXEL) | (solved == (first + count - 1) * SUBPIXEL),
        searched=plan.searched,
        misfit=plan.geometry.misfit if plan.geometry else None,
        strength=plan.strength,
        faint=plan.image_stats["left"].faint,
        learned=_learned_inputs(job, core, right_grey, chunking.image) if plan.is_learned else None,
        tempered_for=_tempered_for(plan),
    )


def _tempered_for(plan: MatchPlan) -> float:
    """Returns the strength for which the confidence is tempered."""
    if plan.gives_heights:  # a surface model tempers it once it has chosen its pixels
        return 1
    if not plan.is_learned:
        return plan.strength
    # The network allows for a rig's noise and lights, which raise the strength too, but not for two dates.
    is_from_satellite = plan.geometry and plan.geometry.has_both_signs
    return plan.measured_strength if is_from_satellite else 1


def _frame_of(core: Box, chunking: Chunking, plan: MatchPlan) -> Box:
    """Returns the frame around a chunk, or a part of one, in whole blocks of the texture test."""
    around = halo.of_steps(plan.settings, plan.is_learned)
    outside = halo.outside_image(plan.settings)
    return core.grown(around, around).clipped(chunking.image.grown(outside, outside)).aligned(halo.BLOCK)


def _learned_inputs(job: Job, core: Box, right_grey: _RightWindow, image: Box) -> "LearnedInputs":
    """Reads the network, and the descriptors that it needs to refine `core`."""
    from tilestereo.stereo.refine.inputs import LearnedInputs

    around = halo.of_network_output(job.plan.settings)
    area = layout.area_for(core.grown(around, around), image)
    context = area.grown(layout.CANDIDATE_REACH, layout.CANDIDATE_REACH)
    first = right_grey.first_column
    met = context._replace(left=first, right=first + right_grey.values.shape[1])
    return LearnedInputs(
        weights_of(job).refiner,
        read_descriptors(job, "left", context),
        read_descriptors(job, "right", met),
        image,
    )


def _read_right(
    job: Job, chunking: Chunking, request: ChunkRequest, window: Box, frame: Box
) -> tuple[_RightWindow, _RightWindow]:
    """Returns RIGHT's disparity (or else its grey) for the window's check, and its grey for the frame."""
    met = chunking.met_in_right(window.clipped(chunking.image))
    met = met._replace(top=window.top, bottom=window.bottom)
    low, high = chunking.left.windows.span(window)
    spare = halo.DRIFT + halo.LAG
    met_by_frame = Box(frame.top, frame.left - high - spare, frame.bottom, frame.right - low + spare)
    if request.right:
        disparity = request.right.read(job.scratch, "position", met, ABSENT)
        grey = np.ascontiguousarray(read_grey(job, "right", met_by_frame))
        return _RightWindow(disparity, met.left), _RightWindow(grey, met_by_frame.left)
    met = met._replace(left=min(met.left, met_by_frame.left), right=max(met.right, met_by_frame.right))
    grey = np.ascontiguousarray(read_grey(job, "right", met))
    frame_rows, _ = met_by_frame.within(met)
    return _RightWindow(grey, met.left), _RightWindow(grey[frame_rows], met.left)


def _hand_on(job: Job, chunking: Chunking, chunk: int, tables: list[Array]) -> None:
    """Leaves a chunk's planes for its neighbours. A chunk without data has none."""
    from tilestereo.stereo.refine.planes.handover import EMPTY_TABLE

    table = np.concatenate([EMPTY_TABLE, *tables])
    job.scratch.write(tile_key(_PLANES, chunking.grid, chunk), {"planes": table})


def _planes_of(job: Job, chunking: Chunking, chunk: int) -> Array:
    """Returns the planes that a finished chunk hands on to its neighbours."""
    with job.scratch.open(tile_key(_PLANES, chunking.grid, chunk)) as handed_on:
        return np.array(handed_on["planes"])
