"""What tiles and their rounds do to the result."""

import random
from unittest import mock

import numpy as np
import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

import scenes
import tilestereo
from support.marks import allow_few_consistent, allow_range_end
from support.pairs import plane
from support.runs import EVERY_CHANGE, jobs, run_stages
from support.stores import assert_same_bits
from tilestereo.metrics import Tally
from tilestereo.runtime.executor import SerialExecutor
from tilestereo.storage.scratch import MemoryScratch


@pytest.mark.slow
@given(jobs())
def test_exact_rounds_give_the_untiled_bits(job):
    pair, windows, model, tiling = job
    tiled = run_stages(pair, model | tiling | {"rounds": "exact"}, windows)
    assert_same_bits(tiled, run_stages(pair, model, windows))


@pytest.mark.slow
@settings(max_examples=25)
@given(jobs())
def test_default_rounds_settle_on_the_untiled_bits_if_every_change_counts(job):
    pair, windows, model, tiling = job
    tiled = run_stages(pair, model | tiling | EVERY_CHANGE, windows)
    assert tiled.record["pending_tiles"] == 0
    assert_same_bits(tiled, run_stages(pair, model, windows))


@pytest.mark.slow
@settings(max_examples=8)
@given(jobs())
def test_the_reference_gives_the_same_run(job):
    pair, windows, model, tiling = job
    tiled = model | tiling | {"tile": 2 * tiling["tile"] + 20, "rounds": 2}
    assert_same_bits(
        run_stages(pair, tiled, windows), run_stages(pair, tiled | {"solver.backend": "numpy"}, windows)
    )


@pytest.mark.slow
@pytest.mark.parametrize("backend", ["numba", "numpy"])
@pytest.mark.parametrize("rounds", [{"rounds": "exact"}, EVERY_CHANGE])
def test_one_pixel_tiles_with_the_largest_costs_and_penalties(backend, rounds):
    largest = {
        "smoothness": {"steps": [255], "cap": 255, "flat": 1, "edge": 1},
        "cost": {"census_weight": 10, "gradient_weight": 15, "gradient_cut": 1, "unmatched": 255},
    }
    pair = plane(3, 6, 1)
    model = {"range": (-2, 3), **largest}
    assert_same_bits(
        run_stages(pair, model | rounds | {"tile": 1, "solver.backend": backend}), run_stages(pair, model)
    )


@pytest.mark.slow
@settings(max_examples=25)
@given(jobs(), st.integers(20, 90), st.integers(0, 30))
@example(((*plane(70, 190, 4),), None, {"range": (0, 7)}, None), 32, 0)
def test_refinement_does_not_depend_on_its_chunks(job, chunk, reach):
    pair, windows, model, _ = job
    model = model | {"fill.reach": reach, "fill.nearer": "larger"}  # the vote samples the real chunks
    assert_same_bits(run_stages(pair, model, windows, chunk), run_stages(pair, model, windows))


@pytest.mark.slow
@allow_few_consistent
@pytest.mark.parametrize(("tile", "disparity"), [(48, 11), (128, 23)])
def test_messages_carry_a_plane_across_a_blank_square_six_tiles_wide(tile, disparity):
    scene = scenes.blank_square(tile, disparity)

    def match(rounds):
        given_settings = {"tile": tile, "fill.enabled": False, "rounds": rounds}
        return tilestereo.match(scene.left, scene.right, None, scene.range, settings=given_settings)

    settled = match(None)
    assert Tally().add(settled.disparity, scene.truth).bad(1) <= 1
    assert settled.record["pending_tiles"] == 0
    with pytest.warns(tilestereo.TilestereoWarning, match="cap of 1 round was reached with 1\\d\\d tiles"):
        assert Tally().add(match(1).disparity, scene.truth).bad(1) > 30


def test_a_change_that_dies_out_in_the_overlap_wakes_no_tile():
    pair = plane(250, 380, 0)
    model = {"range": (-3, 4)}
    tiled = run_stages(pair, model | {"tile": 128})
    assert (tiled.record["rounds"], tiled.record["pending_tiles"]) == (1, 0)
    assert np.abs(tiled.disparity - run_stages(pair, model).disparity).max() < 0.1
    assert run_stages(pair, model | {"tile": 128, "exchange.threshold": 0}).record["rounds"] > 1


@pytest.mark.parametrize("height", [266, 288, 289, 330])
def test_messages_reach_a_blank_last_tile_however_thin(height):
    """The last tile is white, so it is first solved without any message."""
    left, right = plane(height, 100, 5)
    pair = left[:, 8:92], right  # every label meets RIGHT, so the blank favours none
    for view in pair:
        view[216:] = 128
    model = {"range": (-8, -1), "fill.enabled": False, "geometry.refuse": False, "geometry.correct": False}
    whole, tiled, unaided = (
        run_stages(pair, model | tiling).disparity[256:]
        for tiling in ({}, {"tile": 128}, {"tile": 128, "rounds": 1})
    )
    assert Tally().add(tiled, whole).bad(1) < 1
    assert Tally().add(unaided, whole).bad(1) > 10


@pytest.mark.parametrize("disparity", [-513, -508, 508, 513])
def test_disparities_on_both_sides_of_what_16_bits_hold(disparity):
    texture = np.random.default_rng(0).integers(0, 256, (20, 1800), np.uint8)
    left = texture[:, 600:1200]
    right = texture[:, 600 + disparity : 1200 + disparity]
    found = run_stages((left, right), {"range": (disparity - 2, disparity + 2), "geometry.refuse": False})
    shared = found.disparity[:, 530:590] if disparity > 0 else found.disparity[:, 10:70]
    assert np.abs(shared - disparity).max() < 0.5


def test_later_rounds_redo_only_a_band_and_leave_no_messages_behind():
    pair = plane(500, 740, 0)
    for view in pair:
        view[40:130, 320:450] = 128  # a wall across the border between the first two tiles
    scratch = MemoryScratch()
    record = run_stages(pair, {"range": (-3, 4), "tile": 384}, scratch=scratch).record
    assert record["stages"]["solve-left"]["tiles_by_round"][:2] == [4, 1]
    assert 1.1 < record["stages"]["solve-left"]["relative_work"] < 1.5
    assert {key.split("/")[1] for key in scratch.objects if key.startswith("solve")} == {"pixels", "journal"}


@pytest.mark.slow
def test_superseded_boundary_messages_are_removed_as_the_rounds_go():
    class Counting(MemoryScratch):
        def write(self, key, arrays):
            super().write(key, arrays)
            counts.append(sum("solve-left/boundary/" in key for key in self.objects))

    counts = []
    scene = scenes.blank_square(32)
    record = run_stages(
        (scene.left, scene.right), {"range": scene.range, "tile": 32}, scratch=Counting()
    ).record
    assert record["stages"]["solve-left"]["tiles_by_round"][2] > 32
    assert 64 < max(counts) <= 64 + 32


@pytest.mark.parametrize("rounds", [None, "exact"])
def test_the_order_in_which_tasks_finish_changes_no_bit(rounds, motorcycle):
    pair = motorcycle.left[100:400, :450], motorcycle.right[100:400, :450]
    tiled = {"range": (0, 63), "tile": 80, "overlap": 8} | ({"rounds": rounds} if rounds else {})
    shuffle = random.Random(0).randrange

    def in_any_order(executor, ready):
        while ready:
            ready.rotate(shuffle(len(ready)))
            task = ready.popleft()
            yield task, task.work.function(task.work.request(task.number))

    in_turn = tilestereo.match(*pair, settings=tiled)
    with mock.patch.object(SerialExecutor, "run", in_any_order):
        shuffled = tilestereo.match(*pair, settings=tiled)
    assert in_turn.record["rounds"] > 2
    assert shuffled.record["stages"] == in_turn.record["stages"]
    assert_same_bits(shuffled, in_turn)


@allow_few_consistent
@allow_range_end
def test_small_tiles_leave_no_seams_in_a_frame_that_is_mostly_noise(data):
    tunnel = next(scene for scene in scenes.kitti() if scene.name == "000104_10")
    whole = tilestereo.match(tunnel.left, tunnel.right, None, tunnel.range)
    tiled = tilestereo.match(tunnel.left, tunnel.right, None, tunnel.range, settings={"tile": 256})
    assert np.mean(np.abs(tiled.disparity - whole.disparity) > 1) < 0.001
