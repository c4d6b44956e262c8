"""A whole data set on one cluster: small pairs each whole on a worker, then large ones tile by tile."""

import contextlib
import dataclasses
import functools
import itertools
import sys
from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass

from tilestereo.api.pipeline import modules_for, run_options
from tilestereo.batch.pair import PairRunner, is_large, settings_for
from tilestereo.batch.state import BatchState, check_folder
from tilestereo.datasets.find import find_pairs
from tilestereo.datasets.manifest import Entry, Pair
from tilestereo.errors import ClusterError, InputError, TilestereoError
from tilestereo.outputs.evaluate import check_divisor
from tilestereo.runtime.backends import Backend
from tilestereo.runtime.executor import Executor, Result, SerialExecutor, Work
from tilestereo.runtime.machine import usable_cores
from tilestereo.runtime.plan import code_identity
from tilestereo.runtime.progress import Progress
from tilestereo.runtime.resources import BASELINE, MIB, size_text
from tilestereo.runtime.scheduler import Scheduler
from tilestereo.settings import Settings, flatten
from tilestereo.stereo.plan import View
from tilestereo.storage import probes
from tilestereo.storage.images.opening import open_pair
from tilestereo.storage.images.raster import Image
from tilestereo.storage.paths import Location, location
from tilestereo.storage.store import lock

# A worker takes a whole pair of up to about one tile or, if there are pairs enough for all, of up to eight.
_SMALL_PIXELS = 2_100_000
_MEDIUM_PIXELS = 16_800_000
_PAIRS_A_THREAD = 4
_TILE_MEMORY = 1792 * MIB  # about the most that a default tile takes


def batch(
    dataset: Location,
    folder: Location,
    settings: Settings,
    progress: Progress,
    overwrite: bool = False,
    divisor: float | None = None,
) -> BatchState:
    """Matches and scores every pair of a data set. One that fails does not stop the others.

    Args:
        dataset: a folder of pairs, or a CSV list.
        folder: gets a store for each pair, the manifest and summary.csv.
        settings: of every match.
        progress: is told of each pair's warnings and errors.
        overwrite: whether the stores of another run may be replaced.
        divisor: of truth that is stored as whole numbers.

    Returns:
        An entry for each pair, which says why it failed if it did.
    """
    check_divisor(divisor)
    folder = folder.resolve()
    settings = _with_absolute_paths(settings)
    header = {
        "dataset": str(dataset.absolute()),
        "settings": {**code_identity(), **dict(flatten(settings.model_dump(mode="json")))},
    }
    found = find_pairs(dataset, progress.say, are_frames=settings.input.split is not None)
    state = BatchState(folder, header, [_with_divisor(pair, divisor) for pair in found])
    del found  # the state keeps them in a fifth of the memory
    samples = list(itertools.islice(_openable(state, settings), usable_cores()))
    tasks = sys.maxsize if any(is_large(images, _SMALL_PIXELS) for images in samples) else len(state)
    options = run_options(settings)
    backend = Backend.cluster(options) or Backend.local(
        options, BASELINE + _TILE_MEMORY, tasks, modules_for(settings)
    )
    if backend.budget.memory <= BASELINE:
        raise InputError(
            f"each worker has {size_text(backend.budget.memory)} and needs over {size_text(BASELINE)}: "
            "give more --memory or fewer --workers"
        )
    with lock.locked(folder, check_folder, f"in {folder}"):
        state.resume(overwrite, progress.say)
        pairs = f"{len(state)} pairs" if len(state) > 1 else f"{len(state)} pair"
        progress.say(f"batch: {pairs}{backend.remark}")
        with backend.open(progress) as executor:
            state.save()
            try:
                runner = PairRunner(folder, settings, overwrite)
                dispatch = _Dispatch(state, runner, backend.sharing(executor), executor, progress)
                dispatch.run([image for images in samples[:1] for image in images.values()])
            finally:
                state.save()
    return state


def _with_absolute_paths(settings: Settings) -> Settings:
    """Returns the settings for workers with another working folder. A path that is missing is refused."""
    given = {name: getattr(settings, name) for name in ("scratch", "left_mask", "right_mask")}
    places = {name: location(path).absolute() for name, path in given.items() if path is not None}
    for name, place in places.items():
        if not place.exists() and (name != "scratch" or "://" not in str(place)):
            raise InputError(f"{given[name]}, given as --{name.replace('_', '-')}, does not exist")
    return settings.model_copy(update={name: str(place) for name, place in places.items()})


def _with_divisor(pair: Pair, divisor: float | None) -> Pair:
    """Returns the pair with the divisor of its truth, if one was given."""
    if divisor is None:
        return pair
    truths = {name: dataclasses.replace(truth, divisor=divisor) for name, truth in pair.truths.items()}
    return dataclasses.replace(pair, truths=truths)


def _openable(state: BatchState, settings: Settings) -> Iterator[dict[View, Image]]:
    """Yields the images of each pair that can be opened."""
    for pair in (entry.pair for entry in state if not entry.pair.fault):
        with contextlib.suppress(TilestereoError, OSError):
            yield open_pair(pair.left, pair.right, settings_for(pair, settings))


@dataclass(frozen=True)
class _Dispatch:
    """Hands the pairs of a batch to an open backend."""

    state: BatchState
    runner: PairRunner
    backend: Backend
    executor: Executor
    progress: Progress

    def run(self, sample: list[Image]) -> None:
        """Does every pair. Workers must see the `sample` images, or they get none."""
        with contextlib.closing(self._entries(sample)) as entries:  # while the cluster is still open
            for number, entry in self.progress.track(entries, len(self.state), "batch", "pairs"):
                self.state.update(number, entry)
                for warning in entry.warnings:
                    self.progress.say(f"warning: {entry.pair.name}: {warning}")
                if entry.error:
                    self.progress.say(f"failed: {entry.pair.name}: {entry.error}")

    def _entries(self, sample: list[Image]) -> Generator[tuple[int, Entry]]:
        """Yields each pair's number and entry as it is finished."""
        ready: list[int] = []
        finished: list[int] = []
        for number, entry in enumerate(self.state):
            if entry.pair.fault:
                yield number, Entry(entry.pair, "failed", entry.pair.fault)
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

    def _whole(self, ready: list[int], sample: list[Image]) -> Iterator[tuple[int, Entry | None]]:
        """Gives each pair whole to a worker. Yields its entry, or None for a pair that is too large."""
        executor = self.executor
        runner = self.runner
        folders = [runner.folder, *map(location, filter(None, [runner.settings.scratch]))]
        probes.remove_probes(runner.folder)
        with executor.requiring([probe for image in sample for probe in image.probes()], folders):
            budget = executor.budget(self.backend.budget)
            share = (budget.memory - BASELINE) // budget.threads
            executor.require_memory(lambda threads: BASELINE + threads * min(share, _TILE_MEMORY))
            Scheduler(executor, self.progress).compile(modules_for(runner.settings))
            enough = len(ready) >= _PAIRS_A_THREAD * executor.threads()
            whole = functools.partial(
                runner.whole, BASELINE + share, _MEDIUM_PIXELS if enough else _SMALL_PIXELS
            )
            yield from executor.map(self._work(whole), ready)

    def _work(self, function: Callable[[Entry], Result]) -> Work[Entry, Result | Entry]:
        """Returns the work that does one pair a task, in which a failure becomes the pair's entry."""

        def failed(number: int, error: TilestereoError) -> Entry:
            if isinstance(error, ClusterError):  # the pair is not to blame, and the next would fare no better
                raise error
            return Entry(self.state[number].pair, "failed", str(error))

        return Work(function, self.state.__getitem__, self.state.names.__getitem__, 1, failed)
