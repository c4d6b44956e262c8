"""What a run would take, from its plan and from a sample of its work on this machine. Nothing is written."""

import time
from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple

from tilestereo.errors import InputError
from tilestereo.python_calls import in_callers_terms
from tilestereo.runtime import lifecycle
from tilestereo.runtime.backends import Backend, RunOptions
from tilestereo.runtime.machine import usable_cores
from tilestereo.runtime.planner import Planner, default_backend
from tilestereo.runtime.progress import Progress
from tilestereo.runtime.run import Run
from tilestereo.runtime.sizing import P
from tilestereo.runtime.stage import AnyStage
from tilestereo.storage.paths import Location
from tilestereo.storage.store import lock
from tilestereo.storage.store.store import Store

# A run's work over that of its sample, which has no files and few seams. `make bench-frames` checks it.
_WORK_OVER_SAMPLE = 1.4
_WORKERS_START_SECONDS = 1.5  # until local workers have their kernels, and until they have ended
_SERIAL_SHARE = 0.3  # of the work of a run on threads, which they do not share
_LONGER_UNITS = {"days": 86_400, "hours": 3600, "minutes": 60}  # in seconds


@dataclass(frozen=True, repr=False)
class Estimate:
    """What a dry run returns. As text, it is what the command prints.

    Attributes:
        seconds: the wall time, or on a cluster that of one worker. It is None if the sample was refused.
        workers: among which that work is shared, or None on a cluster.
        memory: the bytes that a worker needs at most.
        scratch_bytes: the most that the scratch data takes.
        store_bytes: the size of the result before compression.
        text: the plan and all of this in words.
    """

    seconds: float | None
    workers: int | None
    memory: int
    scratch_bytes: int
    store_bytes: int
    text: str

    def __repr__(self) -> str:
        return self.text


class _Timed(NamedTuple):
    """One task of the sample."""

    stage: AnyStage
    tile: int
    seconds: float


class _Stopwatch:
    """Times tasks that run one after another, by the names of their stages."""

    def __init__(self) -> None:
        self._tasks: defaultdict[str, list[_Timed]] = defaultdict(list)
        self._last = time.perf_counter()

    def note(self, stage: AnyStage, tile: int) -> None:
        """Takes the end of a task."""
        now = time.perf_counter()
        self._tasks[stage.name].append(_Timed(stage, tile, now - self._last))
        self._last = now

    def _seconds_a_pixel(self, name: str) -> float:
        """Returns a stage's time over all rounds for each pixel, or 0 if the sample has not run it."""
        tasks = self._tasks[name]
        areas = {(task.stage, task.tile): task.stage.grid.core(task.tile).area for task in tasks}
        if len(areas) > 1:  # the first tile also paid for imports and kernels
            del areas[tasks[0].stage, tasks[0].tile]
        seconds = sum(task.seconds for task in tasks if (task.stage, task.tile) in areas)
        return seconds / max(1, sum(areas.values()))

    def seconds_for(self, stages: Sequence[AnyStage]) -> float:
        """Returns how long one core would take over other stages of the same names."""
        return sum(self._seconds_a_pixel(stage.name) * _area(stage) for stage in stages)


def _area(stage: AnyStage) -> int:
    """Returns the pixels in the tiles that a stage runs: all, if only the stages before it can tell."""
    tiles = stage.tiles()
    if len(tiles) in (0, len(stage.grid)):
        return stage.grid.image.area
    return sum(stage.grid.core(tile).area for tile in tiles)


def _duration(seconds: float) -> str:
    """Returns a time to two digits in seconds and, if it is long, in a longer unit too."""
    text = f"{float(f'{seconds:.2g}'):.12g} s"
    longer = (f" ({seconds / size:.1f} {unit})" for unit, size in _LONGER_UNITS.items() if seconds > 2 * size)
    return text + next(longer, "")


def _state_of(store: Store, draft: P, overwrite: bool) -> tuple[P | None, str]:
    """Returns any plan that a run would go on with, and what it would do to the store, or refuses as it."""
    lock.check_store(store.path)
    previous = store.attributes() or {}
    frozen = lifecycle.frozen_plan(store, previous, draft, overwrite)
    if frozen is None:
        return None, "replaced" if "plan" in previous else "created"
    fate = "only checked" if previous["complete"] else "resumed, in less than that time"
    return frozen, f"{fate}, if the images are unchanged"


def _planner(run: Run[P], backend: Backend) -> Planner[P]:
    """Returns a planner without starting anything: only a backend in this process is opened."""
    if not backend.shares_memory:
        return Planner(run.pipeline, backend)
    with backend.open(run.progress) as executor:
        return Planner(run.pipeline, backend, executor)


def _sampled(run: Run[P], draft: P, workers: int, on_threads: bool) -> tuple[P, float | None, str]:
    """Runs the pipeline's sample in this thread.

    Returns:
        The plan with what the sample has found, the seconds for so many workers, and where they come from.
    """
    pipeline = run.pipeline
    sample = pipeline.sample(draft)
    is_whole = sample.pipeline is pipeline
    stopwatch = _Stopwatch()
    trial = Run(sample.pipeline, RunOptions(), Progress(shown=False), on_task=stopwatch.note)
    try:
        found, _ = trial.plan_and_result()
    except InputError as error:
        if is_whole:
            raise
        return draft, None, f"a sample of the images cannot be matched: {error}"
    plan = found if is_whole else pipeline.like_sample(draft, found)
    work = _WORK_OVER_SAMPLE * stopwatch.seconds_for(
        [*pipeline.preparing_stages(plan), *pipeline.stages(plan)]
    )
    reading = max(sum(sample.reading_seconds) / workers, *sample.sequential_seconds, 0)
    source = "a trial in memory" if is_whole else "a sample of the images"
    share = 1 / min(workers, plan.tasks_at_once)  # of the work, that each does
    if on_threads:
        share = _SERIAL_SHARE + (1 - _SERIAL_SHARE) / workers
    return plan, work * share + reading, f"from {source} on this machine"


def estimate(run: Run[P], path: Location | None, overwrite: bool) -> Estimate:
    """Returns what a run into a store, or without one into memory, would take. No worker is started.

    Raises:
        InputError: the run would be refused, as far as is known without reading the inputs through.
    """
    pipeline = run.pipeline
    draft = pipeline.draft()
    store = Store(path.resolve()) if path else None
    frozen, fate = _state_of(store, draft, overwrite) if store else (None, "")
    run.options.check_scratch()
    backend = run.backend or default_backend(pipeline, frozen or draft, run.options)
    planner = _planner(run, backend)
    fit = planner.fitted_in_memory if backend.shares_memory and not store else planner.fitted
    fit(frozen or draft)
    workers = planner.budget_in_use().threads if backend.shares_memory else backend.processes or None

    plan, seconds, source = _sampled(run, draft, min(workers or 1, usable_cores()), backend.shares_memory)
    plan = fit(frozen or plan)
    scratch = lock.scratch_folder(store, run.options.scratch) if store else None
    lines = planner.description(plan, scratch)
    if seconds is None:
        lines.append(f"time: unknown, since {source}")
    else:
        seconds += _WORKERS_START_SECONDS if backend.processes else 0
        shared = "" if workers else " of one worker, which the cluster's workers share"
        lines.append(f"time: about {_duration(seconds)}{shared}, {source}")
    if store:
        lines.append(f"store: {path} would be {fate}; nothing was written")
    projection = pipeline.project(plan)
    sizes = projection.memory(), projection.scratch_bytes, projection.store_bytes
    return Estimate(seconds, workers, *sizes, in_callers_terms("\n".join(lines)))
