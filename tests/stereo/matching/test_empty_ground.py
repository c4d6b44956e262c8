"""What water, cloud and missing data cost the solver."""

import dataclasses

import numpy as np
import pytest

import terrain
from support.runs import run_stages
from support.stores import assert_same_bits
from tilestereo.storage.scratch import MemoryScratch

SIDE = 1024
LEFT_ONLY = {"range": (0, 15), "solver.right_passes": 0, "tile": 128}


def half_covered(plain, grey):
    """Returns land whose right three quarters have these grey values, which each view draws anew."""
    views = {name: getattr(plain, name).copy() for name in ("left", "right")}
    for view in views.values():
        view[:, SIDE // 4 :] = grey(view[:, SIDE // 4 :].shape)
    return dataclasses.replace(plain, **views)


@pytest.mark.slow
@pytest.mark.parametrize("cover", ["sea", "saturated cloud", "collar"])
def test_ground_without_evidence_takes_few_more_solves_than_tiles(cover):
    plain = terrain.land(SIDE)
    rng = np.random.default_rng(0)
    scene = {
        "sea": lambda: half_covered(plain, lambda shape: rng.normal(60, 2, shape).round()),
        "saturated cloud": lambda: half_covered(plain, lambda shape: 255),
        "collar": lambda: terrain.black_collar(plain),
    }[cover]()
    result = run_stages((scene.left, scene.right), LEFT_ONLY)
    assert result.record["tile_solves"] < 1.3 * (SIDE // 128) ** 2
    assert result.record["rounds"] <= 4
    assert result.record["pending_tiles"] == 0
    assert np.abs(result.disparity[448:576, 64:224] - 9).max() < 0.5


@pytest.mark.slow
def test_in_a_small_image_noise_is_solved_as_in_one_tile():
    coast = terrain.half_sea(terrain.land(384))
    pair = coast.left, coast.right
    tiled = run_stages(pair, LEFT_ONLY)
    whole = run_stages(pair, LEFT_ONLY | {"tile": 384})
    assert np.mean(np.abs(tiled.disparity - whole.disparity) > 1) < 0.001


def test_a_block_without_data_is_not_solved_and_changes_no_bit():
    island = terrain.island(terrain.land(384), 0.05)
    pair = [np.where(view == terrain.FILL, np.nan, view) for view in (island.left, island.right)]
    scratch = MemoryScratch()
    tiled = run_stages(pair, LEFT_ONLY | {"rounds": "exact"}, scratch=scratch)
    assert_same_bits(tiled, run_stages(pair, LEFT_ONLY | {"tile": 384}))
    empty_corner = scratch.objects["solve-left/pixels/turn-4/row-2/0"]
    assert [layer.size for layer in empty_corner.values()] == [1, 1]
