"""Fits the planes of `accurate` to the network's disparities, and takes them where the network is unsure.

So a bare wall gets its plane, while small things and natural ground stay as the network has them.
"""

import numpy as np

from tilestereo.arrays import Array
from tilestereo.grid import Box
from tilestereo.mrf.units import SUBPIXEL
from tilestereo.nets.squash import SQUASHED_ZERO
from tilestereo.settings import Settings
from tilestereo.stereo.flags import Flag
from tilestereo.stereo.refine import filtering
from tilestereo.stereo.refine.frame import Frame
from tilestereo.stereo.refine.inputs import RefineInputs
from tilestereo.stereo.refine.learned.layout import CONFIDENCE_UNIT
from tilestereo.stereo.refine.planes.fit import PlaneOptions
from tilestereo.stereo.refine.planes.step import fitted
from tilestereo.stereo.units import ABSENT

# In log odds. They were chosen on the fitting scenes of `workflows/scenes.py`.
_SURE = 2.5  # from here on, the network's disparity stays
_CONFIRMED = 0.7  # added, up to _SURE, where the planes agree with the network to 1 px
_OVERRULED = -0.5  # where they do not


def _steps(log_odds: float) -> int:
    """Returns log odds in the unit of the network's byte."""
    return round(log_odds / CONFIDENCE_UNIT)


def revised(log_odds: Array, moves: Array, flags: Array) -> Array:
    """Returns the bytes of the network's log odds once the planes have made `moves`, in SUBPIXEL steps."""
    sure = SQUASHED_ZERO + _steps(_SURE)
    gain = _steps(_CONFIRMED)
    confirmed = np.maximum(log_odds, np.minimum(log_odds, sure - gain) + np.uint8(gain))
    # Without texture, a plane has only the network's disparity to go by, and so confirms nothing.
    agreed = np.where(flags & Flag.NO_TEXTURE.value, log_odds, confirmed)
    return np.where(np.abs(moves) <= SUBPIXEL, agreed, np.uint8(SQUASHED_ZERO + _steps(_OVERRULED)))


def where_unsure(
    frame: Frame, log_odds: Array, inputs: RefineInputs, region: Box, settings: Settings, nearer_sign: int
) -> tuple[Array, Array, Array]:
    """Returns a frame's disparity and the bytes of its log odds after the planes, and those to hand on.

    Args:
        frame: With the network's disparity as `final`.
        log_odds: The network's bytes over the frame.
        inputs: All that the chunk's refinement is given.
        region: Where the network has run, counted from the frame's corner.
        settings: The run's settings.
        nearer_sign: 1 if nearer things have larger disparities, else -1.
    """
    is_sure = log_odds >= SQUASHED_ZERO + _steps(_SURE)
    rounds = -(-settings.planes.rounds // 2)  # the network gives them a better start
    start, layers, settled = fitted(
        frame, inputs, region, is_sure, PlaneOptions(nearer_sign, inputs.strength, rounds)
    )
    low, high = inputs.searched
    layers.disparity.clip(low * SUBPIXEL, high * SUBPIXEL, out=layers.disparity, where=start != ABSENT)
    _, on_planes = filtering.after_planes(layers.disparity, inputs, settings)
    is_kept = is_sure | (start == ABSENT)
    disparity = np.where(is_kept, frame.final, on_planes)
    return disparity, revised(log_odds, disparity - frame.final, frame.flags), settled
