"""Messages between blocks: their change of label window, and whether they have changed enough to count."""

import math
from dataclasses import dataclass

import numpy as np

from tilestereo.arrays import Array


@dataclass(frozen=True)
class Tolerance:
    """How much the messages over a border must change before their receiver is solved again."""

    threshold: float = 0.04  # a message has changed if an entry moves by this share of its largest
    share: float = 0.02  # of the border's messages that may change without effect
    scale: float = 1  # of the threshold, and of the share on the border of one block

    def changed(self, old: Array, new: Array) -> Array:
        """Returns which messages, uint8 (..., labels), have changed, as bool (...).

        The change is relative, since on blank ground faint messages decide.
        """
        higher = np.maximum(old, new)
        change = (higher - np.minimum(old, new)).max(axis=-1)
        return np.asarray(change > self.scale * self.threshold * higher.max(axis=-1))

    def is_exceeded(self, old: Array, new: Array) -> bool:
        """Returns whether enough of the messages over a block's border, uint8 (..., labels), have changed."""
        if np.array_equal(old, new):
            return False
        tolerated = self.scale * self.share * math.prod(new.shape[:-1])
        return int(np.count_nonzero(self.changed(old, new))) > tolerated


def shifted(messages: Array, caps: Array, sender_first: int, first: int, count: int) -> Array:
    """Returns messages in another label window. Labels that the sender lacks get the capped penalty.

    Args:
        messages: uint8 (edges, the sender's labels).
        caps: (edges,), the capped penalty of each edge.
        sender_first: the sender's first label.
        first, count: the receiver's first label, and how many it has.
    """
    offset = first - sender_first
    result = np.repeat(caps.astype(np.uint8)[:, None], count, axis=1)
    start = max(0, -offset)
    stop = min(count, messages.shape[1] - offset)
    if start < stop:
        result[:, start:stop] = messages[:, start + offset : stop + offset]
    return result
