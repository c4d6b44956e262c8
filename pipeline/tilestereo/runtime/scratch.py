"""Opens a run's scratch data. On a bucket, workers cache it in the memory that their tasks leave spare.

So the place of scratch never changes the tile, nor any bit of the result.
"""

import functools
import uuid
from collections.abc import Callable
from pathlib import Path

from tilestereo.runtime import workspace
from tilestereo.runtime.resources import Budget, Projection
from tilestereo.storage.paths import Location, remove_folder
from tilestereo.storage.scratch import FolderScratch, MemoryScratch, Scratch, cache
from tilestereo.storage.scratch.bucket import LEAST_ROOM, MOST_ROOM, BucketScratch

_own_budget: Budget | None = None  # of a cluster's worker, which may have less than the one planned for


def note_own_budget(budget: Budget) -> None:
    """Tells what this process has, as a worker of someone else's cluster."""
    global _own_budget
    _own_budget = budget


def cache_memory(folder: Location, projection: Projection, budget: Budget) -> int:
    """Returns the bytes beyond its projection that a worker takes for scratch data in this folder."""
    if isinstance(folder, Path):
        return 0
    spare = budget.memory - projection.memory(budget.threads)
    return max(0, min(spare, MOST_ROOM - LEAST_ROOM))  # the least is a part of every worker's baseline


def _room(folder: Location, projection: Projection, planned: Budget) -> int:
    """Returns the bytes that the calling process has for its cache."""
    own = _own_budget or planned
    return LEAST_ROOM + cache_memory(folder, projection, Budget(min(own.memory, planned.memory), own.threads))


def release_memory() -> None:
    """Frees all that this process keeps from task to task."""
    workspace.release()
    cache.limit(0)


class RunScratch:
    """The scratch data of one attempt at a run."""

    def __init__(self) -> None:
        self._in_memory = MemoryScratch()
        self._has_files = False
        self._attempt = uuid.uuid4().hex

    def open(
        self,
        folder: Location,
        before_change: Callable[[], None],
        is_resumed: bool,
        projection: Projection,
        budget: Budget,
        is_brief: bool = False,
    ) -> Scratch:
        """Returns the data in a folder, for stages with this projection. See `FolderScratch` for the rest.

        That of a run which `is_brief`, one tile in this process, stays in memory if it fits: files would take
        a third of its time, and a resumed run would find little in them. Once in files, it stays there.
        """
        fits = projection.memory() + projection.scratch_bytes <= budget.memory
        if is_brief and fits and not self._has_files:
            return self._in_memory
        self._has_files = True
        if isinstance(folder, Path):
            scratch = FolderScratch(folder, before_change, is_resumed)
        else:
            room = functools.partial(_room, folder, projection, budget)
            scratch = BucketScratch(folder, before_change, is_resumed, room, self._attempt)
        objects = self._in_memory.objects
        for key in list(objects):  # the survey has found a range that needs several tiles
            scratch.write(key, objects.pop(key))
        return scratch

    def discard(self, folder: Location) -> None:
        """Removes damaged data. What workers have cached of it is never used again."""
        remove_folder(folder)
        self._attempt = uuid.uuid4().hex
