"""The survey's tasks on the chunks of LEFT.

`check` gathers evidence of the geometry, `costs` samples the mismatch for the model's strength, and `search`
finds the disparities for the range. Each starts from a coarse map, as `chunk_match` defines it.

The modules that need Numba are imported where they are used, since the driver can do without it.
"""

import functools
from typing import NamedTuple

import numpy as np

from tilestereo.arrays import Array
from tilestereo.grid import Box
from tilestereo.mrf.label_windows import CELL, cells_of
from tilestereo.simd.lanes import LANES
from tilestereo.stereo.ingest.windows import read_grey
from tilestereo.stereo.job import Job
from tilestereo.stereo.neighbourhoods import nearest_known
from tilestereo.stereo.plan import PairGeometry, View, chunk_grid
from tilestereo.stereo.survey import gaps, label_windows, strength, tuning
from tilestereo.stereo.survey.chunk_match import (
    coarse_map,
    first_coarse_map,
    full_size_centres,
    match_chunk,
    reduced_core,
    scaled_count,
    shows_nothing,
    whole_pixels,
)
from tilestereo.stereo.survey.epipolar_check import ChunkEvidence
from tilestereo.stereo.survey.range_task import searched_parts, spans_key, spans_name
from tilestereo.stereo.survey.reading import read_small
from tilestereo.stereo.units import ABSENT, GREY_LEVEL, IMAGE_REACH


class SearchRequest(NamedTuple):
    """Chunks of LEFT whose disparities one task finds."""

    part: int  # of `range_task.searched_parts`
    geometry: PairGeometry | None  # only if it has a vertical offset to take out


class Seen(NamedTuple):
    """What `search` has found."""

    spans: dict[int, tuple[int, int]]  # the lowest and highest disparity of each chunk that has any match
    has_offsets: bool  # whether a vertical offset was taken out


def _best_coarse_map(job: Job, chunk: int, small_left: Array, coarse: Array) -> Array:
    """Returns `coarse`, or if it is poor, a map with RIGHT moved up or down that has more matches.

    A fine texture stops matching at a small vertical offset.
    """
    matched = np.count_nonzero(coarse != ABSENT)
    if matched >= tuning.POORLY_MATCHED_SHARE * np.count_nonzero(~gaps.is_faint(small_left)):
        return coarse
    trials = [match_chunk(job, chunk, np.full((2, 2), offset), coarse) for offset in tuning.TRIAL_OFFSETS]
    return max([coarse, *trials], key=lambda trial: np.count_nonzero(trial != ABSENT))


def _count_textured(job: Job, core: Box, shift: int) -> int:
    """Counts the reduced pixels with texture in the view that has fewer, at the reduced disparity `shift`."""
    if min(min(shape) for shape in job.plan.shapes.values()) < tuning.MIN_JUDGED_SIDE:
        return 0

    def count(view: View, box: Box) -> int:
        faint = job.plan.image_stats[view].faint * GREY_LEVEL
        least = max(2 * faint, tuning.MIN_TEXTURE_DIFFERENCE)
        return int(np.count_nonzero(gaps.stands_out(read_small(job, view, box), least)))

    right_core = core._replace(left=core.left - shift, right=core.right - shift)
    return min(count("left", core), count("right", right_core))


def check(job: Job, chunk: int) -> ChunkEvidence:
    """Returns what one chunk shows of the pair's geometry."""
    from tilestereo.stereo.survey.chunk_ties import ChunkTies

    core = reduced_core(job, chunk)
    coarse = first_coarse_map(job, chunk)
    small_left = read_small(job, "left", core)
    if not core.area or shows_nothing(small_left, coarse):
        return ChunkEvidence.empty()
    coarse = _best_coarse_map(job, chunk, small_left, coarse)
    disparities = np.sort(whole_pixels(coarse[coarse != ABSENT]))
    matched = len(disparities)
    ties = ChunkTies(job, chunk, small_left, coarse)
    has_few_ties = len(ties.close) <= tuning.ENOUGH_TIES_SHARE * ties.tried

    textured = matched  # which is close enough where most of the chunk matches
    if has_few_ties or 2 * matched < core.area:
        textured = _count_textured(job, core, ties.shift)
    is_doubtful = textured and (has_few_ties or 2 * matched < textured)

    return ChunkEvidence(
        textured=textured,
        matched=matched,
        disparities=disparities[:: max(1, coarse.size // tuning.DISPARITY_SAMPLES)],
        ties=ties.close[:, :4],
        misfits=ties.close[:, 4],
        dense_ties=ties.dense()[:, :4],
        wide_offsets=ties.wide_offsets() if is_doubtful else np.empty(0),
        slopes=strength.slope_sums(coarse, job.plan.factors),
    )


def _read_bands(job: Job, view: View, tops: Array, left: int, right: int) -> Array:
    """Returns denoised rows of blocks, stacked with a spare row of blocks between each two.

    The stack has a halo of IMAGE_REACH all round.
    """
    from tilestereo.stereo.survey import pixel_costs
    from tilestereo.stereo.survey.kernels.pixel_costs import BLOCK

    # Denoising takes one pixel off each side, which leaves IMAGE_REACH of both halos.
    boxes = [Box(top, left, top + BLOCK, right).grown(BLOCK // 2, IMAGE_REACH + 1) for top in tops.tolist()]
    return pixel_costs.denoised(np.concatenate([read_grey(job, view, box) for box in boxes]))


def costs(job: Job, bands: int, chunk: int) -> Array:
    """Returns the mean matching costs of some blocks that have a coarse match, as a flat array.

    The costs are taken at full size with the rows in line, at each block's best disparity.

    Args:
        job: The run, with its geometry.
        bands: How many rows of blocks to take in a whole chunk.
        chunk: The chunk's number.
    """
    from tilestereo.stereo.survey import pixel_costs
    from tilestereo.stereo.survey.kernels.pixel_costs import BLOCK

    core = reduced_core(job, chunk)
    down, across = job.plan.factors
    coarse = coarse_map(job, chunk)[:, :: BLOCK // across]  # a column for each block
    cumulative_matches = np.count_nonzero(coarse != ABSENT, axis=1).cumsum()
    if not cumulative_matches.any():
        return np.empty(0)

    # Each band lies in the middle of an equal share of the matches.
    bands = scaled_count(job, core, bands)
    middles = (2 * np.arange(bands) + 1) * cumulative_matches[-1] // (2 * bands)
    rows = np.searchsorted(cumulative_matches, middles, "right")
    sampled = coarse[rows]
    is_matched = sampled != ABSENT
    guide = whole_pixels(np.where(is_matched, sampled, sampled[is_matched][0]))

    tops = (core.top + rows) * down
    left = core.left * across
    right = left + BLOCK * coarse.shape[1]
    before = -int(guide.max()) - LANES  # where RIGHT's columns start and stop, relative to LEFT's
    after = -int(guide.min()) + LANES
    left_bands = _read_bands(job, "left", tops, left, right)
    right_bands = _read_bands(job, "right", tops, left + before, right + after)
    with_spare_rows = guide.repeat(2, axis=0)[:-1]
    means = pixel_costs.block_costs(left_bands, right_bands, with_spare_rows, before)[::2]
    return np.asarray(means[is_matched & ~np.isnan(means)])


def _cells_with(job: Job, chunk: int, wanted: Array) -> Box:
    """Returns a box of whole cells around a bool mask over the reduced chunk, with a cell to spare."""
    core = chunk_grid(job.plan).core(chunk)
    box = core
    if wanted.any():
        rows, columns = (np.flatnonzero(wanted.any(axis=axis))[[0, -1]] for axis in (1, 0))
        ys, xs = full_size_centres(job, reduced_core(job, chunk), rows, columns)
        box = Box(int(ys[0]), int(xs[0]), int(ys[1]) + 1, int(xs[1]) + 1).grown(CELL, CELL).clipped(core)
    return Box(*(CELL * bound for bound in cells_of(box)))


def _thin_structures(job: Job, chunk: int, coarse: Array, has_contrast: Array) -> Array:
    """Returns rows of (y, x, disparity) in LEFT for the thin structures that a chunk's coarse map misses."""
    from tilestereo.stereo.survey import thin_structures
    from tilestereo.stereo.survey.kernels.pixel_costs import BLOCK

    is_matched = coarse != ABSENT
    box = _cells_with(job, chunk, is_matched | has_contrast)
    width = box.shape[1]

    # The coarse disparity at the centre of each block, or the nearest one, or else zero.
    filled = (
        whole_pixels(nearest_known(coarse, is_matched)) if is_matched.any() else np.zeros((1, 1), np.int32)
    )
    down, across = job.plan.factors
    core = reduced_core(job, chunk)
    rows = np.arange(box.top + BLOCK // 2, box.bottom, BLOCK) // down - core.top
    columns = np.arange(box.left + BLOCK // 2, box.right, BLOCK) // across - core.left
    guide = filled.take(rows, axis=0, mode="clip").take(columns, axis=1, mode="clip")

    def read(view: View, start: int, stop: int) -> Array:
        part = box._replace(left=box.left + start, right=box.left + stop)
        return read_grey(job, view, part.grown(IMAGE_REACH, IMAGE_REACH))

    right_columns = range(-box.left, job.plan.shapes["right"][1] - box.left)
    structures = thin_structures.find(
        read("left", 0, width), functools.partial(read, "right"), right_columns, guide
    )
    structures[:, :2] += box.top, box.left
    return structures


def _cell_spans(job: Job, chunk: int) -> dict[View, Array]:
    """Returns for each view the spans, as `label_windows` defines them, of a chunk's matches."""
    coarse = coarse_map(job, chunk)
    core = reduced_core(job, chunk)
    small_left = read_small(job, "left", core)
    has_contrast = gaps.stands_out(small_left)
    rows, columns = np.nonzero(gaps.without_blank_rim(coarse != ABSENT, has_contrast))
    ys, xs = full_size_centres(job, core, rows, columns)
    disparities = whole_pixels(coarse[rows, columns])
    # Within the coarse match's error of zero: what is far away must not seem to lie past it.
    disparities[np.abs(disparities) <= job.plan.factors[1] // 2] = 0
    matches = np.stack([ys, xs, disparities])
    if not shows_nothing(small_left, coarse):
        thin = _thin_structures(job, chunk, coarse, has_contrast)
        matches = np.concatenate([matches, thin.T], axis=1)
    low, high = job.plan.limits or (-np.inf, np.inf)
    ys, xs, disparities = matches[:, (low <= matches[2]) & (matches[2] <= high)]
    return {
        "left": label_windows.cell_spans(ys // CELL, xs // CELL, disparities),
        "right": label_windows.cell_spans(ys // CELL, (xs - disparities) // CELL, disparities),
    }


def search(job: Job, request: SearchRequest | None) -> Seen | None:
    """Leaves in scratch the span of disparities that a part's chunks show in each cell of both views."""
    if request is None:
        return None
    if request.geometry:
        job = Job(job.plan.with_geometry(request.geometry), job.scratch)
    chunks = chunk_grid(job.plan).touching(searched_parts(job.plan).core(request.part))
    key = spans_key(job.plan, request.part)
    if job.scratch.is_left_over(key):
        with job.scratch.open(key) as stored:
            spans = dict(stored)
    else:
        spans = {
            spans_name(view, chunk): each
            for chunk in chunks
            for view, each in _cell_spans(job, chunk).items()
        }
        job.scratch.write(key, spans)
    seen = {}
    for chunk in chunks:
        _, _, lows, highs = spans[spans_name("left", chunk)].T
        if lows.size:
            seen[chunk] = int(lows.min()), int(highs.max())
    return Seen(seen, has_offsets=request.geometry is not None)
