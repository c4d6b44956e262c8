"""A plugin of Dask's scheduler, which passes messages between a driver and its slots on the workers.

They go over the streams that Dask has open anyway, at a tenth of the cost of a future. The scheduler may lack
tilestereo, so it is sent this file's source, which imports nothing of ours. The plugin stays there.
"""

from typing import Any

import distributed

NAME = "tilestereo-relay-1"  # a changed protocol needs a new one, since runs of any version share a scheduler

# The operations of the scheduler. A worker's one operation is NAME.
FOLLOW = f"{NAME}-follow"
LEAVE = f"{NAME}-leave"
PING = f"{NAME}-ping"
TO_SLOTS = f"{NAME}-to-slots"
TO_DRIVER = f"{NAME}-to-driver"
ECHO = f"{NAME}-echo"

# The events that a driver gets from the scheduler itself. An event is (kind, subject, content).
JOINED = "joined"
LEFT = "left"
PONG = "pong"


class Relay(distributed.SchedulerPlugin):
    """Passes messages on, tells each driver of workers that come and go, and asks for more of them."""

    name = NAME

    def start(self, scheduler: Any) -> None:  # type: ignore[override]
        """Adds the operations to the scheduler."""
        self._scheduler = scheduler
        self._clients: dict[str, str] = {}  # by the topic under which each driver gets its events
        self._wanted: dict[str, int] = {}  # workers, likewise
        self._listening: set[str] = set()  # any other worker would break at an operation that it lacks
        scheduler.stream_handlers |= {
            FOLLOW: self._follow,
            LEAVE: self._leave,
            PING: self._ping,
            TO_SLOTS: self._to_slots,
            TO_DRIVER: self._to_driver,
            ECHO: self._echo,
        }
        # An adaptive cluster cannot see the tasks that wait in a driver.
        self._own_target = scheduler.adaptive_target
        scheduler.adaptive_target = self._adaptive_target
        scheduler.handlers["adaptive_target"] = self._adaptive_target

    def add_worker(self, scheduler: Any, worker: str) -> None:
        """Is called by the scheduler."""
        for topic in self._clients:
            self._introduce(topic, worker)

    def remove_worker(self, scheduler: Any, worker: str, **_: Any) -> None:
        """Is called by the scheduler."""
        self._listening.discard(worker)
        for topic in self._clients:
            self._tell(topic, LEFT, worker)

    def remove_client(self, scheduler: Any, client: str) -> None:
        """Is called by the scheduler."""
        for topic in [topic for topic, owner in self._clients.items() if owner == client]:
            self._leave(client, topic)

    def _adaptive_target(self, target_duration: float | None = None) -> int:
        """Returns the workers that the cluster should have."""
        return max(int(self._own_target(target_duration)), sum(self._wanted.values()))

    def _tell(self, topic: str, kind: str, subject: str = "", content: Any = None) -> None:
        """Sends an event to a driver, unless it has left."""
        message = {"op": "event", "topic": topic, "event": (kind, subject, content)}
        self._scheduler.client_send(self._clients.get(topic), message)

    def _introduce(self, topic: str, address: str) -> None:
        """Tells a driver a worker's name, threads and memory limit."""
        worker = self._scheduler.workers[address]
        self._tell(topic, JOINED, address, (str(worker.name), worker.nthreads, worker.memory_limit))

    def _follow(self, client: str, topic: str) -> None:
        """Tells a new driver of all the workers, and from now on of every change."""
        self._clients[topic] = client
        for address in self._scheduler.workers:
            self._introduce(topic, address)

    def _leave(self, client: str, topic: str) -> None:
        """Forgets a driver."""
        self._clients.pop(topic, None)
        self._wanted.pop(topic, None)

    def _ping(self, client: str, topic: str, workers: int) -> None:
        """Notes how many workers a driver could use, and answers."""
        self._wanted[topic] = workers
        self._tell(topic, PONG)

    def _to_slots(self, client: str, messages: list[tuple[str, str, Any]]) -> None:
        """Passes on messages, each with its worker's address and its slot's key."""
        for address, key, content in messages:
            if address in self._listening:
                self._scheduler.worker_send(address, {"op": NAME, "key": key, "content": content})

    def _to_driver(self, worker: str, topic: str, kind: str, key: str, content: Any) -> None:
        """Passes on a slot's message."""
        self._listening.add(worker)
        self._tell(topic, kind, key, content)

    def _echo(self, worker: str, key: str, content: Any) -> None:
        """Sends a slot's message back to it, behind all that is on its way there."""
        self._to_slots("", [(worker, key, content)])
