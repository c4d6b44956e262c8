"""A pipeline from start to end: into memory, or into a store that is new, unfinished or to be replaced."""

import contextlib
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Generic, NamedTuple, TypeVar

from tilestereo.errors import RunError, ScratchError, TakenOverError
from tilestereo.runtime import lifecycle
from tilestereo.runtime.backends import Backend, RunOptions
from tilestereo.runtime.executor import Executor
from tilestereo.runtime.output import Outputs, VerifyStage
from tilestereo.runtime.pipeline import Attributes, Pipeline, Record
from tilestereo.runtime.planner import Planner, default_backend
from tilestereo.runtime.progress import Progress
from tilestereo.runtime.scheduler import OnTask, Scheduler
from tilestereo.runtime.scratch import RunScratch, release_memory
from tilestereo.runtime.sizing import P
from tilestereo.runtime.stage import Storage
from tilestereo.storage.paths import Location, location
from tilestereo.storage.scratch import MemoryScratch
from tilestereo.storage.store import lock
from tilestereo.storage.store.in_memory import InMemory
from tilestereo.storage.store.sink import MemoryStore
from tilestereo.storage.store.store import Store

T = TypeVar("T")


class _Computed(NamedTuple):
    """What the stages of a run leave in the driver."""

    outputs: Outputs
    record: Record


def _prepare(pipeline: Pipeline[P], plan: P, scheduler: Scheduler, storage: Storage) -> P:
    """Readies the kernels, and has the pipeline complete its plan."""
    likely = pipeline.likely_kernels(plan)
    scheduler.compile(likely)
    complete = pipeline.prepare(plan, scheduler, storage)
    scheduler.compile([module for module in pipeline.kernels(complete) if module not in likely])
    return complete


def _compute(pipeline: Pipeline[P], plan: P, scheduler: Scheduler, storage: Storage) -> _Computed:
    """Runs the stages of a complete plan."""
    stages = pipeline.stages(plan)
    scheduler.run(stages, storage)
    return _Computed(Outputs(stages), pipeline.record(plan, stages))


@dataclass(frozen=True)
class Run(Generic[P]):
    """A pipeline, and where to run it."""

    pipeline: Pipeline[P]
    options: RunOptions
    progress: Progress
    backend: Backend | None = None  # by default the cluster that the options name, or else local workers
    on_task: OnTask | None = None  # for a run in memory

    def into_memory(self) -> InMemory:
        """Runs on a backend that shares this process's memory: by default, in the calling thread."""
        _, result = self.plan_and_result()
        return result

    def plan_and_result(self) -> tuple[P, InMemory]:
        """Does what `into_memory` does, and returns the complete plan too."""
        pipeline = self.pipeline
        backend = self.backend or Backend.calling_thread(self.options)
        with backend.open(self.progress) as executor:
            planner = Planner(pipeline, backend, executor)
            plan = planner.fitted_in_memory(pipeline.draft())
            storage = Storage(MemoryScratch(), MemoryStore(plan.shape))
            scheduler = Scheduler(executor, self.progress, self.on_task)
            plan = pipeline.identify(plan, scheduler, storage.scratch)
            plan = planner.fitted_in_memory(_prepare(pipeline, plan, scheduler, storage))
            for remark in pipeline.remarks(plan):
                self.progress.say(remark)
            result = MemoryStore(plan.shape)  # which only the complete plan knows for sure
            outputs, record = _compute(pipeline, plan, scheduler, storage._replace(sink=result))
        declared = {layer.name: layer for layer in outputs.layers}
        attributes = {**pipeline.attributes(plan), "run": record}
        attributes |= {"plan": plan.model_dump(mode="json"), "complete": True, "layers": outputs.names}
        return plan, InMemory(result.layers, declared, attributes, pipeline.georeference(plan))

    def into_store(self, path: Location, overwrite: bool) -> Record:
        """Begins, resumes, verifies or repairs the run in a store, and returns its record.

        Raises:
            InputError: the inputs or the store are refused, and nothing was changed.
            RunError: the run failed, and the same call resumes it.
        """
        with lock.locked_store(path) as store, contextlib.ExitStack() as ending:
            ending.callback(release_memory)
            while True:
                previous = store.attributes() or {}
                try:
                    return self._into_locked(store, previous, overwrite)
                except TakenOverError:
                    raise
                except (RunError, OSError) as error:
                    if not lifecycle.changed_by_another(store, previous):
                        if isinstance(error, RunError):
                            raise
                        raise RunError(f"the run into {path} failed: {error}") from error
                # Without a lock, an older run may begin or end meanwhile. A result is no longer replaced.
                overwrite = overwrite and not (store.attributes() or {}).get("complete")

    def _into_locked(self, store: Store, previous: Attributes, overwrite: bool) -> Record:
        """Finds out what is left to do in a locked store, and does it."""
        pipeline = self.pipeline
        draft = pipeline.draft()
        frozen = lifecycle.frozen_plan(store, previous, draft, overwrite)
        backend = self.backend or default_backend(pipeline, frozen or draft, self.options)
        has_work = not (frozen and previous["complete"])
        if has_work:
            Planner(pipeline, backend).fitted(frozen or draft)  # a quick refusal, before any worker starts
        self.options.check_scratch()
        with backend.open(self.progress) as executor, self._requiring(executor, store, previous):
            busy_before = executor.seconds
            planner = Planner(pipeline, backend, executor)
            if has_work:
                planner.fitted(frozen or draft)
            scheduler = Scheduler(executor, self.progress)
            if frozen is None:
                scratch_dir = self._scratch_dir(store, previous, resumes=False)
                with lifecycle.reading_inputs(store, scratch_dir) as folder:
                    _, needs = pipeline.fit(draft, planner.budget())
                    is_brief = planner.is_brief(draft) and scratch_dir is None
                    scratch = RunScratch().open(
                        folder, store.check_token, False, needs, planner.budget_in_use(), is_brief
                    )
                    draft = pipeline.identify(draft, scheduler, scratch)
                    attempt = _Attempt(planner, scheduler, previous, scratch_dir, busy_before)
                    return attempt.into(store, planner.fitted(draft))
            draft = pipeline.identify(draft, scheduler)
            if differences := frozen.changed_inputs(draft):
                lifecycle.refuse_unless(overwrite, store, differences)
                frozen = None
            if frozen and previous["complete"] and self._is_whole(store, frozen, scheduler):
                self._leave_complete(store, previous, frozen, executor)
                record: Record = previous["run"]
                return record
            plan = planner.fitted(frozen or draft)
            scratch_dir = self._scratch_dir(store, previous, resumes=frozen is not None)
            return _Attempt(planner, scheduler, previous, scratch_dir, busy_before).into(store, plan)

    def _requiring(
        self, executor: Executor, store: Store, previous: Attributes
    ) -> contextlib.AbstractContextManager[None]:
        """Admits only workers that see the inputs, the store and every scratch folder that may be used."""
        scratch_dirs = {self.options.scratch}
        if lock.scratch_folder(store, previous.get("scratch")).exists():
            scratch_dirs.add(previous.get("scratch"))
        folders = [store.path, *(location(folder) for folder in scratch_dirs if folder)]
        return executor.requiring(self.pipeline.probes(), folders, lock.private_name(store))

    def _is_whole(self, store: Store, plan: P, scheduler: Scheduler) -> bool:
        """Returns whether a complete store still has all its chunks."""
        checksums = store.checksums()
        if checksums is not None:
            verify = VerifyStage(Outputs(self.pipeline.stages(plan)), checksums)
            scheduler.run([verify], Storage(MemoryScratch(), store))
            if all(verify.results.values()):
                return True
        self.progress.say(f"{store.path} has missing or damaged chunks: running again to repair it")
        return False

    def _leave_complete(self, store: Store, previous: Attributes, plan: P, executor: Executor) -> None:
        """Does what a run that was killed after its last chunk may have left undone."""
        self.progress.say(f"{store.path} is already complete")
        store = lifecycle.take_over(store, previous)
        self.pipeline.annotate(store, plan)
        lifecycle.clean_up(store, previous, plan, executor)

    def _scratch_dir(self, store: Store, previous: Attributes, resumes: bool) -> str | None:
        """Returns the folder for scratch data, or None if that is the store."""
        asked = None if self.options.scratch is None else str(location(self.options.scratch).resolve())
        earlier = lock.scratch_folder(store, previous.get("scratch"))
        if not (resumes and earlier.exists()):
            return asked
        kept: str | None = previous["scratch"]
        if asked not in (None, kept):
            self.progress.say(f"the scratch data stays in {earlier}, where this run began")
        return kept


@dataclass(frozen=True)
class _Attempt(Generic[P]):
    """What follows the reading of the inputs, in a store that has work left."""

    planner: Planner[P]
    scheduler: Scheduler
    previous: Attributes
    scratch_dir: str | None
    busy_before: float  # the executor's seconds when the run began
    scratch: RunScratch = field(default_factory=RunScratch)

    def into(self, store: Store, plan: P) -> Record:
        """Completes and freezes a new plan, runs its stages, and returns the record."""
        started = time.monotonic()
        pipeline = self.planner.pipeline
        progress = self.scheduler.progress
        resumes = self._resumes(store, plan)
        if resumes:
            progress.say(f"resuming the unfinished run in {store.path}")
        is_new = not plan.frozen
        if is_new:
            with lifecycle.on_trial(store, self.scratch_dir, plan.key):
                plan = self.planner.fitted(self._retrying(store, plan, resumes, self._prepare, self._prepare))
        store = lifecycle.take_over(store, self.previous)
        try:
            if is_new:
                lifecycle.clear(store, self.previous, plan, pipeline.stages(plan), self.scratch_dir)
            attributes = lifecycle.begin(store, pipeline, plan, self.scratch_dir)
            for remark in pipeline.remarks(plan):
                progress.say(remark)
            self.planner.announce(plan, lock.scratch_folder(store, self.scratch_dir), progress)
            first_try = self._compute if is_new else self._prepare_and_compute
            outputs, record = self._retrying(store, plan, not is_new, first_try, self._prepare_and_compute)
            record["seconds"] = round(time.monotonic() - started, 2)
            record["worker_seconds"] = round(self.scheduler.executor.seconds - self.busy_before, 3)
            store.complete(outputs.checksums(), {**attributes, "run": record})
            lifecycle.clean_up(store, attributes, plan, self.scheduler.executor)
        except (RunError, OSError):
            store.confirm_token()  # if another run has taken over, that is the cause
            raise
        return record

    def _scratch(self, store: Store, plan: P) -> Location:
        """Returns the folder of this plan's scratch data."""
        return lock.scratch_folder(store, self.scratch_dir) / plan.key

    def _resumes(self, store: Store, plan: P) -> bool:
        """Returns whether an earlier attempt has left work to go on with."""
        if plan.frozen:
            return not self.previous["complete"]
        return self._scratch(store, plan).exists()  # it stopped before its plan was frozen

    def _prepare(self, plan: P, storage: Storage) -> P:
        """Returns the complete plan."""
        return _prepare(self.planner.pipeline, plan, self.scheduler, storage)

    def _compute(self, plan: P, storage: Storage) -> _Computed:
        """Runs the stages, once scratch has been prepared."""
        return _compute(self.planner.pipeline, plan, self.scheduler, storage)

    def _prepare_and_compute(self, plan: P, storage: Storage) -> _Computed:
        """Puts in scratch whatever it lacks for a complete plan, and runs the stages."""
        self._prepare(plan, storage)
        return self._compute(plan, storage)

    def _retrying(
        self,
        store: Store,
        plan: P,
        resumes: bool,
        step: Callable[[P, Storage], T],
        afresh: Callable[[P, Storage], T],
    ) -> T:
        """Runs a step. If an earlier attempt's scratch data is damaged, removes it all and runs `afresh`.

        Nothing is synced to disk, so a crash of the machine can have left damaged objects.
        """
        folder = self._scratch(store, plan)
        _, projection = self.planner.pipeline.fit(plan, self.planner.budget())
        is_brief = self.planner.is_brief(plan) and self.scratch_dir is None and not resumes

        def storage(is_resumed: bool) -> Storage:
            scratch = self.scratch.open(
                folder, store.check_token, is_resumed, projection, self.planner.budget_in_use(), is_brief
            )
            return Storage(scratch, store)

        try:
            return step(plan, storage(resumes))
        except ScratchError as error:
            store.confirm_token()
            if not self.previous:
                raise
            self.scheduler.progress.say(f"{error}: starting again")
            self.scratch.discard(folder)
            return afresh(plan, storage(is_resumed=False))
