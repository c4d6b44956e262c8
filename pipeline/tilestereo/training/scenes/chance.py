"""Random draws that NumPy lacks."""

import math
from collections.abc import Mapping
from typing import TypeVar

import numpy as np

T = TypeVar("T")


def log_uniform(rng: np.random.Generator, low: float, high: float) -> float:
    """Returns a number between `low` and `high` whose logarithm is uniform."""
    return low * math.exp(rng.random() * math.log(high / low))


def pick(rng: np.random.Generator, weights: Mapping[T, float]) -> T:
    """Returns a key, with a chance in proportion to its weight."""
    rest = rng.random() * sum(weights.values())
    for key, weight in weights.items():
        rest -= weight
        if rest < 0:
            return key
    return next(reversed(list(weights)))
