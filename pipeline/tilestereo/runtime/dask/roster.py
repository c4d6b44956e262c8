"""The workers that a driver knows and their slots, sorted by what each may be given."""

import enum
from collections import deque
from dataclasses import dataclass, field
from typing import TypeVar

from tilestereo.runtime.dask.batches import Batch
from tilestereo.runtime.dask.link import Future

T = TypeVar("T")

_LONGEST_TO_QUEUE_BEHIND = 5  # seconds: after a longer batch, the wait for the next does not matter


class Status(enum.Enum):
    """Whether a worker may get tasks."""

    UNCHECKED = enum.auto()
    CHECKING = enum.auto()
    ADMITTED = enum.auto()
    REFUSED = enum.auto()


@dataclass(eq=False)
class Worker:
    """A worker that is present."""

    address: str
    name: str
    threads: int
    memory_limit: int | None  # Dask's, in bytes
    status: Status = Status.REFUSED  # which counts for nothing, until the roster sets another
    since: float = 0  # when it was last taken for unchecked, by the link's clock
    memory: int = 0  # the bytes that its check has found it to have
    slots: list["Slot"] = field(default_factory=list)  # that hold a thread, or wait for one

    @property
    def stuck_threads(self) -> int:
        """How many of its threads are stuck, or do not answer."""
        return sum(slot.is_stuck for slot in self.slots)

    def __str__(self) -> str:
        name = "" if self.name == self.address else f"{self.name} "
        return f"the worker {name}at {self.address}"


@dataclass(eq=False)
class Slot:
    """One thread of a worker."""

    key: str
    worker: Worker
    future: Future
    heard: float  # when it last showed progress, by the link's clock
    is_open: bool = False
    is_closed: bool = False  # by the driver. It holds its thread until it has ended.
    is_stuck: bool = False
    batches: deque[Batch] = field(default_factory=deque)  # the first one runs
    functions: dict[int, None] = field(default_factory=dict)  # the works whose functions it has


class Roster:
    """Sets that are kept up to date, so that no batch costs a search. A dictionary is an ordered set here.

    Attributes:
        threads: of the workers that are not refused.
        ailing: the workers that have a stuck thread, and are not refused.
        with_room: those that may get tasks, and have a thread without a slot.
        to_reach: those that are unchecked, and have no slot to be checked in.
        idle: the slots that may get a batch now, the longest idle first.
        nearly_idle: those that may get one to follow the one that they run.
        to_check: the idle slots of unchecked workers.
        busy: the slots that hold a batch.
    """

    def __init__(self) -> None:
        self.threads = 0
        self.ailing: dict[Worker, None] = {}
        self.with_room: dict[Worker, None] = {}
        self.to_reach: dict[Worker, None] = {}
        self.idle: dict[Slot, None] = {}
        self.nearly_idle: dict[Slot, None] = {}
        self.to_check: dict[Slot, None] = {}
        self.busy: dict[Slot, None] = {}
        self._healthy: dict[Worker, None] = {}  # admitted, and not ailing

    @property
    def has_worker(self) -> bool:
        """Whether an admitted worker has a thread that is not stuck."""
        admitted = (worker for worker in self.ailing if worker.status is Status.ADMITTED)
        return bool(self._healthy) or any(worker.stuck_threads < worker.threads for worker in admitted)

    def has_other_than(self, worker: Worker) -> bool:
        """Returns whether another worker is admitted, and not stuck."""
        return any(other is not worker for other in self._healthy)

    def set_status(self, worker: Worker, status: Status) -> None:
        """Says whether a worker may have tasks from now on."""
        self.threads += worker.threads * ((worker.status is Status.REFUSED) - (status is Status.REFUSED))
        worker.status = status
        self.sort_worker(worker)

    def sort_worker(self, worker: Worker) -> None:
        """Puts a worker and its slots in the sets where they now belong."""
        had_healthy = bool(self._healthy)
        _include(self.ailing, worker, worker.status is not Status.REFUSED and worker.stuck_threads > 0)
        _include(self._healthy, worker, worker.status is Status.ADMITTED and worker not in self.ailing)
        others = () if had_healthy == bool(self._healthy) else self.ailing
        for each in worker, *others:
            has_room = self._is_trusted(each) and len(each.slots) < each.threads
            lacks_slot = all(slot.is_closed for slot in each.slots)
            _include(self.with_room, each, has_room and each.status is Status.ADMITTED)
            _include(self.to_reach, each, has_room and lacks_slot and each.status is Status.UNCHECKED)
            for slot in each.slots:
                self.sort_slot(slot)

    def sort_slot(self, slot: Slot) -> None:
        """Puts a slot in the sets where it now belongs."""
        status = slot.worker.status
        is_usable = slot.is_open and not slot.is_closed and self._is_trusted(slot.worker)
        may_work = is_usable and status is Status.ADMITTED
        ends_soon = len(slot.batches) == 1 and slot.batches[0].seconds < _LONGEST_TO_QUEUE_BEHIND
        _include(self.busy, slot, bool(slot.batches))
        _include(self.idle, slot, may_work and not slot.batches)
        _include(self.nearly_idle, slot, may_work and ends_soon)
        _include(self.to_check, slot, is_usable and status is Status.UNCHECKED and not slot.batches)

    def _is_trusted(self, worker: Worker) -> bool:
        """Returns whether a worker may be given anything: an ailing one only for lack of any other."""
        return not (worker in self.ailing and self._healthy)


def _include(members: dict[T, None], member: T, belongs: bool) -> None:
    """Adds a member to an ordered set, or removes it."""
    if belongs:
        members[member] = None
    else:
        members.pop(member, None)
