"""One pair or site of a batch, from its files to its entry in the manifest. A worker can do all of it."""

import contextlib
import dataclasses
import time
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

from tilestereo.api.pipeline import run_options
from tilestereo.datasets.manifest import Entry, Item, fingerprint
from tilestereo.errors import InputError, InUseError, OtherRunError
from tilestereo.outputs.evaluate import score
from tilestereo.outputs.heights.comparison import Scoring
from tilestereo.outputs.info import info
from tilestereo.outputs.reader import StoreReader
from tilestereo.outputs.workers import Workers
from tilestereo.runtime.backends import Backend
from tilestereo.runtime.pipeline import Pipeline, Record
from tilestereo.runtime.progress import Progress
from tilestereo.runtime.run import Run
from tilestereo.settings import Settings
from tilestereo.stereo.descriptor.given import GivenWeights
from tilestereo.storage.paths import Location
from tilestereo.storage.store.store import Store

_PATIENCE_SECONDS = 20  # for a store that another run has locked


class Opened(NamedTuple):
    """A pair or a site whose headers have been read."""

    pipeline: Pipeline[Any]
    pixels: int  # of one view of a pair that is as much work


@dataclass(frozen=True)
class Runner(ABC):
    """Makes and scores the stores in a batch's folder."""

    folder: Location
    settings: Settings
    overwrite: bool
    scoring: Scoring
    weights: GivenWeights | None = None  # read once, so that all runs have the same, on any worker

    @abstractmethod
    def check(self) -> None:
        """Raises InputError for an option that would fail every pair or site."""

    @abstractmethod
    def open(self, item: Item, warn: Callable[[str], None]) -> Opened:
        """Reads the headers, or raises InputError."""

    @abstractmethod
    def modules(self, samples: Sequence[Opened]) -> Sequence[str]:
        """Returns the modules, with their kernels, that workers need for the likes of these."""

    @abstractmethod
    def _warnings_of(self, record: Record) -> list[str]:
        """Returns the warnings that a finished run deserves."""

    @abstractmethod
    def _own_facts(self, known: Mapping[str, Any]) -> dict[str, Any]:
        """Returns what the manifest keeps of `info`, besides the size, the time and the version."""

    def whole(self, memory: int, most_pixels: int, earlier: Entry) -> Entry | None:
        """Does all in the calling thread, within `memory` bytes, or returns None if that is too much work."""
        started = time.perf_counter()
        warnings: list[str] = []
        try:
            pipeline, pixels = self.open(earlier.item, warnings.append)
            if pixels > most_pixels:
                return None
            options = dataclasses.replace(run_options(self.settings), memory=memory)
            run = Run(pipeline, options, Progress(shown=False), Backend.calling_thread(options))
            return self._carry_out(run, earlier, warnings, started)
        except InputError as error:  # any other error is worth Dask's retries
            return Entry(earlier.item, "failed", str(error), tuple(warnings))

    def in_tiles(self, backend: Backend, progress: Progress, earlier: Entry) -> Entry:
        """Does it tile by tile, on the backend's workers."""
        progress.say(f"{earlier.item.name}, tile by tile:")
        warnings: list[str] = []
        pipeline, _ = self.open(earlier.item, warnings.append)
        run = Run(pipeline, run_options(self.settings), progress, backend)
        return self._carry_out(run, earlier, warnings)

    def _carry_out(
        self, run: Run[Any], earlier: Entry, warnings: list[str], started: float | None = None
    ) -> Entry:
        """Makes and scores a store. With `started`, this thread is the worker, and all its time counts."""
        item = earlier.item
        store = item.store(self.folder)
        before = (Store(store).attributes() or {}).get("run")
        record = self._into_store(run, store)
        warnings += self._warnings_of(record)
        entry = Entry(item, "done")
        try:
            if item.truths:
                scores = score(StoreReader(store), item.truths, self.scoring, Workers(), warnings.append)
                entry = dataclasses.replace(entry, scores=scores)
        except InputError as error:
            entry = dataclasses.replace(entry, status="unscored", error=f"matched, but not scored: {error}")
        facts = self._facts(store)
        if record == before:  # it was complete already
            if earlier.run.get("fingerprint") == facts["fingerprint"]:
                facts["worker_seconds"] = earlier.run["worker_seconds"]
        elif started is not None:
            facts["worker_seconds"] = round(time.perf_counter() - started, 3)
        distinct = tuple(dict.fromkeys(warnings))  # each mask's scoring may give the same
        return dataclasses.replace(entry, warnings=distinct, run=facts)

    def _facts(self, store: Location) -> dict[str, Any]:
        """Returns what the manifest keeps of a finished store."""
        known = info(store)
        return {
            **{name: known[name] for name in ("worker_seconds", "version")},
            **dict(zip(("height", "width"), known["shape"], strict=True)),
            **self._own_facts(known),
            "fingerprint": fingerprint(store),
        }

    def _into_store(self, run: Run[Any], store: Location) -> Record:
        """Does the run. Only another run's store is replaced, so that --overwrite can resume too."""
        try:
            return _when_free(run, store)
        except OtherRunError:
            if not self.overwrite:
                raise
        return run.into_store(store, overwrite=True)


def _when_free(run: Run[Any], store: Location) -> Record:
    """Does the run, and waits a while if its store is locked.

    On a shared cluster, a worker goes on with its task after the driver has been killed.
    """
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while time.monotonic() < deadline:
        with contextlib.suppress(InUseError):
            return run.into_store(store, overwrite=False)
        time.sleep(0.25)
    return run.into_store(store, overwrite=False)
