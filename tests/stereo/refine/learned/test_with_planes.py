"""How the planes' disparity and the network's are combined."""

import numpy as np
import pytest

from tilestereo import Flag
from tilestereo.mrf.units import SUBPIXEL
from tilestereo.nets.squash import SQUASHED_ZERO
from tilestereo.stereo.refine.learned.layout import CONFIDENCE_UNIT
from tilestereo.stereo.refine.learned.with_planes import combined


def one_pixel(plane, log_odds, nearer_sign, flags=0):
    """Returns what a pixel at 10 px becomes beside a plane, in px counted towards the nearer side."""
    disparity, odds = combined(
        np.int32([nearer_sign * 10 * SUBPIXEL]),
        np.uint8([SQUASHED_ZERO + log_odds / CONFIDENCE_UNIT]),
        np.int32([nearer_sign * plane * SUBPIXEL]),
        np.uint8([flags]),
        nearer_sign,
    )
    return nearer_sign * disparity.item() / SUBPIXEL, (odds.item() - SQUASHED_ZERO) * CONFIDENCE_UNIT


@pytest.mark.parametrize("nearer_sign", [1, -1])
@pytest.mark.parametrize(
    ("plane", "log_odds", "expected"),
    [
        (11, 2, 10.5),
        (8.5, -3, 9.25),
        (10 + 3 / SUBPIXEL, 0, 10 + 1 / SUBPIXEL),
        (20, -0.5, 20),
        (20, 0.5, 10),
        (3, 0.5, 3),
        (3, 1.5, 10),
    ],
)
def test_one_surface_is_averaged_and_another_wins_only_against_doubt(plane, log_odds, expected, nearer_sign):
    assert one_pixel(plane, log_odds, nearer_sign)[0] == expected


@pytest.mark.parametrize(
    ("plane", "log_odds", "flags", "expected"),
    [
        (10.25, 1, 0, 1.7),
        (10.25, 2.25, 0, 2.5),
        (10.25, 1, Flag.NO_TEXTURE, 1),
        (11, 1, 0, 1),
        (20, 2, 0, 0.6),
        (20, -8, 0, -4.4),
    ],
)
def test_agreement_raises_the_confidence_and_a_dispute_draws_it_to_even(plane, log_odds, flags, expected):
    assert one_pixel(plane, log_odds, 1, flags)[1] == pytest.approx(expected, abs=CONFIDENCE_UNIT)
