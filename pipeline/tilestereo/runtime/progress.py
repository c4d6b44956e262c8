"""Progress on stderr: a bar a step on a terminal, one in a notebook, and otherwise a line now and then."""

import sys
import time
from collections.abc import Iterable, Iterator
from typing import Self, TypeVar

from tqdm import tqdm

from tilestereo.python_calls import in_callers_terms

T = TypeVar("T")

_SECONDS_BETWEEN_LINES = 10
_FORMAT = "{desc}: {n_fmt}/{total_fmt} {unit}, {elapsed} so far, {remaining} left"
_BAR_FORMAT = _FORMAT + " |{bar}|"
_NOTEBOOK_KERNELS = ("ipykernel", "marimo")  # Jupyter, Colab, VS Code and Spyder all have the first
_NOTEBOOK_COLUMNS = 100
_SECONDS_BETWEEN_DRAWINGS = 0.1
_WARNINGS = ("warning: ", "failed: ")  # with which the lines start that a notebook is shown too


class Progress:
    """What a run says while it works. As a context, it ends a notebook's bar."""

    def __init__(self, shown: bool) -> None:
        self.shown = shown
        self.last_count_line = time.monotonic()
        self.in_notebook = shown and any(name in sys.modules for name in _NOTEBOOK_KERNELS)
        self._has_open_line = False

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._has_open_line:
            print(file=sys.stderr, flush=True)

    def draw(self, bar: str) -> None:
        """Shows a bar in place of the last one."""
        print(f"\r{bar:{_NOTEBOOK_COLUMNS}}", end="", file=sys.stderr, flush=True)
        self._has_open_line = True

    def say(self, message: str, always: bool = False) -> None:
        """Prints a line if progress is shown, or `always`."""
        if self.in_notebook and not (always or message.startswith(_WARNINGS)):
            return
        if self._has_open_line:
            message = f"\r{message:{_NOTEBOOK_COLUMNS}}"
            self._has_open_line = False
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
        if progress.shown and sys.stderr.isatty() and not progress.in_notebook:
            self._bar = tqdm(None, title, total, unit=unit, bar_format=_BAR_FORMAT, smoothing=0)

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
        progress = self._progress
        now = time.monotonic()
        pause = _SECONDS_BETWEEN_DRAWINGS if progress.in_notebook else _SECONDS_BETWEEN_LINES
        if progress.shown and (now - progress.last_count_line > pause or (self.is_full and not self._minor)):
            progress.last_count_line = now
            if progress.in_notebook:
                progress.draw(self._text(now, _BAR_FORMAT))
            else:
                progress.say(self._text(now, _FORMAT))

    def _text(self, now: float, layout: str) -> str:
        """Returns the count and the times in one of tqdm's formats."""
        seconds = now - self._started
        columns = _NOTEBOOK_COLUMNS if self._progress.in_notebook else None
        return tqdm.format_meter(
            self._count, self._total, seconds, columns, self._title, unit=self._unit, bar_format=layout
        )

    def close(self) -> None:
        """Ends the bar, if there is one."""
        if self._bar is not None:
            self._bar.close()
