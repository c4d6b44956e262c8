"""How a run finds which sign of disparity is nearer."""

import numpy as np
import pytest

import scenes
import tilestereo
from support.marks import allow_few_consistent
from support.pairs import plane, texture
from support.survey import bad_percent


def test_mirrored_and_swapped_views(scene, clean):
    mirrored = tilestereo.match(scene.left[:, ::-1], scene.right[:, ::-1])
    assert bad_percent(mirrored, -scene.truth[:, ::-1]) < bad_percent(clean, scene.truth) + 0.5
    swapped = tilestereo.match(scene.right, scene.left)
    assert np.mean(swapped.disparity < 0) > 0.99
    assert clean.record["survey"]["nearer"] == "larger"
    assert mirrored.record["survey"]["nearer"] == "smaller"
    assert swapped.record["survey"]["nearer"] == "smaller"


def test_the_images_and_not_the_sign_say_which_side_is_nearer(scene):
    result = tilestereo.match(scene.left[:, 90:], scene.right[:, :-90])
    assert np.median(result.disparity) < -30
    assert result.record["survey"]["nearer"] == "larger"


def town(ground, rise):
    """Returns a pair with low, flat roofs. They look like the ground, so their outlines show no edge."""
    left, right = plane(300, 400, ground)
    roofs = texture(300, 400, seed=1)
    disparity = ground + rise
    for top in range(20, 270, 70):
        for start in range(30, 350, 70):
            roof = np.s_[top : top + 30, start : start + 30]
            left[roof] = roofs[roof]
            right[top : top + 30, start - disparity : start - disparity + 30] = roofs[roof]
    return left, right


@pytest.mark.parametrize("preset", ["fast", "balanced"])
@pytest.mark.parametrize(("ground", "rise", "nearer"), [(2, -5, "smaller"), (-2, 5, "larger")])
def test_raised_things_are_small_against_the_ground(ground, rise, nearer, preset):
    assert tilestereo.match(*town(ground, rise), preset=preset).record["survey"]["nearer"] == nearer


@allow_few_consistent
def test_the_chunks_that_have_land_vote():
    pair = np.full((2, 300, 5400), np.nan)
    pair[:, :, 2200:2600] = town(2, -5)  # in the one chunk of six that an even sample of four would miss
    assert tilestereo.match(*pair, None, (-16, 15), "fast").record["survey"]["nearer"] == "smaller"


@pytest.mark.slow
@pytest.mark.parametrize("shift", [0, 60])
def test_a_satellite_pair_in_either_order_and_with_either_sign(shift, data):
    (scene,) = scenes.us3d()
    views = scene.left[:, : scene.left.shape[1] - shift], scene.right[:, shift:]
    assert tilestereo.match(*views, preset="fast").record["survey"]["nearer"] == "smaller"
    assert tilestereo.match(*views[::-1], preset="fast").record["survey"]["nearer"] == "larger"
