"""The errors of a disparity map against ground truth, added up window by window."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

THRESHOLDS = (0.5, 1, 2, 3, 4)  # pixels of error, one for each "bad" score

# KITTI's D1 counts an error that exceeds both of these (Menze and Geiger, "Object scene flow for autonomous
# vehicles", CVPR 2015).
_D1_PIXELS = 3
_D1_SHARE = 0.05  # of the true disparity


@dataclass
class Tally:
    """Running counts and sums of disparity errors. The scores need at least one scored pixel.

    Attributes:
        pixels: The scored pixels: those that have a truth and are not masked out.
        missing: The scored pixels without a finite disparity. The fields below leave them out.
        outliers: The pixels that are wrong by KITTI's D1 rule.
        absolute_sum: The sum of the absolute errors, in pixels.
        square_sum: The sum of the squared errors.
        over: For each of THRESHOLDS, the pixels whose error exceeds it.
    """

    pixels: int = 0
    missing: int = 0
    outliers: int = 0
    absolute_sum: float = 0
    square_sum: float = 0
    over: dict[float, int] = field(default_factory=lambda: dict.fromkeys(THRESHOLDS, 0))

    def add(
        self, disparity: NDArray[Any], truth: NDArray[Any], mask: NDArray[np.bool_] | None = None
    ) -> "Tally":
        """Adds the errors of one window.

        Args:
            disparity: The estimate in pixels, not finite where it is missing.
            truth: The true disparity, of the same shape. Only its finite pixels are scored.
            mask: If given, only the pixels where it is true are scored.

        Returns:
            This tally, so that calls can be chained.
        """
        is_scored = np.isfinite(truth) if mask is None else np.isfinite(truth) & mask
        scored_truth = truth[is_scored].astype(np.float64)
        all_errors = np.abs(disparity[is_scored] - scored_truth)
        has_estimate = np.isfinite(all_errors)
        errors = all_errors[has_estimate]
        d1_limits = np.maximum(_D1_PIXELS, _D1_SHARE * np.abs(scored_truth[has_estimate]))

        self.pixels += all_errors.size
        self.missing += all_errors.size - errors.size
        self.outliers += int(np.count_nonzero(errors > d1_limits))
        self.absolute_sum += float(errors.sum())
        self.square_sum += float(np.square(errors).sum())
        for threshold in THRESHOLDS:
            self.over[threshold] += int(np.count_nonzero(errors > threshold))
        return self

    def __add__(self, other: "Tally") -> "Tally":
        """Returns the tally of both one's windows and the other's."""
        sums = {name: value + getattr(other, name) for name, value in vars(self).items() if name != "over"}
        return Tally(**sums, over={limit: count + other.over[limit] for limit, count in self.over.items()})

    def bad(self, threshold: float) -> float:
        """Returns the percentage of pixels missing or wrong by over `threshold`, which is in THRESHOLDS."""
        return 100 * (self.over[threshold] + self.missing) / self.pixels

    def d1(self) -> float:
        """Returns KITTI's D1: the percentage missing, or wrong by over 3 px and over 5 % of the truth."""
        return 100 * (self.outliers + self.missing) / self.pixels

    def scores(self) -> dict[str, float | None]:
        """Returns the scores by name.

        "pixels" is a count. "bad-0.5" to "bad-4" and "missing" are percentages of it. "mean_error" and
        "rms_error" are in pixels, over those that are not missing, and None if all are.
        """
        estimated = self.pixels - self.missing
        return {
            "pixels": self.pixels,
            **{f"bad-{threshold:g}": self.bad(threshold) for threshold in THRESHOLDS},
            "missing": 100 * self.missing / self.pixels,
            "mean_error": self.absolute_sum / estimated if estimated else None,
            "rms_error": math.sqrt(self.square_sum / estimated) if estimated else None,
        }
