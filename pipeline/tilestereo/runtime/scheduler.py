"""Runs any list of stages from one ready queue.

No graph of tasks is built. A task that cannot start is parked on the last tile that it still needs, which as
a rule finishes last, and is looked at again when that tile finishes.
"""

import contextlib
import functools
from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any

from tilestereo.runtime import kernels, workspace
from tilestereo.runtime.executor import Executor, SerialExecutor, Task, Work
from tilestereo.runtime.progress import Meter, Progress
from tilestereo.runtime.stage import AnyStage, Phase, Storage
from tilestereo.storage.scratch import MemoryScratch
from tilestereo.storage.store.sink import MemoryStore

OnTask = Callable[[AnyStage, int], None]  # is told of each tile that a stage has finished

_MOST_LOADS = 32  # workers that are asked whether they have the kernels; the others load them on first use
# A large phase's tasks are looked at little by little, so that no worker waits for the last of them.
_TASKS_AT_ONCE = 8192
_TASKS_FOR_EACH_RESULT = 16


@dataclass(frozen=True)
class Scheduler:
    """An executor, together with the report of its progress."""

    executor: Executor
    progress: Progress
    on_task: OnTask | None = None

    def run(self, stages: Sequence[AnyStage], storage: Storage | None = None) -> None:
        """Runs the stages to their end, each task as soon as its dependencies allow.

        Args:
            stages: they keep their own results. All that they depend on must be among them.
            storage: may be left out for stages that write nothing.
        """
        storage = storage or Storage(MemoryScratch(), MemoryStore((0, 0)))
        queue = _ReadyQueue(stages, storage, self.progress, self.on_task)
        try:
            queue.start_stages()
            while queue.has_ready_tasks():
                if queue.for_driver:
                    results = SerialExecutor().run(queue.for_driver)
                else:
                    results = self.executor.run(queue.for_workers)
                with contextlib.closing(results):
                    for task, result in results:
                        queue.finish(task, result)
            queue.check_all_ended()
        finally:
            queue.close_meters()
            workspace.release()

    def compile(self, modules: Sequence[str]) -> None:
        """Has the workers load these modules' kernels side by side. If need be, one first compiles them."""

        def all_ready(may_compile: bool, tasks: int) -> bool:
            work = Work(
                functools.partial(kernels.load, modules), lambda _: may_compile, lambda _: "compiling"
            )
            return all(dict(self.executor.map(work, range(tasks))).values())

        if modules and not all_ready(may_compile=False, tasks=min(self.executor.threads(), _MOST_LOADS)):
            self.progress.say("compiling the kernels, once for this machine", always=True)
            all_ready(may_compile=True, tasks=1)


@dataclass(eq=False)
class _StageState:
    """How far one stage has come."""

    stage: AnyStage
    phases: Iterator[Phase] | None = None  # once it has started
    phase: Phase | None = None
    has_ended: bool = False  # but for any clean-up
    unfinished: set[int] = field(default_factory=set)  # in this phase
    is_metered: bool = False  # whether a meter counts this phase yet
    # The tasks that wait for each tile, and under None those that wait for the last phase.
    waiting: defaultdict[int | None, list[Task]] = field(default_factory=lambda: defaultdict(list))


class _ReadyQueue:
    """The tasks that may start, and the bookkeeping that puts them there."""

    def __init__(
        self, stages: Sequence[AnyStage], storage: Storage, progress: Progress, on_task: OnTask | None
    ) -> None:
        self._on_task = on_task
        self.for_workers: deque[Task] = deque()
        self.for_driver: deque[Task] = deque()
        self._storage = storage
        self._progress = progress
        self._states = {stage: _StageState(stage) for stage in stages}
        self._running: dict[Work[Any, Any], tuple[_StageState, Phase]] = {}
        self._meters: dict[str, Meter] = {}
        self._unseen: deque[Iterator[Task]] = deque()  # of each phase: those neither queued nor parked yet

    def start_stages(self) -> None:
        """Starts every stage whose predecessors have ended."""
        for state in self._states.values():
            if state.phases is None and all(self._state_of(other).has_ended for other in state.stage.after):
                state.phases = state.stage.phases(self._storage.within(state.stage.folder))
                self._next_phase(state)

    def has_ready_tasks(self) -> bool:
        """Looks at further tasks if none is queued, and returns whether one is then."""
        while self._unseen and not (self.for_driver or self.for_workers):
            self._look_at(_TASKS_AT_ONCE)
        return bool(self.for_driver or self.for_workers)

    def finish(self, task: Task, result: Any) -> None:
        """Hands a task's result to its stage, and queues whatever may start now."""
        state, phase = self._running[task.work]
        joining = phase.done(task.number, result)
        state.unfinished.remove(task.number)
        if joining:
            self._add_tasks(state, phase, joining)
            self._open_meter(phase, len(joining), state.stage.unit)
        if phase.title:
            self._advance_meter(phase.title)
            if self._on_task:
                self._on_task(state.stage, task.number)
        self._wake(state, task.number)
        if not state.unfinished:
            del self._running[task.work]
            self._next_phase(state)
        self._look_at(_TASKS_FOR_EACH_RESULT if self.for_workers else _TASKS_AT_ONCE)

    def check_all_ended(self) -> None:
        """Raises ValueError if a stage could never run."""
        stuck = [stage.name for stage, state in self._states.items() if not state.has_ended]
        if stuck:
            raise ValueError(f"these stages wait in a circle: {', '.join(stuck)}")

    def close_meters(self) -> None:
        """Ends the bars of unfinished phases."""
        for meter in self._meters.values():
            meter.close()

    def _state_of(self, stage: AnyStage) -> _StageState:
        """Returns the state of a stage on which another depends."""
        if stage not in self._states:
            raise ValueError(f"the stage {stage.name} is needed, but is not in the list")
        return self._states[stage]

    def _next_phase(self, state: _StageState) -> None:
        """Begins a stage's next phase that has tasks, or ends the stage."""
        assert state.phases is not None
        phase = state.phase = next((phase for phase in state.phases if phase.numbers), None)
        if (phase is None or phase.is_clean_up) and not state.has_ended:
            state.has_ended = True
            self._wake(state, None)
            self.start_stages()
        if phase is None:
            return
        self._running[phase.work] = state, phase
        state.is_metered = False
        self._add_tasks(state, phase, phase.numbers)
        if phase.is_last:
            self._wake(state, None)

    def _add_tasks(self, state: _StageState, phase: Phase, numbers: Sequence[int]) -> None:
        """Adds tasks to a stage's running phase."""
        state.unfinished.update(numbers)
        self._unseen.append(Task(phase.work, number) for number in numbers)

    def _look_at(self, most: int) -> None:
        """Queues or parks further tasks. Phases take turns, so that they go down the image together."""
        for _ in range(most):
            if not self._unseen:
                return
            tasks = self._unseen.popleft()
            if task := next(tasks, None):
                self._unseen.append(tasks)
                self._queue_or_park(task)

    def _wake(self, state: _StageState, tile: int | None) -> None:
        """Looks again at the tasks that were parked on a tile."""
        for task in state.waiting.pop(tile, ()):
            self._queue_or_park(task)

    def _queue_or_park(self, task: Task) -> None:
        """Queues a task if its needs are met, and else parks it on one that is not."""
        state, phase = self._running[task.work]
        for need in phase.needs(task.number):
            other = self._state_of(need.stage)
            if other.has_ended:
                continue
            if other is not state and not (other.phase and other.phase.is_last):
                other.waiting[None].append(task)
                return
            for tile in reversed(need.tiles()):
                if tile in other.unfinished and not (other is state and tile == task.number):
                    other.waiting[tile].append(task)
                    return
        if not state.is_metered:
            self._open_meter(phase, len(phase.numbers), state.stage.unit)
            state.is_metered = True
        (self.for_driver if state.stage.in_driver else self.for_workers).append(task)

    def _open_meter(self, phase: Phase, tasks: int, unit: str) -> None:
        """Counts so many of a phase's tasks on the meter of its title."""
        if phase.title in self._meters:
            self._meters[phase.title].extend(tasks)
        elif phase.title:
            self._meters[phase.title] = Meter(self._progress, tasks, phase.title, unit, phase.is_minor)

    def _advance_meter(self, title: str) -> None:
        """Counts a finished task, and closes its meter after the last."""
        self._meters[title].advance()
        if self._meters[title].is_full:
            self._meters.pop(title).close()
