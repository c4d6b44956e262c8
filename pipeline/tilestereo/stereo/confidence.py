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
_STEP, _STEPS = 2**kernels.FRACTION, 128  # of the curve, which is centred on even odds
_NEVER = -(2**14)
# Short mantissas compress well. Rounding twice keeps this machine's exp() from deciding a tie.
_SHARES = (2**12 / (1 + math.exp((_STEPS / 2 - step - 0.5) * _STEP / UNIT)) for step in range(1, _STEPS))
_CURVE = np.array([0, *(round(round(share, 6)) / 2**12 for share in _SHARES)], np.float32)

# Water, cloud and sky have only their surroundings' value and margin. On a bare wall that is often right,
# but the images do not tell one from the other, so where the views share next to nothing there is a cap.
_CHANCE_LIKENESS, _CAP = 136, np.searchsorted(_CURVE, 0.3)


class Features(NamedTuple):
    """Planes of uint8, by name."""

    pixels: dict[str, Array]  # over the frame; "flags" first
    blocks: dict[str, Array]  # without the frame's outer FRAME px


def model_of(settings: Settings) -> str:
    """The preset whose coefficients suit these settings best."""
    if settings.planes.enabled:
        return "accurate"
    return "balanced" if settings.solver.right_passes else "fast"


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


def _few(pixels: dict[str, Array], tables: dict[str, Array]) -> list[tuple[Array, Array]]:
    """Planes and their tables for the kernel. The last holds the sum of all for which it has no room."""
    pairs = [(plane, tables[name]) for name, plane in pixels.items()]
    first, rest = pairs[: kernels.PLANES - 1], pairs[kernels.PLANES - 1 :]
    if not rest:
        return [*first, (pixels["flags"], np.zeros(256, np.int16))]
    total = functools.reduce(np.add, (table.take(plane) for plane, table in rest))
    steps = ((total + _STEP // 2) // _STEP + 128).clip(0, 255).astype(np.uint8)
    return [*first, (steps, np.arange(-128, 128, dtype=np.int16) * _STEP)]


def estimate(features: Features, model: str) -> Array:
    """Over the blocks."""
    tables = _tables(model)
    unshared = features.blocks["likeness"] < _CHANCE_LIKENESS
    blocks = np.full(unshared.shape, _STEP * _STEPS // 2, np.int16)
    for name, plane in features.blocks.items():
        blocks += tables[name].take(plane)
    caps = np.where(unshared, np.int16(_CAP), np.int16(_STEPS - 1))
    planes, of_planes = zip(*_few(features.pixels, tables), strict=True)
    confidence = np.empty(np.multiply(unshared.shape, BLOCK), np.float32)
    kernels.look_up(planes, np.array(of_planes), blocks, caps, _CURVE, confidence)
    return confidence
