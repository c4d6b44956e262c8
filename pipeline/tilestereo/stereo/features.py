"""What confidence is estimated from. docs/confidence.md describes each feature."""

from typing import NamedTuple

import numpy as np

from tilestereo.stereo.confidence import Features
from tilestereo.stereo.kernels import smoothing
from tilestereo.stereo.neighbourhoods import inner, over_square
from tilestereo.stereo.reach import BLOCK, FRAME, MEDIAN_TAPS, NEAR_RADIUS, TEXTURE_RADIUS, WIDE_RADIUS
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


def _samples(plane: Array, down: int = 0, across: int = 0) -> Array:
    """One pixel of each block."""
    return plane[1 + down :: BLOCK, 1 + across :: BLOCK]


def _mean(samples: Array, radius: int) -> Array:
    total = over_square(np.add, inner(samples, _BORDER - radius).astype(np.uint16), radius)
    return (total // (2 * radius + 1) ** 2).astype(np.uint8)


def _size(steps: Array) -> Array:
    """As far as a byte goes."""
    size: Array = np.minimum(np.abs(steps).view(np.uint32), 255)
    return size


def of(frame: Frame, texture: Texture) -> Features:
    height, width = frame.final.shape
    taps = np.array(sorted(tap * step for tap in MEDIAN_TAPS if tap for step in (1, width)))
    dissent, company = np.empty((2, height, width), np.uint8)
    smoothing.compare(frame.final, frame.filled, frame.grey, taps, dissent, company)
    pixels = {"flags": frame.flags, "support": frame.support, "dissent": dissent, "company": company}

    own, support = _samples(frame.final).copy(), _samples(frame.support).copy()
    bend = _samples(frame.final, -1, -1) - own + _samples(frame.final, 1, 1) - own
    blocks = {
        "near support": _mean(support, NEAR_RADIUS),
        "wide support": _mean(support, WIDE_RADIUS),
        "correction": _mean(_size(own - _samples(frame.solved)), NEAR_RADIUS),
        "roughness": _mean(_size(bend), NEAR_RADIUS),
        "likeness": inner(texture.likeness, _BORDER - 2 * TEXTURE_RADIUS),
        "contrast": inner(texture.contrast, _BORDER - 2 * TEXTURE_RADIUS),
    }
    return Features(pixels, blocks)
