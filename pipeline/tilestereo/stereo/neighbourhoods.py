"""Sums and extremes over square neighbourhoods."""

import numpy as np

from tilestereo.stereo.units import Array


def over_square(combine: np.ufunc, padded: Array, radius: int) -> Array:
    """Combines each pixel with those within `radius`. The result is `radius` smaller on each side."""
    for _ in range(2):
        length = len(padded) - 2 * radius
        result = padded[:length].copy(order="K")
        for shift in range(1, 2 * radius + 1):
            combine(result, padded[shift : shift + length], out=result)
        padded = result.T
    return padded
