"""A whole data set on one cluster: small pairs or sites each whole on a worker, large ones tile by tile."""

import contextlib
import dataclasses
import functools
import itertools
import sys
from collections.abc import Callable, Generator, Iterator, Sequence
from dataclasses import dataclass
from typing import Any

from tilestereo.api.pipeline import run_options
from tilestereo.batches.pair import PairRunner
from tilestereo.batches.runner import Opened, Runner
from tilestereo.batches.site import SiteRunner
from tilestereo.batches.state import BatchState, check_folder
from tilestereo.cameras.files.readings import CalibrationFiles
from tilestereo.datasets.find import find_items
from tilestereo.datasets.manifest import Entry, Item
from tilestereo.errors import ClusterError, InputError, TilestereoError
from tilestereo.outputs.disparities.estimate import check_divisor
from tilestereo.outputs.heights.comparison import Scoring
from tilestereo.runtime.backends import Backend
from tilestereo.runtime.executor import Executor, Result, SerialExecutor, Work
from tilestereo.runtime.machine import usable_cores
from tilestereo.runtime.plan import code_identity
from tilestereo.runtime.progress import Progress
from tilestereo.runtime.resources import BASELINE, MIB, size_text
from tilestereo.runtime.scheduler import Scheduler
from tilestereo.settings import Settings
from tilestereo.stereo.descriptor.given import read_given
from tilestereo.storage import probes
from tilestereo.storage.paths import Location, location, remove_partial_files
from tilestereo.storage.store import lock
from tilestereo.storage.store.store import Store

# A worker takes a whole pair of up to about one tile or, if there are pairs enough for all, of up to eight.
_SMALL_PIXELS = 2_100_000
_MEDIUM_PIXELS = 16_800_000
_PAIRS_A_THREAD = 4
_TILE_MEMORY = 1792 * MIB  # about the most that a default tile takes
# The settings that are paths.
_PATHS = ("scratch", "left_mask", "right_mask")
_FILES_OF_A_SITE = ("geoid", "align_to")


def batch(
    dataset: Location,
    folder: Location,
    settings: Settings,
    progress: Progress,
    overwrite: bool = False,
    divisor: float | None = None,
    scoring: Scoring | None = None,
    backend: Backend | None = None,
) -> BatchState:
    """Matches and scores every pair or site of a data set. One that fails does not stop the others.

    Args:
        dataset: a folder of pairs, or a CSV list of pairs or of sites.
        folder: gets a store for each, the manifest and summary.csv.
        settings: of every run.
        progress: is told of each one's warnings and errors.
        overwrite: whether the stores of another run may be replaced.
        divisor: of truth that is stored as whole numbers.
        scoring: how surface models are scored.
        backend: by default the cluster that the settings name, or else local workers.

    Returns:
        An entry for each, which says why it failed if it did.
    """
    check_divisor(divisor)
    folder = folder.resolve()
    settings = _with_absolute_paths(settings)
    found = find_items(dataset, progress.say, are_frames=settings.input.split is not None)
    if settings.rectify:  # its disparities are on another grid and from another zero than any truth's
        found = [dataclasses.replace(item, truths={}) for item in found]
    kind = found[0].kind
    if kind == "site" and divisor is not None:
        raise InputError(f"--divisor is for disparities, but {dataset} lists sites")
    runner_class = SiteRunner if kind == "site" else PairRunner
    runner = runner_class(folder, settings, overwrite, scoring or Scoring(), read_given(settings))
    runner.check()
    state = BatchState(folder, _header(dataset, runner), [_with_divisor(item, divisor) for item in found])
    del found  # the state keeps them in a fifth of the memory
    samples = list(itertools.islice(_openable(state, runner), usable_cores()))
    tasks = sys.maxsize if any(sample.pixels > _SMALL_PIXELS for sample in samples) else len(state)
    modules = runner.modules(samples)
    options = run_options(settings)
    options.check_scratch()
    backend = backend or Backend.cluster(options)
    backend = backend or Backend.local(options, BASELINE + _TILE_MEMORY, tasks, modules)
    if backend.budget.memory <= BASELINE:
        raise InputError(
            f"each worker has {size_text(backend.budget.memory)} and needs over {size_text(BASELINE)}: "
            "give more --memory or fewer --workers"
        )
    with lock.locked(folder, check_folder, f"in {folder}"):
        state.resume(overwrite, progress.say)
        remove_partial_files(folder)
        counted = f"{len(state)} {kind}s" if len(state) > 1 else f"1 {kind}"
        progress.say(f"batch: {counted}{backend.remark}")
        with backend.open(progress) as executor:
            state.save()
            try:
                dispatch = _Dispatch(state, runner, backend.sharing(executor), executor, progress, modules)
                dispatch.run(samples[0].pipeline.probes() if samples else [])
            finally:
                state.save()
    return state


def _header(dataset: Location, runner: Runner) -> dict[str, Any]:
    """Returns what the manifest records of the whole batch."""
    settings = runner.settings
    weights = runner.weights.digest if runner.weights else None
    recorded = {**code_identity(), **settings.identity(weights, mode="json")}
    if settings.calibration:
        recorded["the digest of the calibration"] = CalibrationFiles(settings.calibration).digest
    header = {"dataset": str(dataset.absolute()), "settings": recorded}
    if isinstance(runner, SiteRunner):
        for name, value in settings.dsm.model_dump(mode="json", exclude={"masks"}).items():
            # A file may be moved. Each store knows its content.
            recorded[f"dsm.{name}"] = location(value).name if value and name in _FILES_OF_A_SITE else value
        header["scoring"] = dataclasses.asdict(runner.scoring)
    return header


def _absolute(name: str, path: str | None) -> str | None:
    """Returns a setting's path for workers with another working folder. One that is missing is refused."""
    if path is None:
        return None
    place = location(path).absolute()
    if not place.exists() and (name != "scratch" or "://" not in str(place)):
        raise InputError(f"{path}, given as --{name.replace('_', '-')}, does not exist")
    return str(place)


def _with_absolute_paths(settings: Settings) -> Settings:
    """Returns the settings with every path as `_absolute` gives it."""
    paths = {name: _absolute(name, getattr(settings, name)) for name in _PATHS}
    of_sites = {name: _absolute(name, getattr(settings.dsm, name)) for name in _FILES_OF_A_SITE}
    masks = tuple(_absolute("set dsm.masks", mask) for mask in settings.dsm.masks)
    dsm = settings.dsm.model_copy(update={**of_sites, "masks": masks})
    cameras = [
        _absolute("calibration", each) if isinstance(each, str) else each for each in settings.calibration
    ]
    return settings.model_copy(update={**paths, "dsm": dsm, "calibration": tuple(cameras)})


def _with_divisor(item: Item, divisor: float | None) -> Item:
    """Returns a pair with the divisor of its truth, if one was given."""
    if divisor is None:
        return item
    truths = {name: dataclasses.replace(truth, divisor=divisor) for name, truth in item.truths.items()}
    return dataclasses.replace(item, truths=truths)


def _openable(state: BatchState, runner: Runner) -> Iterator[Opened]:
    """Yields each pair or site that can be opened."""
    for item in (entry.item for entry in state if not entry.item.fault):
        with contextlib.suppress(TilestereoError, OSError):
            yield runner.open(item, lambda _: None)


@dataclass(frozen=True)
class _Dispatch:
    """Hands the pairs or sites of a batch to an open backend."""

    state: BatchState
    runner: Runner
    backend: Backend
    executor: Executor
    progress: Progress
    modules: Sequence[str]  # whose kernels the workers need

    def run(self, sample: Sequence[probes.VisibilityProbe]) -> None:
        """Does them all. Workers must see the `sample` inputs, or they get none."""
        with contextlib.closing(self._entries(sample)) as entries:  # while the cluster is still open
            for number, entry in self.progress.track(
                entries, len(self.state), "batch", f"{self.state.kind}s"
            ):
                self.state.update(number, entry)
                for warning in entry.warnings:
                    self.progress.say(f"warning: {entry.item.name}: {warning}")
                if entry.error:
                    self.progress.say(f"failed: {entry.item.name}: {entry.error}")

    def _entries(self, sample: Sequence[probes.VisibilityProbe]) -> Generator[tuple[int, Entry]]:
        """Yields each one's number and entry as it is finished."""
        ready: list[int] = []
        finished: list[int] = []
        for number, entry in enumerate(self.state):
            if entry.item.fault:
                yield number, Entry(entry.item, "failed", entry.item.fault)
            else:
                (finished if entry.matched else ready).append(number)
        ready.extend(finished)  # to be checked, once what is missing is done
        large = []
        for number, done in self._whole(ready, sample):
            if done is None:
                large.append(number)
            else:
                yield number, done
        in_tiles = functools.partial(self.runner.in_tiles, self.backend, self.progress)
        yield from SerialExecutor().map(self._work(in_tiles), sorted(large))

    def _whole(
        self, ready: list[int], sample: Sequence[probes.VisibilityProbe]
    ) -> Iterator[tuple[int, Entry | None]]:
        """Gives each whole to a worker. Yields its entry, or None for one that is too large."""
        executor = self.executor
        runner = self.runner
        folders = [runner.folder, *map(location, filter(None, [runner.settings.scratch]))]
        label = lock.private_name(Store(runner.folder.resolve()))
        for folder in folders:
            probes.remove_probes(folder, label)
        with executor.requiring(sample, folders, label):
            budget = executor.budget(self.backend.budget)
            share = (budget.memory - BASELINE) // budget.threads
            executor.require_memory(lambda threads: BASELINE + threads * min(share, _TILE_MEMORY))
            Scheduler(executor, self.progress).compile(self.modules)
            enough = len(ready) >= _PAIRS_A_THREAD * executor.threads()
            whole = functools.partial(
                runner.whole, BASELINE + share, _MEDIUM_PIXELS if enough else _SMALL_PIXELS
            )
            yield from executor.map(self._work(whole), ready)

    def _work(self, function: Callable[[Entry], Result]) -> Work[Entry, Result | Entry]:
        """Returns the work that does one pair or site a task, in which a failure becomes its entry."""

        def failed(number: int, error: TilestereoError) -> Entry:
            if isinstance(error, ClusterError):  # no fault of the input's: the next would fare no better
                raise error
            return Entry(self.state[number].item, "failed", str(error))

        return Work(function, self.state.__getitem__, self.state.names.__getitem__, 1, failed)
