"""What confidence is estimated from. docs/confidence.md describes each feature."""

from typing import NamedTuple

import numpy as np

from tilestereo.stereo.confidence import Features
from tilestereo.stereo.kernels import smoothing
from tilestereo.stereo.neighbourhoods import inner, over_square
from tilestereo.stereo.reach import BLOCK, FRAME, MEDIAN_TAPS, SURROUNDINGS, TEXTURE_RADIUS
from tilestereo.stereo.texture import Texture
from tilestereo.stereo.units import Array

_BORDER = FRAME // BLOCK


class Frame(NamedTuple):
    """Planes of one shape: whole blocks, of which all but FRAME px on each side are finished."""

    solved: Array  # the only one that need not be contiguous
    filled: Array
    final: Array
    flags: Array
    support: Array
    grey: Array


def _samples(plane: Array, shift: int = 0) -> Array:
    """One pixel on the diagonal of each block that `_mean` needs."""
    return inner(plane[1 + shift :: BLOCK, 1 + shift :: BLOCK], _BORDER - SURROUNDINGS)


def _mean(samples: Array) -> Array:
    total = over_square(np.add, samples.astype(np.uint16), SURROUNDINGS)
    return (total // (2 * SURROUNDINGS + 1) ** 2).astype(np.uint8)


def _roughness(filled: Array) -> Array:
    own = _samples(filled)
    bend = (_samples(filled, -1) - own) + (_samples(filled, 1) - own)
    return _mean(np.minimum(np.abs(bend).view(np.uint32), 255))


def of(frame: Frame, texture: Texture, strength: float, of_planes: dict[str, Array]) -> Features:
    taps = np.array(sorted(tap * step for tap in MEDIAN_TAPS if tap for step in (1, frame.final.shape[1])))
    dissent = np.empty_like(frame.support)
    smoothing.dissent(frame.final, frame.filled, frame.grey, taps, dissent)
    likeness = inner(texture.likeness, _BORDER - 2 * TEXTURE_RADIUS)
    blocks = {
        "surroundings": _mean(_samples(frame.support)),
        "roughness": _roughness(frame.filled),
        "likeness": likeness,
        "contrast": inner(texture.contrast, _BORDER - 2 * TEXTURE_RADIUS),
        "strength": np.full_like(likeness, min(max(round(160 * (strength - 1)), 0), 255)),
    }
    blocks |= {f"{name} around": _mean(_samples(plane)) for name, plane in of_planes.items()}
    return Features({"flags": frame.flags, "support": frame.support, "dissent": dissent, **of_planes}, blocks)
