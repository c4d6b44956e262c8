"""What a worker of someone else's cluster is asked before it gets any work."""

from collections.abc import Sequence
from importlib import metadata
from typing import NamedTuple

import dask
import distributed

from tilestereo.identity import VERSION, method_digest
from tilestereo.runtime.dask.calls import make_call, packed
from tilestereo.runtime.dask.executor import Future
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


class WorkerCheck(NamedTuple):
    """The two questions to one worker. They are apart, since another version may not grasp the second."""

    version: Future
    examination: Future

    @classmethod
    def submit(
        cls, client: distributed.Client, address: str, expected: Sequence[Expectation]
    ) -> "WorkerCheck":
        """Asks the worker at an address, ahead of its other tasks."""
        calls = [packed(metadata.version, "tilestereo"), packed(_examine, method_digest(), expected)]
        return cls(*client.map(make_call, calls, key="check", pure=False, workers=[address], priority=1))

    def is_done(self) -> bool:
        """Returns whether both answers have come."""
        return all(answer.done() for answer in self)

    def result(self, timeout: float) -> CheckResult:
        """Returns what the answers say, or raises TimeoutError if the worker has left with them."""
        if self.version.status == "error":
            return CheckResult(problem="tilestereo is not installed there")
        version = self.version.result(timeout=timeout)
        if version != VERSION:
            return CheckResult(problem=f"it has tilestereo {version}, and this run {VERSION}")
        if self.examination.status == "error":
            # Other code may lack the very function that compares the digests.
            return CheckResult(problem=f"it failed its check with {self.examination.exception()!r}")
        checked: CheckResult = self.examination.result(timeout=timeout)
        return checked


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


def _examine(digest: str, expected: Sequence[Expectation]) -> CheckResult:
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
