"""The removal of a large run's scratch data."""

from unittest import mock

import pytest

import tilestereo
from support.pairs import plane
from tilestereo.errors import TakenOverError
from tilestereo.grid import Grid
from tilestereo.runtime import removal
from tilestereo.runtime.executor import SerialExecutor
from tilestereo.storage.patches import tile_key
from tilestereo.storage.paths import write_whole


@pytest.fixture
def scratch(tmp_path):
    grid = Grid((30, 20), (10, 10))
    for folder in "copy/left", "pair-1/solve/pixels/turn-1":
        for tile in range(len(grid)):
            write_whole(tmp_path / tile_key(folder, grid, tile), [b"object"])
    (tmp_path / "weights").touch()
    return tmp_path


def files(folder):
    return [path.name for path in folder.rglob("*") if path.is_file()]


def test_tasks_remove_every_row_at_any_depth(scratch):
    removal.remove_rows(scratch, lambda: None, SerialExecutor())
    assert files(scratch) == ["weights"]


def test_a_run_that_was_taken_over_removes_nothing(scratch):
    with pytest.raises(TakenOverError):
        removal.remove_rows(scratch, mock.Mock(side_effect=TakenOverError("taken")), SerialExecutor())
    assert len(files(scratch)) == 13


def test_a_run_of_many_tiles_leaves_no_scratch_data(tmp_path):
    settings = {"preset": "fast", "range": (0, 7), "tile": 32, "overlap": 4}
    with mock.patch.object(removal, "remove_folder", wraps=removal.remove_folder) as in_tasks:
        tilestereo.match(*plane(288, 288, 3), tmp_path / "out", settings=settings)
    assert in_tasks.call_count >= 9
    assert not list((tmp_path / "out").glob(".*"))
