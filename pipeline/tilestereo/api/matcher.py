"""`tilestereo.Matcher`."""

import contextlib
import dataclasses
import functools
import operator
import os
from collections.abc import Mapping
from typing import Any

from tilestereo.api.arguments import given
from tilestereo.api.match import result_of
from tilestereo.api.pipeline import MatchPipeline, match_pipeline, run_options
from tilestereo.api.results import Result
from tilestereo.cameras.files.readings import CalibrationFiles
from tilestereo.errors import InputError
from tilestereo.limits import MAX_WORKERS
from tilestereo.python_calls import python_call, warn
from tilestereo.runtime.backends import Backend, RunOptions
from tilestereo.runtime.progress import Progress
from tilestereo.runtime.run import Run
from tilestereo.stereo.descriptor.given import read_given


def _checked_threads(threads: Any) -> int:
    """Returns a number of threads, or raises InputError."""
    with contextlib.suppress(TypeError):
        if not isinstance(threads, bool) and 1 <= operator.index(threads) <= MAX_WORKERS:
            return operator.index(threads)
    raise InputError(f"bad value {threads!r} for threads: give a whole number from 1 to {MAX_WORKERS}")


def _refuse_other_places(options: RunOptions) -> None:
    """Raises InputError for a setting that would take the work, or its scratch data, out of this process."""
    for name, value in dataclasses.asdict(options).items():
        if name != "memory" and value != getattr(RunOptions, name):
            raise InputError(f"a Matcher works in memory, on threads, so it takes no {name}: match does")


class Matcher:
    """Matches frame after frame with the same settings, in memory, and sets up only once.

    Each result has the bits of `match` with those settings, on any number of threads: no frame depends on an
    earlier one.

    Attributes:
        threads: how many cores work on a frame.
    """

    @python_call
    def __init__(
        self,
        disparity_range: tuple[int, int] | None = None,
        preset: str | None = None,
        *,
        threads: int = 1,
        split: str | None = None,
        settings: Mapping[str, Any] | None = None,
        **named: Any,
    ) -> None:
        """Checks the settings, and reads any weights.

        Args:
            disparity_range, preset, split, settings: as for `match`.
            threads: how many cores work on a frame.
            **named: any setting or group of them, such as `left_mask=mask` or `solver={"passes": 6}`.

        Raises:
            InputError: a setting is unknown or bad, or says where to run.
        """
        self.threads = _checked_threads(threads)
        own = {"range": disparity_range, "preset": preset, "input.split": split}
        self._settings, self._masks = given(settings, own | named)
        self._options = run_options(self._settings)
        _refuse_other_places(self._options)
        self._weights = read_given(self._settings)
        if self._settings.calibration:
            CalibrationFiles(self._settings.calibration)  # refuses a bad one before the first frame
        self._set_up()

    def _set_up(self) -> None:
        """Makes what belongs to this process."""
        self._process = os.getpid()
        self._last: MatchPipeline | None = None
        self._backend = Backend.on_threads(self._options, self.threads)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in ("_backend", "_last")}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self._set_up()

    @functools.partial(python_call, set_up_by=__init__)
    def match(self, left: Any, right: Any, *, left_mask: Any = None, right_mask: Any = None) -> Result:
        """Matches one pair, of any size. The views and the masks are anything that `tilestereo.match` takes.

        The result holds nothing of the views, so their buffers may be filled with the next frame.

        Raises:
            InputError: this pair is refused. The next may be matched all the same.
        """
        if self._process != os.getpid():  # a fork has none of its parent's threads
            self._set_up()
        given_masks = zip((left_mask, right_mask), self._masks, strict=True)
        masks = [usual if own is None else own for own, usual in given_masks]
        pipeline = match_pipeline(left, right, self._settings, warn, self._weights, masks, self._last)
        self._last = pipeline
        run = Run(pipeline, self._options, Progress(shown=False), self._backend)
        return result_of(run.into_memory(), left, self._settings)

    def __repr__(self) -> str:
        settings = self._settings
        return (
            f"Matcher(disparity_range={settings.range}, preset={settings.preset!r}, threads={self.threads})"
        )
