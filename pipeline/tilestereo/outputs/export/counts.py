"""What an export counts in each window, and judges once it has seen them all."""

import dataclasses
import math
from dataclasses import dataclass


@dataclass
class Counts:
    """Numbers of pixels, which add up over windows.

    Attributes:
        kept: Those that have a value, and pass the masks.
        in_front: Those whose rays meet in front of the cameras.
        behind: Those whose rays meet behind them.
        far_behind: Those of them that noise does not explain.
        outside: Those that are kept, but whose value a PNG cannot hold.
        measured: For a PNG, those that are kept and have no flag.
        measured_outside: Those of them that it cannot hold.
        lowest: For a PNG, the lowest value.
        highest: The highest.
    """

    kept: int = 0
    in_front: int = 0
    behind: int = 0
    far_behind: int = 0
    outside: int = 0
    measured: int = 0
    measured_outside: int = 0
    lowest: float = math.inf
    highest: float = -math.inf

    def __add__(self, other: "Counts") -> "Counts":
        pairs = zip(dataclasses.astuple(self), dataclasses.astuple(other), strict=True)
        total = Counts(*(one + another for one, another in pairs))
        total.lowest = min(self.lowest, other.lowest)
        total.highest = max(self.highest, other.highest)
        return total
