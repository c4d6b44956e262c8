"""Where a run takes place, and how much memory a worker has there."""

import contextlib
import dataclasses
import os
import sys
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import TYPE_CHECKING

from tilestereo.errors import InputError
from tilestereo.runtime.executor import Executor, SerialExecutor, Waits
from tilestereo.runtime.machine import usable_cores, usable_memory
from tilestereo.runtime.progress import Progress
from tilestereo.runtime.resources import MIB, Budget
from tilestereo.runtime.threads import ThreadExecutor
from tilestereo.storage.paths import check_writable_kind, local_path, location

if TYPE_CHECKING:
    from distributed import Client

OpenExecutor = contextlib.AbstractContextManager[Executor]

_DRIVER_BYTES = 400 * MIB


@dataclass(frozen=True)
class RunOptions:
    """Where a run is done. None of it is part of the run's identity."""

    workers: int | None = None  # local processes
    memory: int | None = None  # bytes for each worker
    scratch: str | None = None  # a folder for scratch data, in place of the store
    scheduler: str | None = None  # the address of a running Dask scheduler
    scheduler_file: str | None = None
    slurm: int | None = None  # worker jobs to submit
    wait: float = Waits().worker
    stall: float = Waits().stall

    @property
    def waits(self) -> Waits:
        """How patient the run is with a cluster."""
        return Waits(self.wait, self.stall)

    def check_scratch(self) -> None:
        """Raises InputError for a local scratch folder that is missing or not writable."""
        if self.scratch is None:
            return
        folder = location(self.scratch)
        check_writable_kind(folder)
        if not isinstance(folder, Path):
            return
        if not folder.is_dir():
            raise InputError(f"the scratch folder {folder} does not exist")
        if not os.access(folder, os.W_OK):
            raise InputError(f"the scratch folder {folder} is not writable")

    def capped(self, memory: int) -> int:
        """Returns `memory`, or the limit for a worker if that is lower."""
        return memory if self.memory is None else min(memory, self.memory)


@dataclass(frozen=True)
class Backend:
    """A way to get an executor. Dask is slow to import, so that waits until a backend is opened."""

    budget: Budget  # at most; on a cluster, the executor knows what the workers really have
    open: Callable[[Progress], OpenExecutor]
    processes: int = 0  # of local workers
    shares_memory: bool = False  # whether its tasks run in this process

    @property
    def remark(self) -> str:
        """The end of a line that announces work, such as ", 2 workers"."""
        if not self.processes:
            return ""
        return ", 1 worker" if self.processes == 1 else f", {self.processes} workers"

    @classmethod
    def calling_thread(cls, options: RunOptions) -> "Backend":
        """Returns the backend without workers."""
        return cls(
            Budget(options.capped(usable_memory())),
            lambda _: contextlib.nullcontext(SerialExecutor()),
            shares_memory=True,
        )

    @classmethod
    def on_threads(cls, options: RunOptions, threads: int) -> "Backend":
        """Returns the backend of so many threads of this process, which serve every run that opens it."""
        alone = cls.calling_thread(options)
        if threads == 1:
            return alone
        return alone.sharing(ThreadExecutor(threads, alone.budget.memory))

    @classmethod
    def local(
        cls, options: RunOptions, worker_needs: int, tasks: int, preload: Sequence[str] = ()
    ) -> "Backend":
        """Returns worker processes on this machine.

        Args:
            options: without `workers` there is one for each core, as far as there is work and memory.
            worker_needs: the bytes that one worker is projected to need.
            tasks: how many can run at once.
            preload: modules that a worker imports, and whose cached kernels it loads, while it starts.
        """
        shared = max(0, usable_memory() - _DRIVER_BYTES)
        affordable = shared // max(options.capped(worker_needs), 1)
        processes = options.workers or max(1, min(usable_cores(), tasks, affordable))
        memory = options.capped(shared // processes)

        def open_executor(progress: Progress) -> OpenExecutor:
            from tilestereo.runtime.dask.local import local_cluster

            return local_cluster(processes, memory, progress, options.waits, preload)

        return cls(Budget(memory), open_executor, processes)

    @classmethod
    def cluster(cls, options: RunOptions, client: "Client | None" = None) -> "Backend | None":
        """Returns the cluster that the user named, if any."""
        if client is not None and not hasattr(client, "submit"):
            raise InputError(f"client must be a distributed.Client, not {type(client).__name__}")
        if getattr(client, "status", None) in ("closing", "closed"):
            raise InputError("the client has been closed: give a distributed.Client that is still open")
        ways = {
            "client": client,
            "--scheduler": options.scheduler,
            "--scheduler-file": options.scheduler_file,
            "--slurm": options.slurm,
        }
        named = [way for way, value in ways.items() if value is not None]
        if not named:
            return None
        if len(named) > 1:
            raise InputError(f"{named[0]} and {named[1]} each name a cluster: give one of them")

        def open_executor(progress: Progress) -> OpenExecutor:
            from tilestereo.runtime.dask import remote, slurm

            if (options.workers or 1) > 1:
                progress.say(f"warning: --workers has no effect with {named[0]}", always=True)
            if client is not None:
                return remote.borrowed(client, progress, options.waits)
            if options.slurm:
                return slurm.slurm_cluster(options.slurm, progress, options.waits)
            address = options.scheduler
            if not address:
                address = remote.address_in(local_path(options.scheduler_file or ""), progress, options.wait)
            return remote.connected(address, progress, options.waits)

        return cls(Budget(options.capped(sys.maxsize)), open_executor)

    def sharing(self, executor: Executor) -> "Backend":
        """Returns this backend while it is open, for runs that leave it open."""
        return dataclasses.replace(self, open=lambda _: contextlib.nullcontext(executor))
