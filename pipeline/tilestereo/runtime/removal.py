"""Removes a large run's scratch data on its workers, a row of tiles to a task."""

import functools
from collections.abc import Callable, Iterator

from tilestereo.grid import Grid
from tilestereo.runtime.executor import Executor, Work
from tilestereo.storage.patches import is_row_folder
from tilestereo.storage.paths import Location, remove_folder, subfolders

_MOST_TILES_IN_ONE_GO = 64  # up to which a listing for each row would cost more than it saves


def goes_by_rows(grid: Grid) -> bool:
    """Returns whether the scratch data of so many tiles is worth a task for each row."""
    return len(grid) > _MOST_TILES_IN_ONE_GO


def remove_rows(folder: Location, before_change: Callable[[], None], executor: Executor) -> None:
    """Removes every row of tiles below a folder. Only a few files and the emptied folders are left.

    Args:
        folder: of scratch data.
        before_change: raises once another run has taken over.
        executor: runs the removals.
    """
    rows = list(_rows_below(folder))
    remove = functools.partial(_remove, before_change)
    work = Work(remove, rows.__getitem__, lambda row: f"removing {rows[row]}")
    dict(executor.map(work, range(len(rows))))


def _rows_below(folder: Location) -> Iterator[Location]:
    """Yields the folders of rows, without listing their files."""
    for below in subfolders(folder):
        if is_row_folder(below.name):
            yield below
        else:
            yield from _rows_below(below)


def _remove(before_change: Callable[[], None], folder: Location) -> None:
    """Removes a folder, unless it now belongs to another run."""
    before_change()
    remove_folder(folder)
