"""What the planes add to the features of confidence. docs/confidence.md describes each."""

import numpy as np

from tilestereo.stereo.neighbourhoods import over_square
from tilestereo.stereo.planes.pixels import Refined
from tilestereo.stereo.units import Array

_NEAR, _WIDE = 1, 4


def _size(steps: Array) -> Array:
    sizes: Array = np.minimum(np.abs(steps), 255).astype(np.uint8)
    return sizes


def _spread(disparity: Array, radius: int) -> Array:
    padded = np.pad(disparity, radius, "edge")
    return _size(
        (over_square(np.maximum, padded, radius) - over_square(np.minimum, padded, radius)) // radius
    )


def of(refined: Refined, before: Array) -> dict[str, Array]:
    return {
        "cost": refined.cost,
        "lead": refined.lead,
        "move": _size(refined.disparity - before),
        "relief": _size(refined.disparity - refined.planar),
        "step": _spread(refined.disparity, _NEAR),
        "spread": _spread(refined.disparity, _WIDE),
    }
