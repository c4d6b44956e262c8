"""A file that is made from parts: workers encode them into a folder beside it, and then join them.

The driver learns only the parts' sizes. If the workers do not see that folder, the encoded parts travel to
the driver instead, which does the rest.
"""

import bisect
import contextlib
import functools
import itertools
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol, TypeVar

from tilestereo import cancellation
from tilestereo.errors import RemoteError, RunError
from tilestereo.grid import Box
from tilestereo.outputs.target import behind_links, writing
from tilestereo.outputs.workers import Source, WindowJob, Workers
from tilestereo.storage import assembly
from tilestereo.storage.paths import Location
from tilestereo.storage.working_folder import working_folder

Earlier = TypeVar("Earlier")


class Piece(Protocol):
    """Consecutive bytes of the file, which a worker can fetch."""

    @property
    def size(self) -> int:
        """Their number."""

    def read(self, start: int, stop: int) -> bytes:
        """Returns some of them."""


class Literal(NamedTuple):
    """A piece that the driver has made, such as a header."""

    content: bytes

    @property
    def size(self) -> int:
        """Its bytes."""
        return len(self.content)

    def read(self, start: int, stop: int) -> bytes:
        """Returns some of them."""
        return self.content[start:stop]


class Span(NamedTuple):
    """A piece that lies in a part."""

    folder: Location
    name: str
    start: int
    size: int

    def read(self, start: int, stop: int) -> bytes:
        """Returns some of its bytes."""
        data = assembly.read_part(self.folder / self.name, self.start + start, self.start + stop)
        if len(data) < stop - start:
            raise RunError(f"the working file {self.folder / self.name} is cut short")
        return data


class Encoded(NamedTuple):
    """What a job makes of a window."""

    blobs: Sequence[bytes]  # which together are the window's part
    facts: Any = None  # what else the driver needs to know


class Stored(NamedTuple):
    """An `Encoded` whose blobs lie in the working folder."""

    spans: list[Span]
    facts: Any


@dataclass(frozen=True)
class _Folder:
    """The working folder, as a task uses it."""

    path: Location
    file: Location  # for messages

    def is_writable(self, _: None) -> bool:
        """Returns whether this process can write in it. No other machine's disk has a folder of its name."""
        with contextlib.suppress(OSError, RemoteError):
            assembly.write_part(self.path / "seen", b"")
            return True
        return False

    def store(self, step: int, window: Box, encoded: Encoded) -> Stored:
        """Writes a window's part. A task that runs twice writes the same bytes over it."""
        name = f"{step}-{window.top}-{window.left}"
        with writing(self.file):
            assembly.write_part(self.path / name, b"".join(encoded.blobs))
        sizes = [len(blob) for blob in encoded.blobs]
        starts = itertools.accumulate(sizes, initial=0)
        spans = [Span(self.path, name, start, size) for start, size in zip(starts, sizes, strict=False)]
        return Stored(spans, encoded.facts)

    @contextlib.contextmanager
    def storing(self, step: int, job: WindowJob[Encoded]) -> Iterator[Callable[[Box], Stored]]:
        """Is a job that stores what another encodes."""
        with job() as encode:
            yield lambda window: self.store(step, window, encode(window))

    def derive(
        self, step: int, encode: Callable[[Box, Earlier], Encoded], request: tuple[Box, Earlier]
    ) -> Stored:
        """Is one task: stores what is encoded of a box from its source."""
        box, source = request
        return self.store(step, box, encode(box, source))


class _Segment(NamedTuple):
    """Bytes of the file that one task writes."""

    number: int
    start: int
    pieces: list[tuple[Piece, int, int]]  # each piece, with the first byte to take of it and the stop


def _segments(pieces: Sequence[Piece]) -> list[_Segment]:
    """Cuts a file into segments."""
    starts = list(itertools.accumulate((piece.size for piece in pieces), initial=0))
    size = assembly.segment_size(starts[-1])
    segments = []
    for number, start in enumerate(range(0, starts[-1], size)):
        stop = min(start + size, starts[-1])
        within = range(bisect.bisect_right(starts, start) - 1, bisect.bisect_left(starts, stop))
        taken = [
            (pieces[index], max(start - starts[index], 0), min(stop, starts[index + 1]) - starts[index])
            for index in within
        ]
        segments.append(_Segment(number, start, taken))
    return segments


def _write_segment(file: Location, draft: assembly.Assembly, segment: _Segment) -> str:
    """Is one task: fetches a segment's pieces and writes them."""
    with writing(file):
        data = b"".join(piece.read(start, stop) for piece, start, stop in segment.pieces if start < stop)
        cancellation.checkpoint()
        return draft.write(segment.number, segment.start, data)


class PartedFile(contextlib.ExitStack):
    """A file that is being made. It appears with `join`, and its parts are removed on leaving the block."""

    def __init__(self, file: Location, workers: Workers) -> None:
        super().__init__()
        file = behind_links(file)
        self._file = file
        self._workers = workers
        self._steps = itertools.count()
        with writing(file):
            self._replaces = file.exists()
            self._folder = _Folder(self.enter_context(working_folder(file)), file)
        self.callback(workers.forget_requirements)

    @functools.cached_property
    def is_seen(self) -> bool:
        """Whether the workers can write beside the file. If one can, only those that can get tasks."""
        workers = self._workers
        if workers.are_elsewhere and not workers.map("export", self._folder.is_writable, [None])[0]:
            return False
        workers.require(folders=[self._folder.path])
        return True

    @property
    def _near_workers(self) -> Workers:
        """Those that can use the parts: the workers, or else the calling thread."""
        return self._workers if self.is_seen else Workers()

    def encode(
        self, job: WindowJob[Encoded], windows: Sequence[Box], sources: Sequence[Source]
    ) -> list[Stored]:
        """Has the workers make a part of each window of the store, as `Workers.each_window` says."""
        step = next(self._steps)
        if self.is_seen:
            storing = functools.partial(self._folder.storing, step, job)
            return self._workers.map_windows("export", storing, windows, sources)
        sent = self._workers.each_window("export", job, windows, sources, large=True)
        stored = {window: self._folder.store(step, window, encoded) for window, encoded in sent}
        return [stored[window] for window in windows]

    def derive(
        self, encode: Callable[[Box, Earlier], Encoded], sources: Mapping[Box, Earlier]
    ) -> list[Stored]:
        """Has a part made for each box, from its source in earlier parts."""
        task = functools.partial(self._folder.derive, next(self._steps), encode)
        return self._near_workers.map("export", task, list(sources.items()))

    def join(self, pieces: Sequence[Piece]) -> None:
        """Writes the file, which consists of these pieces. One that has appeared meanwhile is left alone."""
        with writing(self._file):
            draft = assembly.begin(self._file, self._folder.path)
            write = functools.partial(_write_segment, self._file, draft)
            receipts = self._near_workers.map("join", write, _segments(pieces))
            if not self._replaces and self._file.exists():
                raise RunError(f"another program has written {self._file} meanwhile, so it is not replaced")
            draft.finish(receipts)
