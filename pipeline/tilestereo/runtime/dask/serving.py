"""The worker's end of a slot: one long Dask task, which holds a thread of a worker and runs batches.

So Dask knows which threads are busy, and a batch still costs no future.
"""

import functools
import pickle
import queue
import threading
import time
import traceback
from collections.abc import Callable
from typing import Any, NamedTuple, TypeVar

import distributed
from tornado.ioloop import PeriodicCallback

from tilestereo import cancellation
from tilestereo.errors import TilestereoError
from tilestereo.runtime.dask import relay
from tilestereo.runtime.executor import Outcome, UnexpectedError, run_batch
from tilestereo.runtime.scratch import release_memory

T = TypeVar("T")
_Loader = Callable[[], Callable[[Any], Any]]

# What a slot tells its driver.
OPENED = "opened"
ALIVE = "alive"  # a long batch makes progress
DONE = "done"  # with the pickled outcome of each part of a batch
ENDED = "ended"
# What it is told, besides a pickled Order.
CLOSE = "close"
_ECHO = "echo"

_KEPT_FUNCTIONS = 16
_POLL_SECONDS = 1
_IDLE_SECONDS = 30  # after which it frees its thread, so that an adaptive cluster can shrink
_TURN_SECONDS = 5  # after which it makes way, between two batches, for other tasks of the worker
_REPORTS_A_STALL = 5
_LEAST_CPU_SHARE = 0.01  # a thread that gets less is only waiting
_TRUSTED_SECONDS = 2  # between two checkpoints; in a longer time the process may have been stopped

_slots: dict[str, "_Slot"] = {}  # of this process, by key


class Part(NamedTuple):
    """The tasks of one work in a batch."""

    work: int  # the driver's number for it
    function: bytes | None  # pickled, unless the slot still has it
    requests: bytes  # a pickled list


class Order(NamedTuple):
    """A batch, as a slot gets it."""

    parts: list[Part]
    seconds: float  # after which the slot starts no more of its tasks, and hands them back
    replaces_stuck: bool


def remember(functions: dict[int, T], work: int, function: T) -> None:
    """Adds a work's function, and drops the oldest. The driver does the same, to know what a slot has."""
    functions[work] = function
    if len(functions) > _KEPT_FUNCTIONS:
        del functions[next(iter(functions))]


def load_function(pickled: bytes) -> Callable[[Any], Any]:
    """Unpickles a work's function."""
    function: Callable[[Any], Any] = pickle.loads(pickled)
    return function


def _portable(error: TilestereoError) -> TilestereoError:
    """Returns an error with its traceback as a note, and without a cause: GDAL's cannot be pickled."""
    bare = type(error)(*error.args)
    bare.add_note("".join(traceback.format_exception(error)))
    return bare


def _run_part(loader: _Loader, requests: bytes, seconds: float) -> tuple[Outcome, bytes]:
    """Returns the outcome of one work's pickled requests, and the same pickled."""
    try:
        outcome = run_batch(loader(), pickle.loads(requests), seconds)
        return outcome, pickle.dumps(outcome._replace(error=outcome.error and _portable(outcome.error)))
    except (Exception, SystemExit, KeyboardInterrupt) as error:  # from pickle, or a library that gives up
        outcome = Outcome([], 0, UnexpectedError(repr(error)))
        return outcome, pickle.dumps(outcome)


def _cpu_clock() -> Callable[[], float]:
    """Returns a clock of the calling thread's CPU time, which other threads can read."""
    if not hasattr(time, "pthread_getcpuclockid"):  # macOS and Windows
        return time.process_time
    return functools.partial(time.clock_gettime, time.pthread_getcpuclockid(threading.get_ident()))


def _deliver(key: str, content: bytes | str) -> None:
    """Hands a message to a slot, unless that has ended. The worker calls it in its loop."""
    if key in _slots:
        _slots[key].receive(content)


class _Slot:
    """The state of a slot. `receive` and `_report_progress` run in the worker's loop."""

    def __init__(self, topic: str, stall: float) -> None:
        self._worker: Any = distributed.get_worker()
        self.key = str(self._worker.get_current_task())
        self._task = self._worker.state.tasks[self.key]
        self._cpu_clock = _cpu_clock()
        self._topic = topic
        self._report_seconds = stall / _REPORTS_A_STALL
        self._orders: queue.SimpleQueue[bytes | None] = queue.SimpleQueue()
        self._functions: dict[int, _Loader] = {}
        self._is_closed = False
        self._echo = threading.Event()
        self._last_checkpoint = time.time()  # a monotonic clock stops in a suspended host
        self._batch_start: float | None = None
        self._last_cpu_seconds = 0.0

    def run(self) -> None:
        """Runs batches until it is closed, has long been idle, or keeps other tasks waiting."""
        loop = self._worker.loop
        self._worker.stream_handlers[relay.NAME] = _deliver
        reports = PeriodicCallback(self._report_progress, 1000 * self._report_seconds)
        loop.add_callback(reports.start)
        self._tell(OPENED)
        opened = time.monotonic()
        try:
            while order := self._next_order():
                self._batch_start = time.time()
                self._tell(DONE, self._run(pickle.loads(order)))
                self._batch_start = None
                if self._others_wait() and time.monotonic() - opened > _TURN_SECONDS:
                    break
        except cancellation.Cancelled:
            pass
        finally:
            loop.add_callback(reports.stop)
            self._tell(ENDED)

    def receive(self, content: bytes | str) -> None:
        """Takes a message."""
        if not isinstance(content, str):
            self._orders.put(content)
        elif content == _ECHO:
            self._echo.set()
        else:
            self._is_closed = True
            self._orders.put(None)

    def _next_order(self) -> bytes | None:
        """Waits for a batch. Returns None if the thread is to be freed instead."""
        for _ in range(round(_IDLE_SECONDS / _POLL_SECONDS)):
            self._checkpoint()
            try:
                return self._orders.get(timeout=_POLL_SECONDS)
            except queue.Empty:
                if self._others_wait():
                    break
        return None

    def _others_wait(self) -> bool:
        """Returns whether the worker has other tasks for this thread, or is paused or retiring."""
        return bool(self._worker.state.ready) or self._worker.status is not distributed.Status.running

    def _run(self, order: Order) -> list[bytes]:
        """Returns the pickled outcomes of a batch's parts, as far as the first that stops short."""
        loaders = [self._loader(part) for part in order.parts]
        outcomes = []
        seconds = order.seconds
        with cancellation.attempting(cancellation.Attempt(self._checkpoint, order.replaces_stuck)):
            for part, loader in zip(order.parts, loaders, strict=True):
                outcome, pickled = _run_part(loader, part.requests, seconds)
                outcomes.append(pickled)
                seconds -= outcome.seconds
                if outcome.error or seconds < 0:
                    break
        return outcomes

    def _loader(self, part: Part) -> _Loader:
        """Returns what gives a part's function, and unpickles it only once."""
        if part.function is not None:
            loader: _Loader = functools.cache(functools.partial(load_function, part.function))
            remember(self._functions, part.work, loader)
        return self._functions[part.work]

    def _checkpoint(self) -> None:
        """Raises Cancelled if the driver has closed the slot, or has gone.

        After a pause that news may still be on its way, so the slot first waits for an echo behind it.
        """
        if time.time() - self._last_checkpoint > min(_TRUSTED_SECONDS, self._report_seconds):
            self._echo.clear()
            self._send(relay.ECHO, content=_ECHO)
            while not (self._is_cancelled() or self._echo.wait(_POLL_SECONDS)):
                pass
        if self._is_cancelled():
            raise cancellation.Cancelled
        self._last_checkpoint = time.time()

    def _is_cancelled(self) -> bool:
        """Returns whether the slot is known to be unwanted."""
        worker_ends = self._worker.status in (distributed.Status.closing, distributed.Status.closed)
        return self._is_closed or worker_ends or self._task.state == "cancelled"

    def _report_progress(self) -> None:
        """Tells the driver if a long batch has passed a checkpoint or has computed since the last look."""
        cpu_seconds = self._cpu_clock()
        has_computed = cpu_seconds - self._last_cpu_seconds > _LEAST_CPU_SHARE * self._report_seconds
        self._last_cpu_seconds = cpu_seconds
        last_look = time.time() - self._report_seconds
        is_long = (self._batch_start or last_look) < last_look
        if is_long and (has_computed or self._last_checkpoint > last_look):
            self._tell(ALIVE)

    def _tell(self, kind: str, content: Any = None) -> None:
        """Sends the driver an event."""
        self._send(relay.TO_DRIVER, topic=self._topic, kind=kind, content=content)

    def _send(self, operation: str, **arguments: Any) -> None:
        """Has the scheduler do one of the relay's operations."""
        message = {"op": operation, "key": self.key, **arguments}
        self._worker.loop.add_callback(self._worker.batched_send, message)


def serve(topic: str, stall: float) -> None:
    """Is the slot's task.

    Args:
        topic: under which the driver gets events.
        stall: the seconds without a report after which the driver gives a batch up.
    """
    slot = _Slot(topic, stall)
    _slots[slot.key] = slot
    try:
        slot.run()
    finally:
        del _slots[slot.key]
        if not _slots:
            release_memory()
