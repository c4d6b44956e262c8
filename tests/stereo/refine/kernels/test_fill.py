"""The fill of holes along rows, against known answers."""

import numpy as np
import pytest

from support.disparities import in_steps
from tilestereo.mrf.units import SUBPIXEL
from tilestereo.stereo.flags import Flag
from tilestereo.stereo.refine.halo import DRIFT
from tilestereo.stereo.refine.kernels.fill import fill_rows


def fill(
    values,
    flags,
    support=255,
    reach=99,
    nearer_sign=1,
    lowest=-999,
    highest=999,
    edge_step=0,
    shown=(-999, 999),
):
    """Fills one row of disparities in px, and returns it with its new flags."""
    disparity = in_steps([values])
    flags = np.array([flags], np.uint8)
    filled = disparity.copy()
    fill_rows(
        disparity,
        flags,
        np.full(flags.shape, support, np.uint8),
        least_support=15,
        reach=reach,
        nearer_sign=nearer_sign,
        edge_step=edge_step,
        shown=shown,
        lowest=lowest * SUBPIXEL,
        highest=highest * SUBPIXEL,
        start=0,
        filled=filled,
    )
    return filled[0] / SUBPIXEL, flags[0]


@pytest.mark.parametrize(
    ("reach", "nearer_sign", "expected"),
    [(9, 1, [7, 7, 3, 3, 3, 3, 3]), (9, -1, [7, 7, 7, 7, 7, 3, 3]), (1, 1, [7, 7, 7, 50, 3, 3, 3])],
)
def test_holes_take_the_background_within_reach(reach, nearer_sign, expected):
    holes = np.array([Flag.NO_COUNTERPART, 0, Flag.OCCLUDED, Flag.OCCLUDED, Flag.MISMATCH, 0, Flag.MISMATCH])
    filled, flags = fill([50, 7, 50, 50, 50, 3, 50], holes, reach=reach, nearer_sign=nearer_sign)
    assert filled.tolist() == expected
    replaced = (holes > 0) & (filled != 50)
    np.testing.assert_array_equal(flags, np.where(replaced, holes | Flag.FILLED, holes))


@pytest.mark.parametrize(("before", "expected"), [([4, 9, 4, 9, 5], 4), ([1, 9, 1, 9, 5], 5)])
def test_the_median_at_a_holes_edge_stays_on_its_own_surface(before, expected):
    filled, _ = fill([*before, 50, 20], [0, 0, 0, 0, 0, Flag.OCCLUDED, 0], edge_step=2)
    assert filled[5] == expected


def test_a_faint_match_is_replaced_and_fills_nothing():
    filled, flags = fill([7, 1, 50, 9], [0, 0, Flag.OCCLUDED, 0], support=[15, 14, 0, 15])
    assert filled.tolist() == [7, 7, 7, 9]
    assert flags.tolist() == [0, Flag.FILLED, Flag.OCCLUDED | Flag.FILLED, 0]


@pytest.mark.parametrize("direction", [1, -1])
def test_a_straight_slope_is_continued_within_the_range(direction):
    ramp = np.arange(240) / 4
    holes = np.arange(240) < 180
    flags = np.where(holes, Flag.NO_COUNTERPART, 0)

    def continued(values, **options):
        filled, _ = fill(np.where(holes, 0, values)[::direction], flags[::direction], reach=999, **options)
        return filled[::direction]

    np.testing.assert_array_equal(continued(ramp), np.maximum(ramp, 45 - DRIFT))
    np.testing.assert_array_equal(continued(ramp, lowest=40, highest=99), np.maximum(ramp, 40))
    with_a_step = np.where(ramp > 52, ramp + 3, ramp)
    assert (continued(with_a_step)[holes] == 45).all()


@pytest.mark.parametrize("sign", [1, -1])
@pytest.mark.parametrize(
    ("edge", "length", "expected"),
    [(5, 80, 30), (35, 80, 1), (5, 30, 1)],
    ids=["in the margin", "shown by RIGHT", "no longer than an occlusion"],
)
def test_a_match_in_the_margin_that_right_does_not_show_fills_no_long_hole(sign, edge, length, expected):
    values = np.repeat([1, 50, 30], [edge, length, 40])
    flags = np.where(values == 50, Flag.MISMATCH, 0)
    filled, _ = fill(sign * values[::sign], flags[::sign], nearer_sign=sign, shown=(0, len(values)))
    np.testing.assert_array_equal(sign * filled[::sign], np.where(values == 50, expected, values))
