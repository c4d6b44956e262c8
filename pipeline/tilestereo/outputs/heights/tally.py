"""The errors of a surface model against a reference, added up window by window."""

import math
from typing import Any

import numpy as np

from tilestereo.arrays import Array
from tilestereo.outputs.heights.registration import TOLERANCE

# The median comes from a histogram over the bits of the float32 errors, less these last ones. So it needs
# no limit on the errors, and is at most 0.05 % too low.
_DROPPED_BITS = 12
_BINS = 2 ** (31 - _DROPPED_BITS)


class HeightTally:
    """Running counts and sums of errors in height.

    Attributes:
        cells: The scored cells: those where the reference has a height.
        with_height: Those of them where the model has one too.
    """

    def __init__(self) -> None:
        self.cells = 0
        self.with_height = 0
        self._right = 0
        self._with_sigma = 0
        self._within_two_sigma = 0
        self._sums: list[tuple[float, float, float]] = []  # each window's: signed, absolute and squared
        # The histogram's bins that are not empty, which are few, and their counts.
        self._bins = np.zeros(0, np.int32)
        self._counts = np.zeros(0, np.int64)

    def _count(self, bins: Array, counts: Array) -> None:
        """Adds counts to distinct bins of the histogram."""
        histogram = np.zeros(_BINS, np.int64)
        histogram[self._bins] = self._counts
        histogram[bins] += counts
        self._bins = np.flatnonzero(histogram).astype(np.int32)
        self._counts = histogram[self._bins]

    def merge(self, other: "HeightTally") -> None:
        """Adds another's windows. The scores do not depend on the order."""
        self.cells += other.cells
        self.with_height += other.with_height
        self._right += other._right
        self._with_sigma += other._with_sigma
        self._within_two_sigma += other._within_two_sigma
        self._sums += other._sums
        self._count(other._bins, other._counts)

    def add(self, model: Array, reference: Array, sigma: Array | None = None) -> "HeightTally":
        """Adds one window, and returns this tally.

        The arrays have one shape, and are in metres, with NaN for no value. `sigma` is the model's.
        """
        self.cells += int(np.count_nonzero(np.isfinite(reference)))
        has_both = np.isfinite(model) & np.isfinite(reference)
        signed = model[has_both].astype(np.float64) - reference[has_both]
        errors = np.abs(signed)
        self.with_height += errors.size
        self._right += int(np.count_nonzero(errors <= TOLERANCE))
        self._sums.append((float(signed.sum()), float(errors.sum()), float(np.square(errors).sum())))
        bins = errors.astype(np.float32).view(np.int32) >> _DROPPED_BITS
        self._count(*np.unique(bins, return_counts=True))
        if sigma is not None:
            self._with_sigma += int(np.count_nonzero(~np.isnan(sigma[has_both])))
            self._within_two_sigma += int(np.count_nonzero(errors <= 2 * sigma[has_both]))
        return self

    def _median_error(self) -> float:
        """Returns the median of the absolute errors, of which there must be some."""
        middles = [(self.with_height - 1) // 2, self.with_height // 2]
        bins = self._bins[np.searchsorted(self._counts.cumsum(), middles, side="right")]
        return float((bins << _DROPPED_BITS).view(np.float32).mean())

    def scores(self) -> dict[str, Any]:
        """Returns the scores by name. They need at least one scored cell.

        "completeness" (within 1 m) and "with_height" are percentages of the scored cells. The errors are in
        metres, over the cells with a height; "bias" is their mean with its sign. "within_2_sigma" is a
        percentage of the cells with a sigma. A score that has no cells is None.
        """
        count = self.with_height
        signed, absolute, squared = (math.fsum(sums[kind] for sums in self._sums) for kind in range(3))
        return {
            "completeness": 100 * self._right / self.cells,
            "with_height": 100 * count / self.cells,
            "median_error": self._median_error() if count else None,
            "mean_error": absolute / count if count else None,
            "rms_error": math.sqrt(squared / count) if count else None,
            "bias": signed / count if count else None,
            "within_2_sigma": 100 * self._within_two_sigma / self._with_sigma if self._with_sigma else None,
        }
