"""The synchronous schedule, sum-product, backtracking and Sun's model, through the tiles."""

import itertools

import imageio.v3 as iio
import numpy as np
import pytest
import zarr
from hypothesis import given, settings
from hypothesis import strategies as st

import scenes
import tilestereo
from benchmarks.fields import Model
from support.command import call, info, refusal
from support.pairs import plane
from support.runs import EVERY_CHANGE, jobs, run_stages
from support.stores import assert_same_bits, stored
from tilestereo import Flag, graphs
from tilestereo.metrics import Tally
from tilestereo.mrf.blocks import TileSolver
from tilestereo.settings import resolve
from tilestereo.stereo.matching import task
from tilestereo.stereo.matching.energy import build_field

SUM_PRODUCT = {"inference": "sum-product"}
SYNCHRONOUS = {"solver.schedule": "synchronous"}
SOLVERS = {
    "sun2003": {"preset": "sun2003"},
    "sum-product": SUM_PRODUCT,
    "synchronous sum-product": SUM_PRODUCT | SYNCHRONOUS,
    "backtracking": {"solver.backtrack": True},
}


def assert_same_run(one, other):
    assert_same_bits(one, other)
    np.testing.assert_array_equal(one.sigma, other.sigma)


@pytest.mark.slow
@pytest.mark.parametrize("solver", SOLVERS)
@settings(max_examples=6)
@given(jobs(), st.integers(1, 24))
def test_exact_rounds_and_settled_ones_give_the_untiled_bits(solver, job, passes):
    pair, windows, model, tiling = job
    model = model | SOLVERS[solver]
    if resolve(model).solver.schedule == "synchronous":
        model["solver.passes"] = passes
    whole, settled, exact = (
        run_stages(pair, model | more, windows)
        for more in ({}, tiling | EVERY_CHANGE, tiling | {"rounds": "exact"})
    )
    assert settled.record["pending_tiles"] == exact.record["pending_tiles"] == 0
    assert_same_run(settled, whole)
    assert_same_run(exact, whole)


@pytest.mark.slow
@pytest.mark.parametrize("solver", SOLVERS)
def test_tiles_smaller_than_the_reach_of_the_passes_with_the_reference(solver):
    pair = plane(7, 9, 1)
    model = {"range": (-2, 3), **SOLVERS[solver], "solver.passes": 5}
    model |= {"solver.right_passes": 2}
    for rounds in {"rounds": "exact"}, EVERY_CHANGE | {"overlap": 0}:
        tiled = run_stages(pair, model | rounds | {"tile": 3, "solver.backend": "numpy"})
        assert_same_run(tiled, run_stages(pair, model))


@pytest.mark.parametrize("tiling", [{}, {"tile": 16, "rounds": "exact"}])
def test_an_image_of_one_row_gets_the_optimum(tiling, motorcycle, monkeypatch):
    models = []
    pair = (motorcycle.left[200:201, 300:400], motorcycle.right[200:201, 300:400])
    raw = {"range": (0, 40), "solver.subpixel": False, "fill.enabled": False, "mean.radius": 0}
    raw |= {"median.enabled": False}

    def recorded(*arguments):
        field = build_field(*arguments)
        models.append(Model(field).graph())
        return field

    monkeypatch.setattr(task, "build_field", recorded)
    run_stages(pair, raw)
    labels = run_stages(pair, raw | tiling).disparity[0].astype(int)
    assert models[0].log_weight(labels) == graphs.max_sum(models[0]).log_weight


@pytest.mark.slow
def test_synchronous_boundary_messages_reach_further_than_the_overlap():
    scene = scenes.blank_square(12, 5)
    model = {"range": (0, 9), "preset": "sun2003", "solver.right_passes": 1, "tile": 24, "overlap": 2}
    with_messages, without = (
        Tally().add(run_stages((scene.left, scene.right), model | more).disparity, scene.truth).bad(1)
        for more in ({}, {"rounds": 1})
    )
    assert with_messages == 0
    assert without > 10


@pytest.mark.slow
@pytest.mark.parametrize(("name", "bar"), [("tsukuba", 2.5), ("venus", 1.2)])
def test_sun2003_on_the_scenes_of_its_paper(data, name, bar):
    scene = next(scene for scene in scenes.middlebury_classic() if scene.name == name)
    given_settings = {"tile": 128, "solver.right_passes": 1}  # only the flags come from the right view
    result = tilestereo.match(scene.left, scene.right, None, scene.range, "sun2003", settings=given_settings)
    assert Tally().add(result.disparity, scene.truth, scene.visible).bad(1) <= bar
    assert result.record["pending_tiles"] == 0
    assert (result.disparity % 1 == 0).all()


def test_sigma_is_large_where_sum_product_is_wrong_and_its_accuracy_is_max_sums(motorcycle):
    census = {"cost.kind": "census"}  # the cost that sum-product has
    default, summed = (
        tilestereo.match(
            motorcycle.left, motorcycle.right, None, motorcycle.range, inference=inference, settings=census
        )
        for inference in ("max-sum", "sum-product")
    )
    before, after = (Tally().add(result.disparity, motorcycle.truth).bad(1) for result in (default, summed))
    assert after < before + 1
    assert default.sigma is None
    scored = np.isfinite(motorcycle.truth) & (summed.flags == 0)
    wrong = abs(summed.disparity - motorcycle.truth)[scored] > 1
    sigma = summed.sigma[scored]
    assert wrong[sigma > 1].mean() > 5 * wrong[sigma < 0.5].mean()


@pytest.mark.parametrize("solver", ["sun2003", "sum-product"])
def test_a_found_range_and_no_data(solver):
    left, right = (view / 1 for view in plane(140, 260, 37))
    left[20:50, 100:150] = right[90:, :30] = np.nan
    result = tilestereo.match(left, right, settings=SOLVERS[solver] | {"tile": 150})
    np.testing.assert_array_equal(np.isnan(result.disparity), np.isnan(left))
    np.testing.assert_array_equal(result.flags == Flag.NO_DATA, np.isnan(left))
    assert (abs(result.disparity[:, 70:] - 37) > 1).mean() < 0.01


@pytest.mark.slow
@pytest.mark.cluster
def test_the_command_on_two_workers_gives_the_calling_threads_bits(tmp_path):
    pair = plane(50, 70, 5)
    for name, view in zip(("l.png", "r.png"), pair, strict=True):
        iio.imwrite(tmp_path / name, view)
    files = [tmp_path / name for name in ("l.png", "r.png", "out")]
    options = "--range", 0, 9, "--preset", "Sun2003", "--inference", "sum-product", "--tile", 48
    call("match", *files, *options, "--workers", 2)
    here = tilestereo.match(*pair, None, (0, 9), "sun2003", inference="sum-product", settings={"tile": 48})
    assert_same_bits(stored(files[2]), here)
    np.testing.assert_array_equal(zarr.open_array(files[2] / "sigma")[:], here.sigma)
    assert info(files[2])["settings"]["solver"]["passes"] == 64
    assert "inference was sum-product and is now max-sum" in refusal("match", *files, *options[:5])


@pytest.mark.parametrize("rounds", [None, "exact"])
def test_an_interrupted_synchronous_run_goes_on_to_the_same_bits(rounds, tmp_path, monkeypatch):
    job = (*plane(70, 120, 5), tmp_path / "out", (0, 9))
    chosen = {
        "settings": SUM_PRODUCT
        | SYNCHRONOUS
        | {"solver.passes": 20, "solver.right_passes": 4, "tile": 48, "overlap": 2, "rounds": rounds}
    }
    solves = itertools.count()
    solve = TileSolver.solve

    def interrupted(*arguments):
        if next(solves) == 7:
            raise KeyboardInterrupt
        return solve(*arguments)

    monkeypatch.setattr(TileSolver, "solve", interrupted)
    with pytest.raises(KeyboardInterrupt):
        tilestereo.match(*job, **chosen)
    resumed = tilestereo.match(*job, **chosen)
    assert resumed.record["tile_solves_reused"] == 7
    assert_same_run(resumed, tilestereo.match(*job[:2], None, job[3], **chosen))
