"""Where a run takes place, and how much memory a worker has there."""

import contextlib
from dataclasses import dataclass
from typing import TYPE_CHECKING

from tilestereo.plan.sizing import MIB, Budget
from tilestereo.scheduling.executor import Executor, InThread
from tilestereo.scheduling.machine import usable_cores, usable_memory
from tilestereo.scheduling.progress import Progress
from tilestereo.settings import Settings

if TYPE_CHECKING:
    from distributed import Client

_DRIVER_BYTES = 400 * MIB


@dataclass(frozen=True)
class Venue:
    budget: Budget
    processes: int = 0  # local worker processes to start
    client: "Client | None" = None  # with neither, the calling thread

    @classmethod
    def calling_thread(cls, settings: Settings) -> "Venue":
        return cls(Budget(_capped(usable_memory(), settings)))

    @classmethod
    def local(cls, settings: Settings, worker_needs: int, tiles: int) -> "Venue":
        """By default a worker a core, but no more than there is work and memory for."""
        shared = max(0, usable_memory() - _DRIVER_BYTES)
        each = _capped(worker_needs, settings)
        processes = settings.workers or max(1, min(usable_cores(), tiles, shared // max(each, 1)))
        return cls(Budget(_capped(shared // processes, settings)), processes)

    @classmethod
    def of_client(cls, settings: Settings, client: "Client") -> "Venue":
        from tilestereo.scheduling import cluster

        budget = cluster.budget_of(client)
        return cls(Budget(_capped(budget.memory, settings), budget.threads), client=client)

    def open(self, progress: Progress) -> contextlib.AbstractContextManager[Executor]:
        if self.client is None and not self.processes:
            return contextlib.nullcontext(InThread())
        from tilestereo.scheduling import cluster, local  # Dask is slow to import

        return (
            cluster.borrowed(self.client)
            if self.client
            else local.local_cluster(self.processes, self.budget.memory, progress.say)
        )


def _capped(memory: int, settings: Settings) -> int:
    return memory if settings.memory is None else min(memory, settings.memory)
