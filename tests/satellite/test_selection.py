"""Which of a pair's pixels go on to the map."""

import numpy as np
import pytest

from tilestereo.satellite.disparity import selection
from tilestereo.stereo.flags import Flag

SHAPE = 100, 130  # no whole number of squares
SPOT = np.s_[48:54, 60:66]
OCCLUDED = Flag.OCCLUDED | Flag.FILLED

SURE_GROUND = 0, 0.95
UNSURE_GROUND = 0, 0.3
CLOUD = Flag.MISMATCH | Flag.FILLED, 0.1
COLLAR = Flag.NO_DATA, 0


@pytest.mark.parametrize(
    ("around", "spot", "is_drawn"),
    [
        (SURE_GROUND, (0, 0.6), True),
        (SURE_GROUND, (0, 0.3), False),
        (SURE_GROUND, (Flag.NO_TEXTURE, 0.3), True),
        (SURE_GROUND, (OCCLUDED, 0.9), True),
        (SURE_GROUND, (OCCLUDED, 0.6), False),
        (SURE_GROUND, (OCCLUDED | Flag.NO_TEXTURE, 0.9), False),
        (SURE_GROUND, (Flag.NO_COUNTERPART | Flag.FILLED, 0.9), False),
        (SURE_GROUND, (Flag.RANGE_END, 0.9), False),
        (UNSURE_GROUND, (0, 0.3), True),
        (CLOUD, (0, 0.3), False),
        (CLOUD, (Flag.NO_TEXTURE, 0.3), False),
        (CLOUD, (0, 0.6), True),
        (COLLAR, (0, 0.3), True),
    ],
)
def test_a_spot_is_drawn_by_its_confidence_and_by_the_ground_around_it(around, spot, is_drawn):
    flags = np.full(SHAPE, around[0], np.uint8)
    confidence = np.full(SHAPE, around[1], np.float32)
    flags[SPOT], confidence[SPOT] = spot
    expected = np.full(SHAPE, around in (SURE_GROUND, UNSURE_GROUND))
    expected[SPOT] = is_drawn
    np.testing.assert_array_equal(selection.to_draw(flags, confidence), expected)


def test_only_a_plain_match_counts_as_measured():
    flags = np.array([0, OCCLUDED, Flag.FILLED, Flag.NO_TEXTURE], np.uint8)
    assert selection.drawn_confidence(flags, np.ones(4, np.float32), 1).tolist() == [255, 0, 0, 0]


def test_confidence_is_tempered_only_between_views_that_differ():
    confidence = np.linspace(0, 1, 1000, dtype=np.float32)
    flags = np.zeros(1000, np.uint8)
    alike, unlike = (selection.drawn_confidence(flags, confidence, strength) for strength in (1.5, 2.5))
    np.testing.assert_allclose(alike, 1 + 254 * confidence, atol=1)
    assert (np.diff(unlike.astype(int)) >= 0).all()
    assert 60 < unlike[0] < unlike[-1] < 145
