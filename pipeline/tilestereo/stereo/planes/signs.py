"""What the planes add to the features of confidence. docs/confidence.md describes each."""

import numpy as np

from tilestereo.stereo.neighbourhoods import over_square
from tilestereo.stereo.planes.evidence import Pair
from tilestereo.stereo.planes.refine import Refined
from tilestereo.stereo.units import ABSENT, SUBPIXEL, Array

_NEAR, _WIDE = 1, 4


def _size(steps: Array) -> Array:
    sizes: Array = np.minimum(np.abs(steps), 255).astype(np.uint8)
    return sizes


def _spread(disparity: Array, radius: int) -> Array:
    padded = np.pad(disparity, radius, "edge")
    return _size(
        (over_square(np.maximum, padded, radius) - over_square(np.minimum, padded, radius)) // radius
    )


def _overlap(disparity: Array, nearer: int) -> Array:
    """How far behind a nearer surface each pixel lies in RIGHT, in eighths of a pixel."""
    places = nearer * (np.arange(disparity.shape[1], dtype=np.int32) * SUBPIXEL - disparity)
    places = np.where(disparity == ABSENT, np.int32(-ABSENT), places)[:, ::-nearer]
    return _size((places - np.minimum.accumulate(places, axis=1))[:, ::-nearer] // (SUBPIXEL // 8))


def _gradient(grey: Array) -> Array:
    padded = np.pad(grey, ((0, 0), (1, 1)), "edge").astype(np.int32)
    return _size((padded[:, 2:] - padded[:, :-2]) // 4)


def disagreement(disparity: Array, right: Array, offset: int) -> Array:
    """With the solved `right` view, whose column x + offset - d meets column x."""
    met = (
        np.arange(offset, offset + disparity.shape[1], dtype=np.int32)
        - (disparity + SUBPIXEL // 2) // SUBPIXEL
    )
    return _size(np.take_along_axis(right, met.clip(0, right.shape[1] - 1), axis=1) - disparity)


def of(refined: Refined, pair: Pair, nearer: int) -> dict[str, Array]:
    return {
        "cost": refined.cost,
        "lead": refined.lead,
        "move": _size(refined.disparity - pair.disparity),
        "step": _spread(refined.disparity, _NEAR),
        "spread": _spread(refined.disparity, _WIDE),
        "overlap": _overlap(refined.disparity, nearer),
        "gradient": _gradient(pair.grey),
    }
