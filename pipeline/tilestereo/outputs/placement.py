"""Where an export, a score or a report is made, and the memory that it takes there."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from tilestereo.runtime.backends import Backend, RunOptions
from tilestereo.runtime.machine import usable_cores, usable_threads
from tilestereo.runtime.progress import Progress
from tilestereo.runtime.resources import MIB
from tilestereo.storage.store.layers import CHUNK

if TYPE_CHECKING:
    from tilestereo.runtime.dask.executor import Client

TASK_MEMORY = 192 * MIB  # at most, for one window
_BASELINE = 256 * MIB  # a worker with its libraries loaded
MOST_PIXELS_WITHOUT_WORKERS = 2**25  # fewer are done before workers would have started


@dataclass(frozen=True)
class Placement:
    """Where the user wants the work done. By default it is the calling thread.

    Attributes:
        options: The workers, their memory, or a cluster.
        client: A running Dask cluster.
        progress: Is told how work on workers goes.
        starts_workers: Whether a store gets threads, or if it is large local workers, unless the options say.
    """

    options: RunOptions = field(default_factory=RunOptions)
    client: "Client | None" = None
    progress: Progress = field(default_factory=lambda: Progress(shown=False))
    starts_workers: bool = False

    def backend(self, pixels: int, preload: Sequence[str]) -> Backend | None:
        """Returns the workers or the threads for so many pixels, or None for the calling thread."""
        options = self.options
        if cluster := Backend.cluster(options, self.client):
            return cluster
        if options.workers is None:
            is_worth_it = self.starts_workers and pixels > MOST_PIXELS_WITHOUT_WORKERS and usable_cores() > 1
        else:
            is_worth_it = options.workers > 1
        has_limit = self.starts_workers and options.memory is not None  # which only a worker is held to
        windows = math.ceil(pixels / CHUNK**2)
        if is_worth_it or has_limit:
            return Backend.local(options, memory_needed(1), windows, preload)
        threads = min(usable_threads(), windows)
        if self.starts_workers and options.workers is None and threads > 1:
            return Backend.on_threads(options, threads)
        return None


def memory_needed(threads: int) -> int:
    """Returns the bytes that a worker needs for a window on each of its threads."""
    return _BASELINE + threads * TASK_MEMORY
