"""Which run may write a store. Not all storage has locks, and workers can outlive their driver.

A look at the owner's file is a lease: it covers a process's writes for a short time, which a run that
takes over waits out before it writes anything itself.
"""

import contextlib
import dataclasses
import functools
import time
import uuid
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from tilestereo import cancellation
from tilestereo.errors import TakenOverError
from tilestereo.storage.nfs import revealed
from tilestereo.storage.paths import Location, write_whole

_FILE_NAME = ".tilestereo.owner"
_FILE_SYSTEM_LEASE_SECONDS = 0.2
_BUCKET_LEASE_SECONDS = 2.0  # there a look is a request


def _current_value(folder: Location) -> str:
    """Returns the token of the run that writes a store, or an empty string if there is none."""
    with contextlib.suppress(FileNotFoundError):
        return revealed(folder / _FILE_NAME).read_bytes().decode(errors="replace")
    return ""


@dataclass(frozen=True)
class FencingToken:
    """A run's right to write. The run is a candidate until it takes the store over."""

    folder: Location
    value: str  # values sort by the time at which their runs began
    predecessor: str | None  # the value that a candidate found, and may replace whatever the clocks say

    @classmethod
    def candidate(cls, folder: Location) -> Self:
        """Makes the token of a run that begins now."""
        return cls(folder, f"{time.time_ns():020}-{uuid.uuid4().hex}", _current_value(folder))

    @property
    def lease_seconds(self) -> float:
        """For how long one look at the owner's file covers writes."""
        return _FILE_SYSTEM_LEASE_SECONDS if isinstance(self.folder, Path) else _BUCKET_LEASE_SECONDS

    def check_lease(self) -> None:
        """Does what `check` does, unless this process still has a lease. It comes before every write."""
        cancellation.checkpoint()
        _check_once(self, time.time() // self.lease_seconds)  # a monotonic clock stops in a suspended host

    def check(self) -> None:
        """Raises TakenOverError if a newer run holds the store."""
        self._refuse_newer(_current_value(self.folder))

    def _refuse_newer(self, current: str) -> None:
        """Raises TakenOverError if the value in the owner's file is that of a newer run."""
        if current in (self.value, self.predecessor):
            return
        is_candidate = self.predecessor is not None
        if not (is_candidate and current < self.value):
            raise TakenOverError(f"another run has taken over {self.folder}, so this one has stopped")

    def has_taken_over(self) -> bool:
        """Returns whether this run holds the store."""
        return _current_value(self.folder) == self.value

    def take_over(self) -> Self:
        """Fences every older run out, and returns the token with which this one writes from now on."""
        owner = _current_value(self.folder)
        self._refuse_newer(owner)
        write_whole(self.folder / _FILE_NAME, [self.value.encode()])
        if owner:  # its workers may be alive even if its driver is not
            time.sleep(self.lease_seconds)
        return dataclasses.replace(self, predecessor=None)

    def release(self) -> None:
        """Removes the token from the store, once the run has ended."""
        self.check()
        (self.folder / _FILE_NAME).unlink(missing_ok=True)


@functools.lru_cache(maxsize=64)
def _check_once(token: FencingToken, period: float) -> None:
    """Checks a token, unless it has passed in this period of the clock."""
    token.check()
