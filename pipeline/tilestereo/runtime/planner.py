"""Makes a run's plan fit the place where it runs, and says what it will take."""

import shutil
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Generic

from tilestereo.errors import InputError
from tilestereo.runtime.backends import Backend, RunOptions
from tilestereo.runtime.executor import Executor
from tilestereo.runtime.machine import usable_memory, usable_threads
from tilestereo.runtime.pipeline import Pipeline
from tilestereo.runtime.progress import Progress
from tilestereo.runtime.resources import Budget, Projection, size_text
from tilestereo.runtime.scratch import cache_memory
from tilestereo.runtime.sizing import P
from tilestereo.storage.paths import Location

_MOST_TILES_ON_THREADS = 16  # threads start at once, but on many cores workers catch up from here on


def default_backend(pipeline: Pipeline[P], plan: P, options: RunOptions) -> Backend:
    """Returns the cluster that the options name, or else local workers or threads.

    A few tiles are not worth the workers' start, unless those are asked for or have a limit to keep.
    """
    if cluster := Backend.cluster(options):
        return cluster
    tiles = plan.tasks_at_once
    if tiles <= _MOST_TILES_ON_THREADS and options.workers is None and options.memory is None:
        return Backend.on_threads(options, usable_threads())
    return Backend.local(options, pipeline.project(plan).memory(), tiles, pipeline.preload(plan))


@dataclass(frozen=True)
class Planner(Generic[P]):
    """Fits a pipeline's plans to one backend."""

    pipeline: Pipeline[P]
    backend: Backend
    executor: Executor | None = None  # once the backend is open

    def budget(self) -> Budget:
        """Returns what a worker has, as far as that is known yet."""
        return self.executor.budget(self.backend.budget) if self.executor else self.backend.budget

    def budget_in_use(self) -> Budget:
        """Returns the `budget` once a plan has been fitted, which settles how many of our threads work."""
        if self.executor and self.backend.shares_memory:
            return Budget(self.budget().memory, self.executor.threads())
        return self.budget()

    def is_brief(self, plan: P) -> bool:
        """Returns whether a run is of one tile, and takes place in this process."""
        return self.backend.shares_memory and plan.tasks_at_once == 1

    def fitted(self, plan: P) -> P:
        """Returns the plan as it fits the best worker. Those that fall short of it get no work."""
        plan, _ = self._fit(plan)
        return plan

    def _fit(self, plan: P) -> tuple[P, Projection]:
        """Returns the fitted plan and its projection, and tells the executor what it needs."""
        plan, projection = self.pipeline.fit(plan, self.budget())
        if self.executor:
            self.executor.require_memory(projection.memory)
        return plan, projection

    def fitted_in_memory(self, plan: P) -> P:
        """Returns the fitted plan of a run that also keeps its scratch data and its result in memory."""
        plan, projection = self._fit(plan)
        total = projection.memory() + projection.scratch_bytes + projection.store_bytes
        if total > usable_memory():
            raise InputError(f"in memory this job takes {size_text(total)}, more than there is: give a store")
        return plan

    def description(self, plan: P, scratch: Location | None) -> list[str]:
        """Returns lines with the plan and its projection, and a warning if the scratch data may not fit."""
        projection = self.pipeline.project(plan)
        budget = self.budget_in_use()
        free = _free_space(scratch) if isinstance(scratch, Path) else None
        free_text = "" if free is None else f" ({size_text(free)} free)"
        memory = projection.memory(budget.threads) + (
            cache_memory(scratch, projection, budget) if scratch else 0
        )
        limit = "" if budget.memory == sys.maxsize else f" (of {size_text(budget.memory)})"
        are_our_threads = self.backend.shares_memory and budget.threads > 1
        user = f"for {budget.threads} threads" if are_our_threads else "a worker"
        lines = [
            f"plan: {plan.summary()}, {plan.tiling()}{self.backend.remark}",
            f"projected: memory {size_text(memory)} {user}{limit}, "
            f"scratch {size_text(projection.scratch_bytes)} in {projection.scratch_files:,} files"
            f"{free_text}, "
            f"store at most {size_text(projection.store_bytes)} in {projection.store_files:,} files",
        ]
        # No refusal: the projection is generous, and a full disk loses nothing.
        if free is not None and projection.scratch_bytes > free:
            lines.append("warning: the scratch data may not fit; --scratch can put it elsewhere")
        return lines

    def announce(self, plan: P, scratch: Location, progress: Progress) -> None:
        """Prints the `description`. Its warning is printed even where progress is not."""
        for line in self.description(plan, scratch):
            progress.say(line, always=line.startswith("warning"))


def _free_space(folder: Path) -> int:
    """Returns the free bytes on the disk of a folder, which need not exist yet."""
    return shutil.disk_usage(next(parent for parent in folder.parents if parent.exists())).free
