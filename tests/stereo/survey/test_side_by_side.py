"""The search for the range does not wait for the geometry, and finds the same whichever ends first."""

from unittest import mock

import numpy as np
import pytest

import scenes
from support import runs
from tilestereo.errors import GeometryError
from tilestereo.grid import Grid
from tilestereo.runtime.executor import SerialExecutor
from tilestereo.runtime.stage import grouped
from tilestereo.stereo.survey import task


class NewestFirst(SerialExecutor):
    """Runs a task as soon as it is ready, as an idle worker would."""

    def run(self, ready):
        while ready:
            ready.rotate(1)
            yield next(super().run(ready))


def surveyed(pair, executor):
    """Returns a pair's job, and the requests of its searches."""
    with (
        mock.patch.object(runs, "SerialExecutor", executor),
        mock.patch.object(task, "search", wraps=task.search) as search,
    ):
        job = runs.surveyed(pair, {"preset": "fast"})
    return job, [call.args[1] for call in search.call_args_list]


def test_parts_that_were_searched_before_the_offset_was_known_are_searched_again():
    scene = scenes.slope((1300, 1100), 300, across=0.2)
    pair = scene.left, np.roll(scene.right, 2, axis=0)
    in_turn, requests = surveyed(pair, SerialExecutor)
    assert in_turn.plan.has_local_windows
    assert [request.geometry is None for request in requests] == [False] * 4

    guessing, requests = surveyed(pair, NewestFirst)
    assert [request.geometry is None for request in requests] == [True] * 3 + [False] * 4
    assert guessing.plan == in_turn.plan
    kept = {key: arrays for key, arrays in guessing.scratch.objects.items() if "seen-in-line" not in key}
    np.testing.assert_equal(kept, in_turn.scratch.objects)


def test_a_refused_pair_is_searched_no_further():
    unrelated = [scenes.slope((300, 1100), 10, across=0).left[::step] for step in (1, -1)]
    with mock.patch.object(task, "_cell_spans", side_effect=AssertionError), pytest.raises(GeometryError):
        surveyed(unrelated, SerialExecutor)


@pytest.mark.parametrize("tile", [(1024, 1024), (1024, 4096), (64, 100_000), (100_000, 100_000)])
@pytest.mark.parametrize("threads", [0, 1, 200, 5000])
def test_groups_are_of_whole_tiles_and_leave_every_thread_several(tile, threads):
    tiles = Grid((100_000, 100_000), tile)
    groups = grouped(tiles, threads, most=16)
    assert not np.remainder(groups.tile_shape, tile).any()
    assert len(tiles.touching(groups.core(0))) <= 16
    assert min(len(tiles), 4 * threads) <= len(groups) <= max(len(tiles) // 8, 16 * threads, 1)
