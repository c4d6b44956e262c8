"""The driver's end of the connection to Dask's scheduler. Nothing here waits for an answer without limit."""

import contextlib
import inspect
import pickle
import queue
import time
import uuid
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple, TypeAlias

import distributed
from dask.base import annotate
from distributed.client import ClosedClientError

from tilestereo.errors import ClusterError
from tilestereo.runtime.dask import relay
from tilestereo.runtime.dask.calls import Call, make_call

Future: TypeAlias = "distributed.Future[Any]"

POLL_SECONDS = 0.25
_LONGEST_STEP = 4 * POLL_SECONDS  # of a clock: more means that this process, or the scheduler, stood still
_EVENTS_AT_ONCE = 32  # before idle workers are fed again
_RESUME = "give the same command again, and a store goes on where it stopped"


class Event(NamedTuple):
    """A message from the scheduler, or through it from a slot."""

    kind: str
    subject: str  # a worker's address, or a slot's key
    content: Any


@contextlib.contextmanager
def _unless_lost() -> Iterator[None]:
    """Turns Dask's errors for a lost scheduler into a ClusterError."""
    try:
        yield
    except (distributed.CancelledError, ClosedClientError, OSError):
        raise ClusterError(f"the scheduler was lost; {_RESUME}") from None


class Link:
    """Sends messages through the relay, and receives its events.

    Attributes:
        topic: under which this driver gets them.
        now: seconds, which pass only while the scheduler answers. So a worker is never blamed for a silence
            that is the scheduler's, or for a time in which the driver was stopped.
        wanted_workers: what an adaptive cluster is asked for.
    """

    def __init__(self, client: distributed.Client, patience: float) -> None:
        """Installs the relay. The scheduler counts as frozen once it is silent for `patience` seconds."""
        self.topic = f"tilestereo-{uuid.uuid4().hex}"
        self.now = 0.0
        self.wanted_workers = 0
        self._client: Any = client
        self._patience = patience
        self._events: queue.SimpleQueue[tuple[str, str, Any]] = queue.SimpleQueue()
        self._for_slots: list[tuple[str, str, Any]] = []
        self._stream = client.scheduler_comm  # a client that reconnects has lost its futures
        self._silence = 0.0
        self._last_look = time.monotonic()
        self._last_pong = self._last_look
        self._awaits_pong = False
        with _unless_lost():
            self._check_stream()
            self._install_relay()
            client.subscribe_topic(self.topic, self._events.put)
        self._send(relay.FOLLOW, topic=self.topic)
        self._ping()

    def close(self) -> None:
        """Sends what is left to send, and stops the events."""
        with contextlib.suppress(ClusterError), _unless_lost():
            self._check_stream()
            self.flush()
            self._send(relay.LEAVE, topic=self.topic)
            self._client.unsubscribe_topic(self.topic)

    def submit(self, call: bytes, addresses: Mapping[str, str]) -> list[Future]:
        """Makes a future of a pickled call for each key of `addresses`, on the worker that it names."""
        with _unless_lost(), annotate(workers={key: [to] for key, to in addresses.items()}.get):
            return list(self._client.map(make_call, [call] * len(addresses), key=list(addresses)))

    def restart(self, address: str) -> None:
        """Has a worker's nanny kill it and start another. One without a nanny is only sent away."""

        async def restart() -> None:
            options = {"wait_for_workers": False, "on_error": "return", "stimulus_id": self.topic}
            with contextlib.suppress(OSError, RuntimeError):  # the run has ended first
                await self._client.scheduler.restart_workers(workers=[address], **options)

        self._client.loop.add_callback(restart)

    def post(self, address: str, key: str, content: Any) -> None:
        """Keeps a message for a slot until the next `flush`."""
        self._for_slots.append((address, key, content))

    def flush(self) -> None:
        """Sends the messages for slots, all in one."""
        if self._for_slots:
            self._send(relay.TO_SLOTS, messages=self._for_slots)
            self._for_slots = []

    def receive(self, seconds: float) -> list[Event]:
        """Flushes, and returns the events that have come. It waits up to `seconds` for one.

        Raises:
            ClusterError: the scheduler is lost or frozen.
        """
        with _unless_lost():
            self._check_stream()
        self.flush()
        if not self._awaits_pong and time.monotonic() - self._last_pong >= POLL_SECONDS:
            self._ping()
        events = []
        with contextlib.suppress(queue.Empty):
            events.append(Event(*self._events.get(timeout=seconds)))
            while len(events) < _EVENTS_AT_ONCE:
                events.append(Event(*self._events.get_nowait()))
        self._keep_time(events)
        return events

    def _install_relay(self) -> None:
        """Has the scheduler run the relay's source, unless it has the plugin already."""
        names = {"__name__": relay.NAME, "source": inspect.getsource(relay)}
        plugin = pickle.dumps(Call(eval, "exec(source, globals()) or Relay()", names))
        register = self._client.scheduler.register_scheduler_plugin
        try:
            self._client.sync(
                register, plugin=plugin, name=relay.NAME, idempotent=True, callback_timeout=self._patience
            )
        except TimeoutError:
            raise self._frozen() from None

    def _check_stream(self) -> None:
        """Raises OSError if the client has lost the connection that it had at the start."""
        if self._client.status != "running" or self._client.scheduler_comm is not self._stream:
            raise ConnectionError

    def _send(self, operation: str, **arguments: Any) -> None:
        """Has the scheduler do one of the relay's operations."""
        with _unless_lost():
            self._client._send_to_scheduler({"op": operation, **arguments})

    def _ping(self) -> None:
        """Asks the scheduler for a sign of life."""
        self._send(relay.PING, topic=self.topic, workers=self.wanted_workers)
        self._awaits_pong = True

    def _keep_time(self, events: list[Event]) -> None:
        """Moves `now` on if the scheduler has answered, and raises ClusterError if it is long silent."""
        time_now = time.monotonic()
        self._silence = 0 if events else self._silence + min(time_now - self._last_look, _LONGEST_STEP)
        self._last_look = time_now
        if self._silence > self._patience:
            raise self._frozen()
        if any(event.kind == relay.PONG for event in events):
            self.now += min(time_now - self._last_pong, _LONGEST_STEP)
            self._last_pong = time_now
            self._awaits_pong = False

    def _frozen(self) -> ClusterError:
        """Returns the error for a scheduler that does not answer."""
        return ClusterError(f"the scheduler has not answered for {self._patience:g} s; {_RESUME}")
