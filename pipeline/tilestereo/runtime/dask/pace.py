"""Keeps a driver from sending faster than the scheduler can pass messages on.

What it cannot send yet stays in its queue, where it makes longer batches, rather than on the way, where it
would only delay every answer. So more workers never mean more messages a second.
"""

import time

BATCH_SECONDS = 0.001  # that are allowed for a batch and its answer, in the driver and in the scheduler
SLOT_SECONDS = 4 * BATCH_SECONDS  # likewise for a slot's future
RETRY_SECONDS = 0.01  # after which to try again what has been held back

_MOST_SAVED_SECONDS = 0.13  # so that a small cluster is never held back


class Pace:
    """A budget of seconds, which grows with the clock."""

    def __init__(self) -> None:
        self._spent_until = time.monotonic() - _MOST_SAVED_SECONDS

    def allows(self, seconds: float) -> bool:
        """Spends so many seconds if they have been saved up, and returns whether they had."""
        now = time.monotonic()
        spent_until = max(self._spent_until, now - _MOST_SAVED_SECONDS) + seconds
        if spent_until > now:
            return False
        self._spent_until = spent_until
        return True
