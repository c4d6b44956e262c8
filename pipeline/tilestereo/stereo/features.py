"""What confidence is estimated from. docs/confidence.md describes each feature."""

from typing import NamedTuple

import numpy as np

from tilestereo.stereo.confidence import Features
from tilestereo.stereo.kernels import smoothing
from tilestereo.stereo.neighbourhoods import inner, over_square
from tilestereo.stereo.reach import BLOCK, FRAME, MEDIAN_TAPS, NEAR_RADIUS, TEXTURE_RADIUS, WIDE_RADIUS
from tilestereo.stereo.texture import Texture
from tilestereo.stereo.units import ABSENT, SUBPIXEL, Array

_BORDER = FRAME // BLOCK


class Frame(NamedTuple):
    """Planes of one shape: whole blocks, of which all but FRAME px on each side are finished."""

    solved: Array
    filled: Array
    final: Array
    flags: Array
    support: Array
    grey: Array


def _around(combine: np.ufunc, samples: Array, radius: int) -> Array:
    return over_square(combine, inner(samples, _BORDER - radius), radius)


def _samples(plane: Array, down: int = 0, across: int = 0) -> Array:
    """One pixel of each block."""
    return plane[1 + down :: BLOCK, 1 + across :: BLOCK]


def _mean(samples: Array, radius: int) -> Array:
    return (_around(np.add, samples.astype(np.uint16), radius) // (2 * radius + 1) ** 2).astype(np.uint8)


def _byte(values: Array) -> Array:
    return np.minimum(values, 255).astype(np.uint8)


def _of_shape(final: Array) -> dict[str, Array]:
    own = np.ascontiguousarray(_samples(final))
    bend = np.abs(_samples(final, 0, -1) - own + _samples(final, 0, 1) - own).view(np.uint32)
    bend = np.minimum(bend, 255) + np.minimum(
        np.abs(_samples(final, -1) - own + _samples(final, 1) - own).view(np.uint32), 255
    )
    highest = _around(np.maximum, own, NEAR_RADIUS)
    lowest = _around(np.minimum, np.where(own == ABSENT, -ABSENT, own), NEAR_RADIUS)
    return {
        "roughness": _mean(_byte(bend), NEAR_RADIUS),
        "relief": _byte(np.maximum(highest - np.minimum(lowest, highest), 0) // (SUBPIXEL // 8)),
    }


def of(frame: Frame, texture: Texture) -> Features:
    height, width = frame.final.shape
    taps = np.array(sorted(tap * step for tap in MEDIAN_TAPS if tap for step in (1, width)))
    planes = np.empty((3, height, width), np.uint8)
    smoothing.compare(frame.final, frame.filled, frame.solved, frame.grey, taps, planes)
    dissent, company, moved = planes
    pixels = {"flags": frame.flags, "support": frame.support, "dissent": dissent, "company": company}
    blocks = {
        "wide support": _mean(_samples(frame.support), WIDE_RADIUS),
        "near support": _mean(_samples(frame.support), NEAR_RADIUS),
        "near moved": _mean(_samples(moved), NEAR_RADIUS),
        "likeness": inner(texture.likeness, _BORDER - 2 * TEXTURE_RADIUS),
        "contrast": inner(texture.contrast, _BORDER - 2 * TEXTURE_RADIUS),
        **_of_shape(frame.final),
    }
    return Features({**pixels, "moved": moved}, blocks, np.s_[FRAME : height - FRAME, FRAME : width - FRAME])
