"""How the plan meets a memory limit. That the limit holds is measured in the benchmarks."""

import re

import numpy as np
import pytest

import tilestereo
from support.command import info
from support.pairs import plane
from tilestereo import InputError
from tilestereo.api.pipeline import MatchPipeline
from tilestereo.runtime.resources import GIB, Budget
from tilestereo.settings import resolve
from tilestereo.storage.images.opening import open_pair


def pipeline(shape, labels, **given):
    """Returns the pipeline of a blank pair that takes no memory."""
    settings = resolve({"range": (0, labels - 1)}, given)
    blank = np.broadcast_to(np.uint8(0), shape)
    return MatchPipeline(open_pair(blank, blank, settings), settings)


def fitted_tile(pipeline, budget):
    """Returns the side of the tile that is planned for a budget, and asserts that it fits."""
    plan, projection = pipeline.fit(pipeline.draft(), budget)
    assert projection == pipeline.project(plan)
    assert projection.memory(budget.threads) <= budget.memory
    return plan.tile


@pytest.mark.parametrize(
    ("shape", "labels", "tile"),
    [
        ((1080, 1920), 128, 1920),
        ((1500, 1500), 128, 1024),
        ((1080, 1920), 400, 1024),
        ((200_000, 200_000), 4096, 320),
    ],
)
def test_the_default_tile(shape, labels, tile):
    assert pipeline(shape, labels).draft().tile == tile


def test_memory_only_ever_shrinks_the_tile():
    job = pipeline((200_000, 200_000), 128)
    assert [fitted_tile(job, Budget(size)) for size in (64 * GIB, GIB)] == [1024, 1024]
    for budget in Budget(GIB // 2), Budget(GIB, threads=4):
        assert fitted_tile(job, budget) < 1024


@pytest.mark.parametrize(("labels", "mebibytes"), [(2048, 600), (4096, 600), (4096, 700), (4096, 1024)])
def test_a_wide_range_in_little_memory_gets_exact_rounds_and_no_tiny_tiles(labels, mebibytes):
    job = pipeline((600, 4000), labels)
    plan, projection = job.fit(job.draft(), Budget(mebibytes * 2**20))
    assert plan.rounds == "exact"
    assert plan.tile >= 128
    assert projection.scratch_bytes < 1.5 * GIB


def test_rounds_that_were_asked_for_stay_and_tiny_tiles_are_refused():
    job = pipeline((600, 4000), 4096, rounds=5)
    assert job.fit(job.draft(), Budget(GIB))[0].rounds == 5
    with pytest.raises(InputError, match=r"needs at least --memory 7\d\dMiB"):
        job.fit(job.draft(), Budget(600 * 2**20))


@pytest.mark.slow
def test_exact_rounds_for_want_of_memory_are_frozen_and_give_the_untiled_bits(tmp_path):
    pair = plane(300, 1100, 5)
    tight = tilestereo.match(*pair, tmp_path / "out", (0, 1023), settings={"memory": "500MiB"})
    assert tight.record["stages"]["solve-left"]["tiles_by_round"][3] > 4
    np.testing.assert_array_equal(tight.disparity, tilestereo.match(*pair, None, (0, 1023)).disparity)
    assert tilestereo.match(*pair, tmp_path / "out", (0, 1023)).record == tight.record


def test_a_refusal_names_settings_that_fit():
    with pytest.raises(InputError) as refused:
        fitted_tile(pipeline((9000, 9000), 512, tile=2000), Budget(GIB))
    memory, tile = map(int, re.search(r"--memory (\d+)MiB or --tile (\d+)", str(refused.value)).groups())
    assert fitted_tile(pipeline((9000, 9000), 512, tile=2000), Budget(memory * 2**20)) == 2000
    assert fitted_tile(pipeline((9000, 9000), 512, tile=tile), Budget(GIB)) == tile

    with pytest.raises(InputError) as refused:
        fitted_tile(pipeline((9000, 9000), 4096), Budget(GIB // 4))
    (memory,) = re.findall(r"at least --memory (\d+)MiB", str(refused.value))
    assert fitted_tile(pipeline((9000, 9000), 4096), Budget(int(memory) * 2**20)) < 320


@pytest.mark.slow
def test_the_shrunken_tile_is_frozen_in_the_store(tmp_path):
    pair = plane(600, 700, 5)
    first = tilestereo.match(*pair, tmp_path / "out", (0, 255), settings={"memory": "500MiB"})
    assert info(tmp_path / "out")["settings"]["tile"] < 600
    assert tilestereo.match(*pair, tmp_path / "out", (0, 255)).record == first.record


def test_too_many_labels_are_refused_before_any_pixel_is_read():
    huge = np.broadcast_to(0, (200_000, 200_000))
    with pytest.raises(InputError, match="9,001 labels, and the limit is 8,192"):
        tilestereo.match(huge, huge, None, (0, 9000))


def test_too_many_tiles_are_refused():
    with pytest.raises(InputError, match="25,000,000, and the limit is 4,000,000: give a larger --tile"):
        fitted_tile(pipeline((10_000, 10_000), 16, tile=2), Budget(GIB))


def test_a_result_too_large_for_memory_needs_a_store():
    huge = np.broadcast_to(0, (900_000, 900_000))
    with pytest.raises(InputError, match="give a store"):
        tilestereo.match(huge, huge, None, (0, 9))


def test_a_refusal_before_the_range_is_found_says_that_its_figure_may_rise():
    with pytest.raises(InputError, match=r'at least settings=."memory": "\d+MiB.*narrowest range, so allow'):
        tilestereo.match(*plane(100, 200, 5), settings={"memory": "300MiB"})
