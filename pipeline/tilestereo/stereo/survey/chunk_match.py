"""The coarse match of one chunk of LEFT, on which all the survey's tasks build.

A coarse map is int32 over the reduced chunk. It holds full-size disparities in SUBPIXEL steps, and ABSENT
where no match is reliable.

The modules that need Numba are imported where they are used, since the driver can do without it.
"""

import functools

import numpy as np

from tilestereo.arrays import Array
from tilestereo.grid import Box, Grid
from tilestereo.mrf.units import SUBPIXEL
from tilestereo.stereo.job import Job
from tilestereo.stereo.plan import chunk_grid
from tilestereo.stereo.survey import gaps, tuning
from tilestereo.stereo.survey.reading import read_small
from tilestereo.stereo.units import ABSENT, IMAGE_REACH
from tilestereo.storage.patches import tile_key

_COARSE_FOLDER = "search/coarse"


@functools.lru_cache(maxsize=4)
def checked_chunks(chunks: Grid) -> frozenset[int]:
    """Returns the lattice of LEFT's chunks in which the geometry is checked."""
    return frozenset(chunks.sample(tuning.CHECKED_CHUNKS_A_SIDE))


def reduced_core(job: Job, chunk: int) -> Box:
    """Returns a chunk's box in the reduced LEFT. At the image's far edges it can be empty."""
    return chunk_grid(job.plan).core(chunk).reduced(job.plan.factors)


def scaled_count(job: Job, core: Box, count: int) -> int:
    """Returns a reduced chunk's share of a `count` that is meant for a whole chunk, rounded up."""
    return -(-count * core.area // reduced_core(job, 0).area)


def shows_nothing(small_left: Array, coarse: Array) -> bool:
    """Returns whether a reduced chunk has neither a match nor any feature, as on water or without data."""
    return bool((coarse == ABSENT).all() and gaps.is_featureless(small_left))


def full_size_centres(job: Job, core: Box, rows: Array, columns: Array) -> tuple[Array, Array]:
    """Returns the rows and columns in LEFT of the centres of these pixels of a reduced chunk."""
    down, across = job.plan.factors
    return (core.top + rows) * down + down // 2, (core.left + columns) * across + across // 2


def whole_pixels(disparity: Array) -> Array:
    """Rounds disparities in SUBPIXEL steps to whole pixels."""
    whole: Array = (disparity + SUBPIXEL // 2) // SUBPIXEL
    return whole


def search_centre(job: Job) -> int:
    """Returns the reduced disparity at which the search starts: zero, or the closest in a given range."""
    if not job.plan.settings.range:
        return 0
    low, high = job.plan.searched
    return min(max(0, low), high) // job.plan.factors[1]


def match_chunk(job: Job, chunk: int, offsets: Array | None, rival: Array | None = None) -> Array:
    """Computes a chunk's coarse map.

    Args:
        job: The run.
        chunk: The chunk's number.
        offsets: A grid of vertical offsets to take out of RIGHT, in full-size pixels.
        rival: A coarse map with other offsets. It is returned at once if these promise no more matches.
    """
    from tilestereo.stereo.survey.coarse import CoarseMatcher
    from tilestereo.stereo.survey.strips import Strip

    core = reduced_core(job, chunk)
    if not core.area:
        return np.empty(core.shape, np.int32)
    across = job.plan.factors[1]
    image = chunk_grid(job.plan).image.reduced(job.plan.factors)
    piece = core.grown(tuning.CHUNK_CONTEXT, tuning.CHUNK_CONTEXT).clipped(image)
    with_halo = piece.grown(IMAGE_REACH, 0)
    right_width = job.plan.shapes["right"][1] // across

    def read_right(start: int, stop: int) -> Strip:
        box = with_halo._replace(left=max(0, start), right=min(right_width, stop))
        return Strip(read_small(job, "right", box, offsets), box.left)

    left = read_small(job, "left", with_halo)
    if not left.any():  # no data
        return np.full(core.shape, ABSENT, np.int32)
    matcher = CoarseMatcher(Strip(left, piece.left), read_right, right_width)
    if rival is not None and not matcher.may_improve_on(np.where(rival == ABSENT, rival, rival // across)):
        return rival
    disparity = matcher.match(search_centre(job), thorough=not job.plan.settings.range)[core.within(piece)]
    return np.where(disparity == ABSENT, disparity, disparity * across)


def _key(job: Job, chunk: int) -> str:
    """Returns the key of a checked chunk's coarse map."""
    return tile_key(_COARSE_FOLDER, chunk_grid(job.plan), chunk)


def _stored(job: Job, chunk: int) -> Array:
    """Returns the coarse map that `first_coarse_map` has left."""
    with job.scratch.open(_key(job, chunk)) as stored:
        return np.asarray(stored["found"])


def first_coarse_map(job: Job, chunk: int) -> Array:
    """Returns a checked chunk's coarse map without an offset, and leaves it in scratch for later tasks."""
    if job.scratch.is_left_over(_key(job, chunk)):
        return _stored(job, chunk)
    found = match_chunk(job, chunk, None)
    job.scratch.write(_key(job, chunk), {"found": found})
    return found


def coarse_map(job: Job, chunk: int) -> Array:
    """Returns a chunk's coarse map, with the plan's vertical offset taken out if that is large enough."""
    offsets = np.array(job.plan.applied_offsets or 0)
    if np.abs(offsets).max() > tuning.HARMLESS_OFFSET * job.plan.factors[0]:
        return match_chunk(job, chunk, offsets)
    if chunk in checked_chunks(chunk_grid(job.plan)) and job.scratch.exists(_key(job, chunk)):
        return _stored(job, chunk)
    return match_chunk(job, chunk, None)
