"""Lets a worker stop a task that the run has given up, before it writes anything more."""

import contextlib
import weakref
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from typing import NamedTuple


class Cancelled(BaseException):
    """The task is no longer wanted. It is no Exception, so that nothing takes it for a failure."""


class Attempt(NamedTuple):
    """What storage must know of the task that runs in this thread."""

    checkpoint: Callable[[], None] = lambda: None  # raises Cancelled if the task is no longer wanted
    replaces_stuck: bool = False  # whether a cancelled attempt may still hold the task's locks


abandoned: weakref.WeakSet[object] = weakref.WeakSet()  # futures of cancelled tasks that hold a thread

_OUTSIDE_A_WORKER = Attempt()
_current = ContextVar("attempt", default=_OUTSIDE_A_WORKER)


@contextlib.contextmanager
def attempting(attempt: Attempt) -> Iterator[None]:
    """Covers the tasks that a worker runs in this thread."""
    token = _current.set(attempt)
    try:
        yield
    finally:
        _current.reset(token)


def checkpoint() -> None:
    """Raises Cancelled if this thread's task is no longer wanted, and otherwise counts as its progress."""
    _current.get().checkpoint()


def replaces_stuck_attempt() -> bool:
    """Returns whether this thread's task is run again because an earlier attempt got stuck."""
    return _current.get().replaces_stuck
