"""What the planes do to the network's confidence."""

import numpy as np
import pytest

from tilestereo import Flag
from tilestereo.mrf.units import SUBPIXEL
from tilestereo.nets.squash import SQUASHED_ZERO
from tilestereo.stereo.refine.learned.layout import CONFIDENCE_UNIT
from tilestereo.stereo.refine.learned.with_planes import revised


@pytest.mark.parametrize(
    ("log_odds", "move", "flags", "expected"),
    [
        (1, -1, 0, 1.7),
        (-8, 0.5, 0, -7.3),
        (2.25, 0.25, 0, 2.5),
        (7.9375, 0, 0, 7.9375),
        (1, 0.25, Flag.NO_TEXTURE, 1),
        (2, -1.25, 0, -0.5),
        (-3, 20, Flag.NO_TEXTURE, -0.5),
    ],
)
def test_planes_confirm_only_unsure_pixels_with_texture(log_odds, move, flags, expected):
    byte = np.uint8([SQUASHED_ZERO + log_odds / CONFIDENCE_UNIT])
    after = revised(byte, np.int32([move * SUBPIXEL]), np.uint8([flags]))
    assert after.dtype == np.uint8
    assert (after.item() - SQUASHED_ZERO) * CONFIDENCE_UNIT == pytest.approx(expected, abs=CONFIDENCE_UNIT)
