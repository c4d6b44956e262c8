"""Puts a user's energies on the scale of the kernels, whose costs, penalties and messages are bytes.

One factor serves the whole grid, so that it changes no minimum and depends on no tiling.
"""

import math
from collections.abc import Sequence
from typing import Self

import numpy as np
from pydantic import BaseModel

from tilestereo.arrays import Array
from tilestereo.limits import MAX_PENALTY
from tilestereo.mrf.volume.statistics import Statistics

_MAX_COST = 255
# A pixel has four edges. With penalties up to this, a label whose cost is cut off at _MAX_COST never wins.
_SAFE_PENALTY = (_MAX_COST - 1) // 4
_NO_PENALTY = 1e-100  # stands in for a largest penalty of zero, so that every cost but the lowest is cut off
_VALUES_AT_ONCE = 2**15  # so many stay in the cache while they are scaled
_FEW_UNITS = 2  # rounding to so few changes a penalty by a quarter or more
_LEAST_GAP = 0.5  # units; a cost that is closer to the lowest is rounded to a tie with it


class Quantisation(BaseModel):
    """How the inputs become bytes.

    Attributes:
        penalties: the user's, for a step of 1, 2, ... labels. The last is the cap.
        scale: the units of a byte in one unit of the user's energy.
        is_exact: whether the costs are only multiplied. If not, each pixel's lowest is subtracted first, and
            the products are rounded and cut off at 255.
    """

    penalties: list[float]
    scale: float
    is_exact: bool

    @classmethod
    def choose(cls, penalties: list[float], costs: Statistics, weights: Sequence[Statistics]) -> Self:
        """Returns the finest scale on which every cost that can matter, and every penalty, fits a byte."""
        largest_penalty = penalties[-1] * max((each.highest for each in weights), default=1)
        are_whole = costs.is_whole and all(penalty.is_integer() for penalty in penalties)
        largest = max(costs.highest, largest_penalty, 1)
        if are_whole and costs.lowest >= 0 and largest <= _MAX_COST:
            # A pass halves beliefs, which would wipe out very small numbers.
            return cls(penalties=penalties, scale=_MAX_COST // largest, is_exact=True)
        largest_penalty = max(largest_penalty, _NO_PENALTY)
        without_cutting = _MAX_COST / max(costs.highest - costs.lowest, largest_penalty)
        scale = max(without_cutting, _SAFE_PENALTY / largest_penalty)
        return cls(penalties=penalties, scale=scale, is_exact=False)

    def costs(self, values: Array) -> Array:
        """Returns costs (y, x, label) as uint8. It may return `values` itself."""
        if self.is_exact:
            as_bytes = values.astype(np.uint8, copy=False)
            return as_bytes if self.scale == 1 else as_bytes * np.uint8(self.scale)
        as_bytes = np.empty(values.shape, np.uint8)
        rows = max(1, _VALUES_AT_ONCE // values[0].size)
        for top in range(0, len(values), rows):
            as_bytes[top : top + rows] = self._scaled(values[top : top + rows])
        return as_bytes

    def _scaled(self, values: Array) -> Array:
        """Returns costs (y, x, label) as float64 whole numbers from 0 to 255."""
        lowest = values.min(axis=2, keepdims=True)
        # Large integers lose their differences in a float, but any such difference fits uint64.
        exact_type = np.float64 if values.dtype.kind == "f" else np.uint64
        with np.errstate(over="ignore"):
            above_lowest = np.subtract(values, lowest, dtype=exact_type, casting="unsafe")
            scaled: Array = above_lowest.astype(np.float64, copy=False)
            scaled *= self.scale
        np.minimum(scaled, _MAX_COST, out=scaled)
        np.rint(scaled, out=scaled)
        return scaled

    def edge_kinds(self, weights: Array) -> Array:
        """Returns each edge's row of `penalty_table`, as uint8. That is its cap, on the scale of bytes."""
        caps: Array = np.rint(np.multiply(weights, self.penalties[-1] * self.scale, dtype=np.float64))
        return caps.astype(np.uint8)

    def penalty_table(self) -> Array:
        """Returns `Field.penalties`: a row for each cap from 0 to 255, with the user's proportions."""
        penalties = np.array(self.penalties)
        if len(penalties) == 1:  # the kernels always take a step of one label and a cap
            penalties = penalties.repeat(2)
        proportions = penalties / max(penalties[-1], _NO_PENALTY)
        table: Array = np.rint(np.arange(MAX_PENALTY + 1)[:, None] * proportions)
        return table.astype(np.int16)

    def coarseness_warning(self, costs: Statistics, weights: Sequence[Statistics]) -> str | None:
        """Returns a warning if rounding to bytes leaves little of the usual costs or penalties."""
        unit = f"one unit of the solver is {1 / self.scale:.3g}"
        if not self.is_exact and costs.typical and costs.typical * self.scale < _LEAST_GAP:
            return (
                f"a pixel's lower costs typically differ by {costs.typical:.3g}, but {unit}: "
                "the largest penalty is too high beside them"
            )
        weight = min((each.typical for each in weights if each.typical), default=1)
        smallest = weight * min((penalty for penalty in self.penalties if penalty), default=0)
        units = smallest * self.scale
        if units < _FEW_UNITS and not math.isclose(units, round(units)):
            return (
                f"the smallest step typically costs {smallest:.3g}, but {unit}: "
                "narrow the range of the penalties or of the edge weights"
            )
        return None
