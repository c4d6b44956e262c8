"""Follows a cluster's workers, opens and closes slots on them, and notices those that die or get stuck."""

import enum
import itertools
import operator
import pickle
import pkgutil
import uuid
from collections.abc import Iterable
from typing import NamedTuple, Protocol

from tilestereo.identity import VERSION
from tilestereo.runtime.dask import pace, relay, serving
from tilestereo.runtime.dask.batches import Batch
from tilestereo.runtime.dask.calls import Call
from tilestereo.runtime.dask.link import Event, Link
from tilestereo.runtime.dask.roster import Roster, Slot, Status, Worker
from tilestereo.runtime.executor import Outcome

_SLOTS_AT_ONCE = 16  # each submission costs the scheduler as much as several futures


class Fate(enum.Enum):
    """Why a batch has come back."""

    DONE = enum.auto()
    NOT_BEGUN = enum.auto()  # or cancelled through no fault of its own
    DIED = enum.auto()  # its worker did, while it ran
    STUCK = enum.auto()


class Returned(NamedTuple):
    """A batch that no slot holds any more."""

    batch: Batch
    worker: Worker
    fate: Fate
    pickled: Iterable[bytes] = ()

    def outcomes(self) -> list[Outcome]:
        """Returns the outcome for each of the batch's works, as far as the slot came."""
        return [pickle.loads(each) for each in self.pickled]


class Observer(Protocol):
    """Is told what happens to workers."""

    status_of_newcomers: Status

    def left(self, worker: Worker) -> None:
        """A worker has died or left."""

    def stuck(self, worker: Worker, batch: Batch | None) -> None:
        """A worker has made no progress with a batch, or without one has not answered."""

    def unable(self, worker: Worker, problem: str) -> None:
        """A worker cannot run a slot."""


def _slot_call(topic: str, stall: float) -> bytes:
    """Returns the pickled call of a slot. Another version raises a KeyError with its number instead."""
    own_version = Call(pkgutil.resolve_name, "tilestereo:__version__")
    same_version = Call(operator.getitem, {VERSION: None}, own_version)
    return pickle.dumps([same_version, Call(serving.serve, topic, stall)])


def _problem(error: BaseException) -> str:
    """Returns why a worker cannot run a slot, from the error of `_slot_call`."""
    if isinstance(error, KeyError):
        return f"it has tilestereo {error.args[0]}, and this run {VERSION}"
    if isinstance(error, ModuleNotFoundError) and error.name == "tilestereo":
        return "tilestereo is not installed there"
    return f"it failed its check with {error!r}"


class Pool:
    """The driver's view of a cluster.

    Attributes:
        workers: by address.
        roster: what each of them, and each slot, may be given.
    """

    def __init__(self, link: Link, stall: float, observer: Observer) -> None:
        self.workers: dict[str, Worker] = {}
        self.roster = Roster()
        self._pace = pace.Pace()
        self._link = link
        self._stall = stall
        self._observer = observer
        self._slots: dict[str, Slot] = {}
        self._awaited: set[Slot] = set()  # to open, or to end
        self._returned: list[Returned] = []

    def set_status(self, worker: Worker, status: Status) -> None:
        """Says whether a worker may have tasks from now on."""
        if status is Status.UNCHECKED:
            worker.since = self._link.now
        self.roster.set_status(worker, status)

    def open_for(self, tasks: int) -> None:
        """Asks for some slots for so many waiting tasks, as far as workers have threads without one."""
        # Slots that are opening do not count, since their workers may be busy with others' tasks.
        threads = (
            worker for worker in self.roster.with_room for _ in range(worker.threads - len(worker.slots))
        )
        self._open(itertools.islice(threads, tasks))

    def open_for_checks(self) -> None:
        """Asks for a slot on some of the unchecked workers that have none."""
        self._open(self.roster.to_reach)

    def may_send(self) -> bool:
        """Returns whether the pace allows one more batch, which then counts against it."""
        return self._pace.allows(pace.BATCH_SECONDS)

    def send(self, slot: Slot, batch: Batch, order: bytes) -> None:
        """Gives a slot a batch."""
        if not slot.batches:
            slot.heard = self._link.now
        slot.batches.append(batch)
        self._link.post(slot.worker.address, slot.key, order)
        self.roster.sort_slot(slot)

    def close(self, slots: Iterable[Slot], fate: Fate = Fate.NOT_BEGUN) -> None:
        """Cancels these slots. `fate` is that of the batches that they run."""
        for slot in list(slots):
            if not slot.is_open:
                self._forget(slot, fate)
            elif not slot.is_closed:
                slot.heard = self._link.now
                self._awaited.add(slot)
                self._link.post(slot.worker.address, slot.key, serving.CLOSE)
                self._take_back(slot, fate)

    def has_ended(self, slot: Slot) -> bool:
        """Returns whether a slot no longer holds a thread."""
        return slot.key not in self._slots

    def release(self) -> None:
        """Frees all the threads, without waiting for any."""
        for slot in self._slots.values():
            self._link.post(slot.worker.address, slot.key, serving.CLOSE)
            slot.future.release()

    def poll(self, seconds: float) -> list[Returned]:
        """Waits up to `seconds` for the cluster's news, and returns the batches that have come back."""
        for event in self._link.receive(0 if self._returned else seconds):
            if event.subject in self._slots:
                self._hear(self._slots[event.subject], event)
            elif event.kind == relay.PONG:
                self._look_for_trouble()
            elif event.kind == relay.JOINED and event.subject not in self.workers:
                self.workers[event.subject] = Worker(event.subject, *event.content)
                self.set_status(self.workers[event.subject], self._observer.status_of_newcomers)
            elif event.kind == relay.LEFT and event.subject in self.workers:
                self._remove(self.workers.pop(event.subject))
        returned = self._returned
        self._returned = []
        return returned

    def _open(self, workers: Iterable[Worker]) -> None:
        """Asks for one more slot on each of the first of these workers, if the pace allows."""
        chosen = list(itertools.islice(workers, _SLOTS_AT_ONCE))
        if not (chosen and self._pace.allows(pace.SLOT_SECONDS * len(chosen))):
            return
        by_key = {f"tilestereo-{uuid.uuid4().hex}": worker for worker in chosen}
        addresses = {key: worker.address for key, worker in by_key.items()}
        futures = self._link.submit(_slot_call(self._link.topic, self._stall), addresses)
        for (key, worker), future in zip(by_key.items(), futures, strict=True):
            slot = Slot(key, worker, future, self._link.now)
            self._slots[key] = slot
            self._awaited.add(slot)
            worker.slots.append(slot)
            self.roster.sort_worker(worker)

    def _hear(self, slot: Slot, event: Event) -> None:
        """Takes a slot's message. A closed one's results and errors are dropped."""
        slot.heard = self._link.now
        if event.kind == serving.ENDED:
            self._forget(slot, Fate.NOT_BEGUN)
        elif event.kind == serving.OPENED:
            slot.is_open = True
            slot.is_stuck = False
            self._awaited.discard(slot)
            self.roster.sort_worker(slot.worker)
        elif event.kind == serving.DONE and not slot.is_closed:
            self._returned.append(Returned(slot.batches.popleft(), slot.worker, Fate.DONE, event.content))
            self.roster.sort_slot(slot)

    def _look_for_trouble(self) -> None:
        """Finds the slots that have failed to open, or have been silent for too long."""
        now = self._link.now
        for slot in list(self._awaited):
            if slot.future.status == "error" and not self.has_ended(slot):
                problem = _problem(slot.future.exception())
                self._forget(slot, Fate.NOT_BEGUN)
                self._observer.unable(slot.worker, problem)
            elif slot.future.status == "cancelled":
                self._forget(slot, Fate.NOT_BEGUN)
            elif not slot.is_stuck and now - slot.heard > self._stall:
                self._mark_stuck(slot, None)
        for slot in [slot for slot in self.roster.busy if now - slot.heard > slot.batches[0].patience]:
            batch = slot.batches[0]
            self.close([slot], Fate.STUCK)
            self._mark_stuck(slot, batch)

    def _mark_stuck(self, slot: Slot, batch: Batch | None) -> None:
        """Keeps work from a slot's worker, until the slot opens or ends after all."""
        is_news = batch is not None or not slot.worker.stuck_threads
        slot.is_stuck = True
        self.roster.sort_worker(slot.worker)
        if is_news:
            self._observer.stuck(slot.worker, batch)

    def _remove(self, worker: Worker) -> None:
        """Forgets a worker that has gone."""
        self._observer.left(worker)
        for slot in list(worker.slots):
            self._forget(slot, Fate.DIED)
        self.set_status(worker, Status.REFUSED)

    def _forget(self, slot: Slot, fate: Fate) -> None:
        """Forgets a slot that holds no thread."""
        if self._slots.pop(slot.key, None):
            slot.future.release()
            slot.worker.slots.remove(slot)
            self._awaited.discard(slot)
            self._take_back(slot, fate)

    def _take_back(self, slot: Slot, fate: Fate) -> None:
        """Marks a slot as closed, and returns its batches. `fate` is that of the one that it was running."""
        slot.is_closed = True
        while slot.batches:
            self._returned.append(Returned(slot.batches.popleft(), slot.worker, fate))
            fate = Fate.NOT_BEGUN
        self.roster.sort_slot(slot)
        self.roster.sort_worker(slot.worker)
