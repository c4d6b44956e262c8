"""The memory and the disk that stages project, and that workers have."""

import math
from dataclasses import dataclass

MIB = 2**20
GIB = 2**30
# A worker with its libraries and kernels, what its allocator holds back, and the least cache of scratch.
BASELINE = 400 * MIB
_LEAST_TASK_MEMORY = 24 * MIB  # for tables, samples and strips of rows, which do not shrink with the tile


@dataclass(frozen=True)
class Budget:
    """What one worker process has."""

    memory: int  # bytes, which its threads share
    threads: int = 1


@dataclass
class Resources:
    """What one stage projects. Every figure is an upper bound."""

    task_memory: int  # bytes that its largest task allocates at once
    scratch_bytes: int = 0  # that stay until the run ends
    temporary_bytes: int = 0  # further scratch data, which is gone when the stage ends
    scratch_files: int = 0

    def __post_init__(self) -> None:
        self.task_memory = max(self.task_memory, _LEAST_TASK_MEMORY)


@dataclass(frozen=True)
class Projection:
    """The peaks of a whole run."""

    task_memory: int
    scratch_bytes: int
    scratch_files: int
    store_bytes: int  # before compression
    store_files: int

    def memory(self, threads: int = 1) -> int:
        """Returns the bytes that a worker needs to run a task on each of its threads."""
        return BASELINE + threads * self.task_memory


def size_text(size: float) -> str:
    """Returns a number of bytes, rounded up, in a form that --memory takes."""
    if size < 10 * GIB:
        return f"{math.ceil(size / MIB)}MiB"
    return f"{math.ceil(size / GIB)}GiB"
