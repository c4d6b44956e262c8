"""One pair of a batch, from its files to its entry in the manifest. A worker can do all of it."""

import contextlib
import dataclasses
import time
from dataclasses import dataclass
from typing import Any

from tilestereo.api.diagnostics import warnings_of
from tilestereo.api.pipeline import match_run, run_options
from tilestereo.datasets.manifest import Entry, Pair, fingerprint
from tilestereo.errors import InputError, InUseError, OtherRunError
from tilestereo.outputs.evaluate import score
from tilestereo.outputs.info import info
from tilestereo.runtime.backends import Backend
from tilestereo.runtime.pipeline import Record
from tilestereo.runtime.progress import Progress
from tilestereo.runtime.run import Run
from tilestereo.settings import Settings, resolve
from tilestereo.stereo.geometry.calibration import read_range
from tilestereo.stereo.plan import MatchPlan, View
from tilestereo.storage.images.opening import open_pair
from tilestereo.storage.images.raster import Image
from tilestereo.storage.paths import Location, location
from tilestereo.storage.store.store import Store

_PATIENCE_SECONDS = 20  # for a store that another run has locked


def settings_for(pair: Pair, shared: Settings) -> Settings:
    """Returns a pair's settings, with its own masks and range.

    What was asked for the whole batch wins over the list, and the list over a calibration file.
    """
    own: dict[str, Any] = {
        "left_mask": shared.left_mask or pair.left_mask,
        "right_mask": shared.right_mask or pair.right_mask,
    }
    if shared.range is None:
        known = pair.range
        if known is None and pair.calibration and pair.has_range_in_calibration:
            known = read_range(location(pair.calibration))
        own["range"] = resolve({"range": known}).range if known else None
    return shared.model_copy(update=own)


def is_large(images: dict[View, Image], most_pixels: int) -> bool:
    """Returns whether either image has more than `most_pixels`."""
    return max(image.shape[0] * image.shape[1] for image in images.values()) > most_pixels


@dataclass(frozen=True)
class PairRunner:
    """Matches and scores pairs into the stores of a batch's folder."""

    folder: Location
    settings: Settings
    overwrite: bool

    def whole(self, memory: int, most_pixels: int, earlier: Entry) -> Entry | None:
        """Does a pair in the calling thread, within `memory` bytes, or returns None if it is too large."""
        started = time.perf_counter()
        pair = earlier.pair
        warnings: list[str] = []
        try:
            settings = settings_for(pair, self.settings).model_copy(update={"memory": memory})
            images = open_pair(pair.left, pair.right, settings, warnings.append)
            if is_large(images, most_pixels):
                return None
            backend = Backend.calling_thread(run_options(settings))
            run = match_run(images, settings, Progress(shown=False), backend)
            return self._carry_out(run, earlier, warnings, started)
        except InputError as error:  # any other error is worth Dask's retries
            return Entry(pair, "failed", str(error), tuple(warnings))

    def in_tiles(self, backend: Backend, progress: Progress, earlier: Entry) -> Entry:
        """Does a pair tile by tile, on the backend's workers."""
        pair = earlier.pair
        settings = settings_for(pair, self.settings)
        progress.say(f"{pair.name}, tile by tile:")
        warnings: list[str] = []
        images = open_pair(pair.left, pair.right, settings, warnings.append)
        return self._carry_out(match_run(images, settings, progress, backend), earlier, warnings)

    def _carry_out(
        self, run: Run[MatchPlan], earlier: Entry, warnings: list[str], started: float | None = None
    ) -> Entry:
        """Matches and scores a pair. With `started`, this thread is the worker, and all its time counts."""
        pair = earlier.pair
        store = pair.store(self.folder)
        before = (Store(store).attributes() or {}).get("run")
        record = self._match(run, store)
        entry = Entry(pair, "done", warnings=(*warnings, *warnings_of(record)))
        try:
            entry = dataclasses.replace(entry, scores=score(store, pair.truths) if pair.truths else {})
        except InputError as error:
            entry = dataclasses.replace(entry, status="unscored", error=f"matched, but not scored: {error}")
        facts = _facts(store)
        if record == before:  # it was complete already
            if earlier.run.get("fingerprint") == facts["fingerprint"]:
                facts["worker_seconds"] = earlier.run["worker_seconds"]
        elif started is not None:
            facts["worker_seconds"] = round(time.perf_counter() - started, 3)
        return dataclasses.replace(entry, run=facts)

    def _match(self, run: Run[MatchPlan], store: Location) -> Record:
        """Runs the match. Only another run's store is replaced, so that --overwrite can resume too."""
        try:
            return _when_free(run, store)
        except OtherRunError:
            if not self.overwrite:
                raise
        return run.into_store(store, overwrite=True)


def _when_free(run: Run[MatchPlan], store: Location) -> Record:
    """Runs the match, and waits a while if its store is locked.

    On a shared cluster, a worker goes on with its pair after the driver has been killed.
    """
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while time.monotonic() < deadline:
        with contextlib.suppress(InUseError):
            return run.into_store(store, overwrite=False)
        time.sleep(0.25)
    return run.into_store(store, overwrite=False)


def _facts(store: Location) -> dict[str, Any]:
    """Returns what the manifest keeps of a finished store."""
    known = info(store)
    return {
        **{name: known[name] for name in ("worker_seconds", "rounds", "pending_tiles", "version")},
        **dict(zip(("height", "width"), known["shape"], strict=True)),
        **dict(zip(("range_min", "range_max"), known["range"], strict=True)),
        "fingerprint": fingerprint(store),
    }
