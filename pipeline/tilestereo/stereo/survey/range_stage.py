"""The survey's passes over all chunks, for the range. The driver sees only a few numbers for each chunk."""

import dataclasses
import functools
from collections.abc import Callable, Iterator, Sequence

import numpy as np

from tilestereo.arrays import Array
from tilestereo.limits import MAX_LABELS
from tilestereo.runtime.stage import Need, Phase, Storage, grouped
from tilestereo.simd.lanes import DEEP
from tilestereo.stereo.job import Job
from tilestereo.stereo.neighbourhoods import nearest_known
from tilestereo.stereo.plan import USUAL_RANGE, MatchPlan, View, chunk_grid
from tilestereo.stereo.survey import label_windows, range_task, task, tuning
from tilestereo.stereo.survey.stage import GeometryStage, SurveyStage
from tilestereo.stereo.survey.task import SearchRequest, Seen
from tilestereo.storage.store.layers import CHUNK

_MOST_CHUNKS_FOR_WINDOWS = 64  # in one task


class RangeStage(SurveyStage[SearchRequest | None, Seen | None]):
    """Leaves the disparities that each cell shows in scratch, unless the plan has no use for them.

    It does not wait for the geometry. Workers that have no more of that to check search on the guess that the
    rows are in line, and if they are not, those parts are searched again, as tasks that are numbered on.
    """

    unit = "parts"

    def __init__(self, geometry: GeometryStage) -> None:
        plan = geometry.plan
        super().__init__("range", range_task.searched_parts(plan))
        self._geometry = geometry
        self._is_wanted = plan.has_local_windows or not (plan.settings.range or plan.range_estimate)
        self._seen: dict[int, dict[int, tuple[int, int]]] = {}  # `Seen.spans` of each part
        self._guessed: list[int] = []  # the parts that have been searched only without an offset

    @property
    def plan(self) -> MatchPlan:
        """The plan, with its geometry once that is known."""
        return self._geometry.plan

    def tiles(self) -> Sequence[int]:
        """Returns all parts, or none."""
        return super().tiles() if self._is_wanted else ()

    def needs(self, tile: int) -> list[Need]:
        """Returns the checks of the part's own chunks, whose coarse maps it takes over."""
        return [Need(self._geometry, self.grid.core(tile))] if tile < len(self.grid) else []

    def task(self, storage: Storage) -> Callable[[SearchRequest | None], Seen | None]:
        """Returns the search of one part."""
        return functools.partial(task.search, Job(self.plan, storage.scratch))

    def request(self, tile: int) -> SearchRequest | None:
        """Returns the part, with any offset that is known by now. A refused pair is searched no further."""
        if self._geometry.refuses:
            return None
        return SearchRequest(tile % len(self.grid), self.plan.geometry if self.plan.applied_offsets else None)

    def describe(self, tile: int) -> str:
        """Names the part, whichever search of it this is."""
        return super().describe(tile % len(self.grid))

    def phases(self, storage: Storage) -> Iterator[Phase]:
        """Yields the one phase, which the second searches join."""
        for phase in super().phases(storage):
            yield dataclasses.replace(phase, done=self._note)

    def _note(self, tile: int, result: Seen | None) -> list[int]:
        """Takes a part's spans, and returns the second searches of those whose guess has proved wrong.

        The part with the last checked chunk ends after the geometry is known, so none is missed.
        """
        if result is None:
            return []
        self._seen[tile % len(self.grid)] = result.spans
        if not result.has_offsets:
            self._guessed.append(tile)
        if not self.plan.applied_offsets:
            return []
        again = [len(self.grid) + part for part in self._guessed]
        self._guessed.clear()
        return again

    @functools.cached_property
    def _spans(self) -> dict[int, tuple[int, int]]:
        """The span of each chunk in which anything has matched, once the stage has ended."""
        return {chunk: span for part in self._seen.values() for chunk, span in part.items()}

    @functools.cached_property
    def span(self) -> tuple[int, int] | None:
        """The lowest and the highest disparity that was seen, if any was, once the stage has ended."""
        if self._geometry.refuses or not self._spans:
            return None
        lows, highs = zip(*self._spans.values(), strict=True)
        return min(lows), max(highs)

    @functools.cached_property
    def one_window(self) -> tuple[int, int]:
        """The lowest and the highest label of a window that would serve every cell."""
        if self.span is None:
            return USUAL_RANGE
        low, high = np.array(self.span, np.int32)
        first, count = map(int, label_windows.with_margins(low, high, DEEP, 2 * MAX_LABELS))
        return first, first + count - 1

    @property
    def wants_local_windows(self) -> bool:
        """Whether that window is so wide that each cell's own are worth making."""
        low, high = self.one_window
        few = min(max(tuning.FEW_LABELS, tuning.SMALL_VOLUME // self.grid.image.area), MAX_LABELS)
        return self.span is not None and high - low + 1 > few

    @functools.cached_property
    def nearest_spans(self) -> Array:
        """int32 (2, rows, columns): the span of each chunk of LEFT, or of the nearest that has one."""
        shape = self.chunks.rows, self.chunks.columns
        spans = np.zeros((2, len(self.chunks)), np.int32)
        spans[:, list(self._spans)] = np.transpose(list(self._spans.values()))
        known = np.isin(np.arange(len(self.chunks)), list(self._spans)).reshape(shape)
        return np.stack([nearest_known(bound.reshape(shape), known) for bound in spans])


class WindowsStage(SurveyStage[range_task.Request, range_task.Chosen]):
    """Leaves a label window for each cell of one view in scratch, if `RangeStage` has seen a wide range."""

    unit = "parts"

    def __init__(self, search: RangeStage, view: View, threads: int) -> None:
        parts = grouped(chunk_grid(search.plan, view), threads, _MOST_CHUNKS_FOR_WINDOWS)
        super().__init__(f"windows of {view.upper()}", parts, after=[search])
        self._search = search
        self._view = view

    def tiles(self) -> Sequence[int]:
        """Returns all parts, or none."""
        return super().tiles() if self._search.wants_local_windows else ()

    def task(self, storage: Storage) -> Callable[[range_task.Request], range_task.Chosen]:
        """Returns the choice of one part's windows."""
        return functools.partial(range_task.choose, Job(self._search.plan, storage.scratch))

    def request(self, tile: int) -> range_task.Request:
        """Returns the part, with the span that each of its chunks takes if nothing was seen around it."""
        span = self._search.span
        assert span
        part = self.grid.core(tile)
        top, left, bottom, right = part.aligned(CHUNK).reduced((CHUNK, CHUNK))
        columns = np.arange(left, right)
        if self._view == "right":  # to the chunks of LEFT that they meet at the middle disparity
            columns += sum(span) // 2 // CHUNK
        otherwise = self._search.nearest_spans[:, top:bottom].take(columns, axis=2, mode="clip")
        return range_task.Request(self._view, part, span, otherwise.reshape(2, -1).T.tolist())
