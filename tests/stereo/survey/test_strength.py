"""The model's strength, as the survey sets it."""

import numpy as np
import pytest
from scipy import ndimage

import scenes
import tilestereo
from support.command import info
from support.marks import allow_few_consistent, allow_same_image, allow_warning
from support.pairs import plane
from support.stores import assert_same_bits
from tilestereo.metrics import Tally

SHAPE = 260, 400
ROWS, COLUMNS = np.indices(SHAPE)


def smooth_noise(sigma, seed):
    """Returns Gaussian-filtered noise with a standard deviation of 1."""
    smooth = ndimage.gaussian_filter(np.random.default_rng(seed).normal(size=SHAPE), sigma)
    return smooth / smooth.std()


def pair(disparity=6, change=0, noise=0):
    """Returns two views of ground with detail at all scales. `change` adds detail of its own to each."""
    ground = sum(smooth_noise(sigma, seed) * sigma**0.5 for seed, sigma in enumerate([1, 3, 9]))
    views = ground, ndimage.map_coordinates(ground, [ROWS, COLUMNS + disparity], mode="mirror")
    return [
        100 + view + change * smooth_noise(1.2, 10 + seed) + noise * smooth_noise(0, 20 + seed)
        for seed, view in enumerate(views)
    ]


def strength(views, **options):
    """Returns the strength that a run on these views chooses."""
    return tilestereo.match(*views, None, (-32, 31), **options).record["survey"]["strength"]


def test_views_from_two_dates_get_a_stronger_model_and_fewer_errors(tmp_path):
    views = pair(change=0.9)
    found = tilestereo.match(*views, tmp_path / "out", (-32, 31))
    chosen = info(tmp_path / "out")["survey"]["strength"]
    assert 2 <= chosen <= 3
    usual = tilestereo.match(*views, None, (-32, 31), settings={"smoothness.strength": 1})
    given = tilestereo.match(*views, None, (-32, 31), settings={"smoothness.strength": chosen})
    assert_same_bits(found, given)

    def wrong_share(result):
        return np.mean(np.abs(result.disparity[:] - 6) > 1)

    assert wrong_share(found) < 0.5 * wrong_share(usual)


def test_it_rises_with_the_change():
    found = [strength(pair(change=change)) for change in (0, 0.35, 0.9)]
    assert 1 == found[0] < found[1] < found[2]


@pytest.mark.parametrize("disparity", [0.2 * ROWS - 26, 0.12 * COLUMNS - 24, 15 * np.sin(ROWS / 45)])
def test_slopes_and_hills_keep_the_usual_model(disparity):
    assert strength(pair(disparity, change=0.35)) == 1


def test_noise_and_a_vertical_offset_are_no_change():
    assert strength(pair(noise=0.5)) == 1
    left, right = pair()
    assert strength([left, np.roll(right, 2, 0)]) == 1


@allow_few_consistent
def test_water_missing_data_and_tiles_do_not_matter():
    for change in 0, 0.5:
        clean = pair(change=change)
        wet = pair(change=change)
        holed = pair(change=change)
        for view in 0, 1:
            wet[view][:150] = 99 + 0.1 * smooth_noise(1, 30 + view)[:150]
            holed[view][:, 250:] = np.nan
        assert [strength(wet), strength(holed)] == pytest.approx([strength(clean)] * 2, abs=0.5)
    assert strength(clean, preset="fast", settings={"tile": 100}) == strength(clean)


@pytest.mark.parametrize("covered", [1, 2])
def test_a_cloud_does_not_matter(covered):
    views = pair(change=0.5)
    clean = strength(views)
    for view in views[:covered]:
        view[20:70, 100:150] = 400 + 10 * smooth_noise(8, 40)[20:70, 100:150]
    assert strength(views) == pytest.approx(clean, abs=0.2)


@allow_few_consistent
@allow_same_image
def test_what_cannot_be_measured_and_other_costs_keep_the_usual_model():
    assert strength(np.ones((2, *SHAPE))) == strength(plane(9, 40, 3)) == 1
    assert strength(pair(change=0.9), settings={"cost.kind": "birchfield-tomasi"}) == 1


@pytest.mark.slow
@allow_warning("the range -32..31 is too narrow")
def test_real_pairs(data):
    (scene,) = scenes.us3d()
    result = tilestereo.match(scene.left, scene.right, None, scene.range)
    assert Tally().add(result.disparity, scene.truth).bad(3) <= 12
    assert [strength([street.left, street.right], preset="fast") for street in scenes.kitti()] == [1] * 4
