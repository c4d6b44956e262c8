"""The descriptors in scratch, and the solves that read them."""

import numpy as np
import pytest
from hypothesis import given, settings

from support.pairs import plane, square_before_a_wall
from support.runs import EVERY_CHANGE, jobs, run_stages, serial_scheduler, surveyed
from support.stores import assert_same_bits
from tilestereo.grid import Box
from tilestereo.runtime.stage import Storage
from tilestereo.stereo.descriptor.describe import describe
from tilestereo.stereo.descriptor.stage import describing_stages
from tilestereo.stereo.descriptor.windows import read_descriptors, weights_of
from tilestereo.stereo.ingest.windows import read_grey
from tilestereo.stereo.matching.stage import matching_stage
from tilestereo.stereo.matching.whole import solve_view
from tilestereo.stereo.plan import VIEWS
from tilestereo.stereo.units import ABSENT, DESCRIPTOR_REACH
from tilestereo.storage.patches import read_patches

LEARNED = {"cost.kind": "learned"}


def described(pair, given_settings):
    """Returns the job of a pair whose descriptors are in scratch."""
    job = surveyed(pair, LEARNED | given_settings)
    serial_scheduler().run(describing_stages(job.plan), Storage(job.scratch, None))
    return job


def test_chunks_and_pieces_change_no_descriptor_and_empty_ones_take_no_room():
    left, right = (view / 1 for view in plane(100, 1100, 3))
    left[:64, 64:256] = np.nan  # a piece
    right[:, 1024:] = np.nan  # a chunk
    job = described((left, right), {"range": (0, 7)})
    box = Box(-5, -20, 103, 1130)
    for view in VIEWS:
        grey = read_grey(job, view, box.grown(DESCRIPTOR_REACH, DESCRIPTOR_REACH))
        wanted = describe(grey, weights_of(job).descriptor)
        np.testing.assert_array_equal(read_descriptors(job, view, box), wanted, strict=True)
    objects = job.scratch.objects
    assert objects["describe-left/row-0/0"]["descriptor 0 64 64 256"].size == 1
    assert {patch.size for patch in objects["describe-right/row-0/1"].values()} == {1}


def test_a_whole_view_is_solved_as_the_pipeline_solves_it():
    left, right = (view / 1 for view in square_before_a_wall())
    left[10:20, 30:50] = right[70:75, 100:130] = np.nan
    job = described((left, right[:, :180]), {"range": (-3, 25), "smoothness.strength": 1.5})
    plan = job.plan
    boxes = {view: plan.tiles(view).image for view in VIEWS}
    for view, other in VIEWS, VIEWS[::-1]:
        box = boxes[view]
        serial_scheduler().run([matching_stage(plan, view)], Storage(job.scratch, None))
        descriptors = [read_descriptors(job, each, boxes[each]) for each in (view, other)]
        grey = read_grey(job, view, box)
        position, margin = solve_view(grey, *descriptors, view, plan.searched, plan.settings, 1.5)
        keys = [key for key in job.scratch.objects if key.startswith(f"solve-{view}/pixels")]
        solved = read_patches(job.scratch, keys, "position", box, box, np.int32, ABSENT)
        np.testing.assert_array_equal(position, solved, strict=True)
        if view == "left":
            solved = read_patches(job.scratch, keys, "margin", box, box, np.uint8, 0)
            np.testing.assert_array_equal(margin, solved, strict=True)


@pytest.mark.slow
@settings(max_examples=6)
@given(jobs())
def test_neither_tiles_nor_the_reference_change_a_bit_under_the_learned_cost(job):
    pair, windows, model, tiling = job
    model = model | LEARNED | {"solver.right_passes": max(1, model["solver.right_passes"])}
    whole = run_stages(pair, model, windows)
    for other in tiling | {"rounds": "exact"}, tiling | EVERY_CHANGE, {"solver.backend": "numpy"}:
        assert_same_bits(run_stages(pair, model | other, windows), whole)
