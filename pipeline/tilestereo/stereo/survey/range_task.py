"""The task that makes local label windows, from the disparities that were seen around each chunk."""

from typing import NamedTuple

import numpy as np

from tilestereo.arrays import Array
from tilestereo.grid import Box, Grid
from tilestereo.limits import MAX_LABELS
from tilestereo.mrf.label_windows import CELL, cells_of
from tilestereo.runtime.stage import grouped
from tilestereo.simd.lanes import LANES
from tilestereo.stereo.job import Job
from tilestereo.stereo.matching.label_windows import WINDOWS
from tilestereo.stereo.plan import MatchPlan, View, chunk_grid
from tilestereo.stereo.survey import label_windows
from tilestereo.storage.patches import patch_name, tile_key

# The parts name scratch objects, so they do not follow the number of workers. These suit a few and thousands.
_MOST_SEARCHED_CHUNKS = 4
_NOMINAL_THREADS = 4


class Request(NamedTuple):
    """Chunks of either view that need label windows."""

    view: View
    part: Box
    span: tuple[int, int]  # the lowest and highest disparity that was seen in the pair
    otherwise: list[list[int]]  # for each chunk, the span to take if nothing was seen around it


class Chosen(NamedTuple):
    """A summary of some chunks' label windows."""

    low: int  # the lowest label of any window
    high: int  # the highest
    widest: int  # the most labels in one window
    labels: int  # summed over the cells
    cells: int


def searched_parts(plan: MatchPlan) -> Grid:
    """Returns the groups of LEFT's chunks that are searched together."""
    return grouped(chunk_grid(plan), _NOMINAL_THREADS, _MOST_SEARCHED_CHUNKS)


def spans_key(plan: MatchPlan, part: int) -> str:
    """Returns the key under which `task.search` leaves a part's spans."""
    folder = "search/seen-in-line" if plan.applied_offsets is None else "search/seen-with-offsets"
    return tile_key(folder, searched_parts(plan), part)


def spans_name(view: View, chunk: int) -> str:
    """Returns the name in that object of the spans that a chunk of LEFT shows in the cells of a view."""
    return f"{view} {chunk}"


def _in_left(request: Request, cells: Box) -> Box:
    """Returns the pixels of LEFT whose matches can lie in some cells of the request's view."""
    low, high = request.span if request.view == "right" else (0, 0)
    return Box(cells.top * CELL, cells.left * CELL + low, cells.bottom * CELL, cells.right * CELL + high)


def _cells_around(box: Box, image: Box) -> Box:
    """Returns the cells that bear on the windows in a box."""
    return cells_of(box).grown(label_windows.GROUP, label_windows.GROUP).clipped(cells_of(image))


def _read_spans(job: Job, view: View, box: Box) -> dict[int, Array]:
    """Returns the spans in a view from each chunk that touches a box of LEFT."""
    parts = searched_parts(job.plan)
    chunks = chunk_grid(job.plan)
    spans = {}
    for part in parts.touching(box):
        with job.scratch.open(spans_key(job.plan, part)) as stored:
            for chunk in chunks.touching(parts.core(part).clipped(box)):
                spans[chunk] = stored[spans_name(view, chunk)]
    return spans


def choose(job: Job, request: Request) -> Chosen:
    """Writes the label window of each cell in some chunks to scratch, and returns a summary of them."""
    grid = chunk_grid(job.plan, request.view)
    left_chunks = chunk_grid(job.plan)
    spans = _read_spans(job, request.view, _in_left(request, _cells_around(request.part, grid.image)))
    chosen = []
    for chunk, (low, high) in zip(grid.touching(request.part), request.otherwise, strict=True):
        cells = cells_of(grid.core(chunk))
        around = _cells_around(grid.core(chunk), grid.image)
        nearby = [spans[each] for each in left_chunks.touching(_in_left(request, around))]
        bounds = label_windows.to_bounds(np.concatenate([np.empty((0, 4), np.int32), *nearby]), around)
        bounds = label_windows.fill_and_spread(bounds, (low, high))
        windows = label_windows.cheapest_windows(bounds[:, *cells.within(around)], LANES, MAX_LABELS)
        patches = {patch_name("first", cells): windows.first, patch_name("count", cells): windows.labels}
        job.scratch.write(tile_key(f"{WINDOWS}/{request.view}", grid, chunk), patches)
        chosen.append(windows)
    first, count = (np.concatenate(arrays, axis=None) for arrays in zip(*chosen, strict=True))
    return Chosen(
        low=int(first.min()),
        high=int((first + count).max()) - 1,
        widest=int(count.max()),
        labels=int(count.sum()),
        cells=count.size,
    )
