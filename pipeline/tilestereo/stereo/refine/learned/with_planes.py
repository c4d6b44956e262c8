"""Fits the planes of `accurate` to the network's disparities, and heeds them where the network is unsure.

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
from tilestereo.stereo.refine.learned.layout import CONFIDENCE_UNIT, SAME_SURFACE
from tilestereo.stereo.refine.planes.fit import PlaneOptions
from tilestereo.stereo.refine.planes.step import fitted
from tilestereo.stereo.units import ABSENT

# In log odds. They were chosen on generated scenes, and on the fitting scenes of `workflows/scenes.py`.
_SURE = 2.5  # from here on, the network's disparity stays
# A plane on another surface wins below these. A nearer one is more often a thing that has grown.
_YIELDS_TO_NEARER = 0
_YIELDS_TO_FARTHER = 1
_CONFIRMED = 0.7  # added, up to _SURE, where a plane lies within _AGREEMENT of the network's disparity
_DISPUTED = -0.4  # added to half of the log odds where it lies on another surface

_AGREEMENT = SUBPIXEL // 2


def _steps(log_odds: float) -> int:
    """Returns log odds in the unit of the network's byte."""
    return round(log_odds / CONFIDENCE_UNIT)


def combined(
    disparity: Array, log_odds: Array, on_planes: Array, flags: Array, nearer_sign: int
) -> tuple[Array, Array]:
    """Returns the disparity and the bytes of the log odds that follow from the network's and the planes'.

    On one surface the two err independently, so they are averaged. Otherwise the log odds decide.

    Args:
        disparity: The network's, int32 in SUBPIXEL steps.
        log_odds: The network's bytes, all under _SURE.
        on_planes: The planes' disparity, likewise.
        flags: The frame's.
        nearer_sign: 1 if nearer things have larger disparities, else -1.
    """
    odds = log_odds.astype(np.int16) - SQUASHED_ZERO
    rise = on_planes - disparity
    is_disputed = np.abs(rise) > SAME_SURFACE
    yields = np.where(
        nearer_sign * rise > 0, odds < _steps(_YIELDS_TO_NEARER), odds < _steps(_YIELDS_TO_FARTHER)
    )
    # Halves round towards the farther side, so that a mirrored pair gets the mirrored result.
    half_rise = nearer_sign * (nearer_sign * rise // 2)
    result = disparity + np.where(is_disputed, rise * yields, half_rise)

    # Without texture, a plane has only the network's disparity to go by, and so confirms nothing.
    is_confirmed = (np.abs(rise) <= _AGREEMENT) & (flags & Flag.NO_TEXTURE.value == 0)
    odds[is_confirmed] = np.minimum(odds[is_confirmed] + _steps(_CONFIRMED), _steps(_SURE))
    odds[is_disputed] = odds[is_disputed] // 2 + _steps(_DISPUTED)
    return result, (odds + SQUASHED_ZERO).astype(np.uint8)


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
    unsure = ~is_sure & (start != ABSENT)
    disparity = frame.final.copy()
    log_odds = log_odds.copy()
    disparity[unsure], log_odds[unsure] = combined(
        disparity[unsure], log_odds[unsure], on_planes[unsure], frame.flags[unsure], nearer_sign
    )
    return disparity, log_odds, settled
