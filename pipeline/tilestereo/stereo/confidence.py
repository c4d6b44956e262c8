"""The probability that a disparity is within 1 px. Its log odds are a sum of one table for each feature.

`workflows/fit_confidence.py` fits the tables to whatever features a run passes to `estimate`.
"""

import functools
import json
import math
from pathlib import Path
from typing import NamedTuple

import numpy as np

from tilestereo.settings import Settings
from tilestereo.stereo.flags import Flag
from tilestereo.stereo.kernels import odds as kernels
from tilestereo.stereo.reach import BLOCK
from tilestereo.stereo.units import Array

COEFFICIENTS = Path(__file__).with_name("confidence.json")
KNOTS = (0, 2, 5, 10, 20, 35, 55, 80, 110, 145, 190, 255)
UNIT = 64  # of log odds
_CHANCE, _MOST_UNSEEN = 136, np.float32(0.3125)
_SHIFT, _STEPS, _NEVER = 3, 128, -(2**14)
# Short mantissas compress well. Rounding twice keeps this machine's exp() from deciding a tie.
_CURVE = np.array(
    [0]
    + [
        round(round(2**12 / (1 + math.exp((_STEPS / 2 - step - 0.5) * 2**_SHIFT / UNIT)), 6)) / 2**12
        for step in range(1, _STEPS)
    ],
    np.float32,
)


class Features(NamedTuple):
    """Planes of uint8, by name."""

    pixels: dict[str, Array]  # over the frame
    blocks: dict[str, Array]  # over `area`
    area: tuple[slice, slice]  # whole blocks of the frame


def model_of(settings: Settings) -> str:
    """The preset whose coefficients suit these settings best."""
    if not settings.solver.right_passes:
        return "fast"
    return "accurate" if settings.surface.enabled else "balanced"


def basis(name: str) -> Array:
    """(256, coefficients): the flags' bits, or the shares of the two knots beside each value, in 256ths."""
    values = np.arange(256)
    if name == "flags":
        return np.stack([256 * (values & flag.value > 0) for flag in Flag], axis=1)
    knots, shares = np.array(KNOTS), np.zeros((256, len(KNOTS)), np.int64)
    after = np.searchsorted(knots, values).clip(1)
    shares[values, after] = 256 * (values - knots[after - 1]) // (knots[after] - knots[after - 1])
    shares[values, after - 1] = 256 - shares[values, after]
    return shares


@functools.cache
def _tables(model: str) -> dict[str, Array]:
    fitted = json.loads(COEFFICIENTS.read_text())[model]
    tables = {name: ((basis(name) @ numbers + 128) >> 8).astype(np.int16) for name, numbers in fitted.items()}
    tables["flags"][Flag.NO_DATA.value] = _NEVER
    return tables


def unseen_blocks(features: Features) -> Array:
    """Where the views share no more than by chance."""
    unseen: Array = features.blocks["likeness"] < _CHANCE
    return unseen


def _cap_unseen(confidence: Array, features: Features) -> None:
    """Water, cloud and sky have only their surroundings' value and margin. Indoors that is often right, but
    nothing in the images tells a bare wall from a saturated sky.
    """
    unseen = unseen_blocks(features)
    chances, flags = (
        plane.reshape(len(unseen), BLOCK, -1, BLOCK).swapaxes(1, 2)
        for plane in (confidence, features.pixels["flags"][features.area])
    )
    chosen = np.nonzero(unseen)
    most = np.where(flags[chosen] & Flag.NO_TEXTURE.value, _MOST_UNSEEN, np.float32(1))
    chances[chosen] = np.minimum(chances[chosen], most)


def estimate(features: Features, model: str) -> Array:
    """Over `features.area`."""
    tables, (rows, columns) = _tables(model), features.area
    coarse = np.zeros(((rows.stop - rows.start) // BLOCK, (columns.stop - columns.start) // BLOCK), np.int16)
    for name, plane in features.blocks.items():
        kernels.add_entries(np.ascontiguousarray(plane), 0, 0, tables[name], coarse)
    odds = coarse.repeat(BLOCK, 1).repeat(BLOCK, 0)
    for name, plane in features.pixels.items():
        kernels.add_entries(plane, rows.start, columns.start, tables[name], odds)
    confidence = np.empty(odds.shape, np.float32)
    kernels.look_up(odds.ravel(), _SHIFT, _CURVE, confidence.ravel())
    _cap_unseen(confidence, features)
    return confidence
