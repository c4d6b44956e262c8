"""Progress on stderr: a bar on a terminal, and otherwise a line now and then."""

import sys
import time
from collections.abc import Iterable, Iterator
from typing import TypeVar

from tqdm import tqdm

from tilestereo.python_calls import in_callers_terms

T = TypeVar("T")

_SECONDS_BETWEEN_LINES = 10
_FORMAT = "{desc}: {n_fmt}/{total_fmt} {unit}, {elapsed} so far, {remaining} left"


class Progress:
    """What a run says while it works."""

    def __init__(self, shown: bool) -> None:
        self.shown = shown
        self.last_count_line = time.monotonic()

    def say(self, message: str, always: bool = False) -> None:
        """Prints a line if progress is shown, or `always`."""
        if self.shown or always:
            print(in_callers_terms(message), file=sys.stderr, flush=True)

    def track(self, items: Iterable[T], total: int, title: str, unit: str) -> Iterator[T]:
        """Yields the items, and counts them on a meter."""
        meter = Meter(self, total, title, unit)
        try:
            for item in items:
                meter.advance()
                yield item
        finally:
            meter.close()


class Meter:
    """The count of one step's finished tasks. The end of a `minor` step gets no line of its own."""

    def __init__(self, progress: Progress, total: int, title: str, unit: str, minor: bool = False) -> None:
        self._progress = progress
        self._total = total
        self._title = title
        self._unit = unit
        self._minor = minor
        self._count = 0
        self._started = time.monotonic()
        self._bar = None
        if progress.shown and sys.stderr.isatty():
            self._bar = tqdm(None, title, total, unit=unit, bar_format=_FORMAT + " |{bar}|", smoothing=0)

    @property
    def is_full(self) -> bool:
        """Whether all its tasks have finished."""
        return self._count == self._total

    def extend(self, tasks: int) -> None:
        """Adds to the total."""
        self._total += tasks
        if self._bar is not None:
            self._bar.total = self._total

    def advance(self) -> None:
        """Counts one finished task."""
        self._count += 1
        if self._bar is not None:
            self._bar.update()
            return
        now = time.monotonic()
        is_overdue = now - self._progress.last_count_line > _SECONDS_BETWEEN_LINES
        if self._progress.shown and (is_overdue or (self.is_full and not self._minor)):
            self._progress.last_count_line = now
            seconds = now - self._started
            self._progress.say(
                tqdm.format_meter(
                    self._count, self._total, seconds, prefix=self._title, unit=self._unit, bar_format=_FORMAT
                )
            )

    def close(self) -> None:
        """Ends the bar, if there is one."""
        if self._bar is not None:
            self._bar.close()
