"""Which changes on bare ground wake a tile."""

import pytest

from tilestereo.grid import Grid
from tilestereo.mrf.tiled.bare_ground import BareGround


def one_row(tiles, side=320):
    """Returns a row of tiles, in which "." is bare. With the default side, the reach is two tiles."""
    ground = BareGround(Grid((side, side * len(tiles)), (side, side)))
    ground.is_bare[0] = [tile == "." for tile in tiles]
    return ground


@pytest.mark.parametrize(
    ("tiles", "is_crossed"),
    [("#....#", True), ("#.....#", False), ("#..", True), ("#...", False), ("...", False)],
)
def test_an_answer_is_handed_on_only_if_it_can_reach_all_of_the_bare_ground(tiles, is_crossed):
    assert one_row(tiles).wakes(1, 2, turn=3) == is_crossed
    mirrored = one_row(tiles[::-1])
    assert mirrored.wakes(len(tiles) - 2, len(tiles) - 3, turn=3) == is_crossed


def test_the_shore_tells_the_open_sea_once():
    ground = one_row("#.......")
    assert [ground.wakes(0, 1, turn) for turn in (2, 3)] == [True, False]
    assert not ground.wakes(1, 0, turn=2)


def test_changes_stop_once_they_have_had_the_turns_to_go_there_and_back():
    assert [one_row("#..#").wakes(1, 2, turn) for turn in (4, 5)] == [True, False]


def test_a_long_strip_counts_by_its_width():
    ground = BareGround(Grid((3 * 320, 9 * 320), (320, 320)))
    ground.is_bare[1] = True
    assert ground.wakes(12, 13, turn=3)
