"""Turns log odds into probabilities, and tempers them for a pair whose views differ."""

import math
from typing import NamedTuple

from tilestereo.stereo.refine.confidence import tuning

_PROBABILITY_STEPS = 2**12  # probabilities are multiples of 1 / this, as short mantissas compress well


class Tempering(NamedTuple):
    """The map from log odds x to gain * x + shift."""

    gain: float
    shift: float


def probability(log_odds: float) -> float:
    """Returns the probability for some log odds, as a multiple of 1 / _PROBABILITY_STEPS."""
    steps = _PROBABILITY_STEPS / (1 + math.exp(-log_odds))
    # Rounding twice keeps this machine's exp() from deciding a tie.
    return round(round(steps, 6)) / _PROBABILITY_STEPS


def tempering(strength: float, rate: float, limit: float) -> Tempering:
    """Returns the map that draws all log odds towards `limit`, the more so the more the views differ.

    Args:
        strength: The model's strength, which grows as the views differ.
        rate: How much 1 / gain grows for each unit of strength above INDOOR_STRENGTH.
        limit: The log odds that every pixel would have at infinite strength.
    """
    gain = 1 / (1 + rate * max(strength - tuning.INDOOR_STRENGTH, 0))
    return Tempering(gain, shift=(1 - gain) * limit)
