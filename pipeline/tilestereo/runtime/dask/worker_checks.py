"""What a worker of someone else's cluster is asked before it gets any work."""

import functools
from collections.abc import Sequence
from typing import NamedTuple

import dask
import distributed

from tilestereo.identity import method_digest
from tilestereo.runtime.executor import Task, Work
from tilestereo.runtime.machine import usable_memory
from tilestereo.runtime.resources import Budget
from tilestereo.runtime.scratch import note_own_budget
from tilestereo.storage.probes import VisibilityProbe


class Expectation(NamedTuple):
    """A probe, and what it gave in the driver."""

    probe: VisibilityProbe
    value: object


class CheckResult(NamedTuple):
    """What the check says of a worker."""

    memory: int = 0  # bytes that it may use
    problem: str | None = None  # why it cannot do the job


def check_task(expected: Sequence[Expectation]) -> Task:
    """Returns the task whose result is a worker's `CheckResult`."""
    digest = method_digest()
    return Task(Work(functools.partial(_examine, expected), lambda _: digest, lambda _: "its check"), 0)


def _usable_bytes() -> int:
    """Returns the memory that this worker's tasks may use.

    Dask pauses or kills a worker short of its limit, and one paused on its workspace never goes on.
    """
    limit = distributed.get_worker().memory_manager.memory_limit
    if not limit:
        return usable_memory()
    shares = [dask.config.get(f"distributed.worker.memory.{step}") for step in ("pause", "terminate")]
    share = min(filter(None, [1, *shares]))
    return min(int(limit * share), usable_memory())


def _examine(expected: Sequence[Expectation], digest: str) -> CheckResult:
    """Checks, on a worker, that it has the driver's method and sees what the driver sees."""
    if method_digest() != digest:
        return CheckResult(problem="its tilestereo has the same version but other code or weights")
    for probe, value in expected:
        try:
            if probe.look() != value:
                return CheckResult(problem=f"it does not see the same {probe.what}")
        except FileNotFoundError:
            return CheckResult(problem=f"it does not see the {probe.what}")
        except Exception as error:
            cause = getattr(error, "strerror", None) or error
            return CheckResult(problem=f"it cannot use the {probe.what} ({cause})")
    budget = Budget(_usable_bytes(), distributed.get_worker().state.nthreads)
    note_own_budget(budget)
    return CheckResult(memory=budget.memory)
