"""What this machine, or the cgroup that this process is in, really has.

Dask looks only at the root of the cgroups, but SLURM and systemd set their limits further down.
"""

import functools
import math
import os
from collections.abc import Iterator
from pathlib import Path

import psutil

_CGROUPS = Path("/sys/fs/cgroup")
_MEMBERSHIP = Path("/proc/self/cgroup")
# The files that hold a limit, by the controller of their cgroup. That of version 2 has no name.
_MEMORY_FILES = {"": ["memory.max"], "memory": ["memory.limit_in_bytes"]}
_QUOTA_FILES = {"": ["cpu.max"], "cpu": ["cpu.cfs_quota_us", "cpu.cfs_period_us"]}
_MOST_THREADS = 8  # they share one interpreter, in which a fifth to a half of a run's time is spent


def _cgroup_limits(names: dict[str, list[str]], membership: Path, root: Path) -> Iterator[list[int]]:
    """Yields the numbers in these files, for this process's cgroup and each one above it that has a limit."""
    if not membership.exists():
        return
    for line in membership.read_text().splitlines():
        _, controllers, group = line.split(":", 2)
        for controller in names.keys() & controllers.split(","):
            for folder in Path(group), *Path(group).parents:
                files = [root / controllers / folder.relative_to("/") / name for name in names[controller]]
                words = [word for file in files if file.exists() for word in file.read_text().split()]
                if words and all(word.isdigit() for word in words):
                    yield [int(word) for word in words]


@functools.cache  # reading the limits would take a quarter of a small call
def usable_memory(membership: Path = _MEMBERSHIP, root: Path = _CGROUPS) -> int:
    """Returns the bytes of memory that this process and its children may use together."""
    limits = [limit for (limit,) in _cgroup_limits(_MEMORY_FILES, membership, root)]
    return min([psutil.virtual_memory().total, *limits])


def usable_cores(membership: Path = _MEMBERSHIP, root: Path = _CGROUPS) -> int:
    """Returns the cores that this process and its children may use."""
    allowed = len(os.sched_getaffinity(0)) if psutil.LINUX else os.cpu_count() or 1
    quotas = [math.ceil(quota / period) for quota, period in _cgroup_limits(_QUOTA_FILES, membership, root)]
    return min([allowed, *quotas])


def usable_threads() -> int:
    """Returns how many threads of this process are worth starting."""
    return min(usable_cores(), _MOST_THREADS)
