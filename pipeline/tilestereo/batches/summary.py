"""summary.csv: a batch's manifest as a table for a spreadsheet, with one row a pair or site."""

import csv
import io
import itertools
import re
from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

from tilestereo.datasets.manifest import Entry, Kind
from tilestereo.errors import InputError
from tilestereo.metrics import THRESHOLDS
from tilestereo.outputs.batch_figures import HEIGHT_SCORES
from tilestereo.outputs.evaluate import MASKS
from tilestereo.storage.paths import Location, write_whole


class _Columns(NamedTuple):
    """The columns that depend on what a batch is of."""

    run: tuple[str, ...]  # keys of an entry's `run`
    scores: tuple[str, ...]  # each of which gets a column for each mask
    inputs: tuple[str, ...]  # fields of the pair or the site


_COLUMNS: dict[Kind, _Columns] = {
    "pair": _Columns(
        ("worker_seconds", "rounds", "pending_tiles", "version", "width", "height", "range_min", "range_max"),
        ("pixels", *(f"bad-{each:g}" for each in THRESHOLDS), "D1", "missing", "mean_error", "rms_error"),
        ("left", "right"),
    ),
    "site": _Columns(
        (
            *("worker_seconds", "version", "width", "height", "resolution", "crs", "heights_above"),
            *("pairs", "measured", "filled"),
        ),
        ("cells", *HEIGHT_SCORES),
        ("images",),
    ),
}
_DECIMALS = 6
_MAX_HEADER_BYTES = 2**16
# Where a spreadsheet could see a formula begin: at a cell's start, or after a semicolon or a tab, since it
# may split a line there too, quoted or not.
_FORMULA_START = re.compile(r"""(^|[;\t])(?=[\s"]*[-+=@])""")


def _header(kind: Kind, masks: Collection[str]) -> list[str]:
    """Returns the columns' names, for a batch that scores `masks`."""
    columns = _COLUMNS[kind]
    scores = [f"{key}_{mask}" for mask in MASKS if mask in masks for key in columns.scores]
    return ["name", "status", *columns.run, *scores, "error", "warnings", *columns.inputs]


def _row(entry: Entry, masks: Collection[str]) -> list[object]:
    """Returns an entry's values in the order of `_header`, with None for those that it lacks."""
    columns = _COLUMNS[entry.item.kind]
    run = [entry.run.get(key) for key in columns.run]
    scored = [entry.scores.get(mask, {}) for mask in MASKS if mask in masks]
    scores = [of_mask.get(key) for of_mask in scored for key in columns.scores]
    inputs = [getattr(entry.item, name) for name in columns.inputs]
    return [entry.item.name, entry.status, *run, *scores, entry.error, entry.warnings, *inputs]


def rows(kind: Kind, entries: Iterable[Entry], masks: Collection[str]) -> Iterator[dict[str, object]]:
    """Yields each entry's values by the columns' names. The arguments are those of `write_summary`."""
    header = _header(kind, masks)
    return (dict(zip(header, _row(entry, masks), strict=True)) for entry in entries)


def _cell(value: object) -> object:
    """Returns a value as it is written: a float rounded, and text on one line with `'` before a formula."""
    if isinstance(value, tuple | list):
        value = " | ".join(value)
    if isinstance(value, str):
        return _FORMULA_START.sub(r"\1'", " ".join(value.splitlines()))
    if isinstance(value, float):
        return round(value, _DECIMALS)
    return value


def _csv_line(values: Iterable[object]) -> bytes:
    """Returns one line of the file, in UTF-8."""
    text = io.StringIO()
    csv.writer(text, lineterminator="\n").writerow(map(_cell, values))
    return text.getvalue().encode(errors="backslashreplace")


def write_summary(path: Location, kind: Kind, entries: Iterable[Entry], masks: Collection[str]) -> None:
    """Writes summary.csv, whole or not at all.

    Args:
        path: The file to write.
        kind: What the batch is of.
        entries: One for each row.
        masks: The names in `MASKS` whose scores get columns.
    """
    lines = (_csv_line(_row(entry, masks)) for entry in entries)
    write_whole(path, itertools.chain([_csv_line(_header(kind, masks))], lines))


def check_ownership(path: Location) -> None:
    """Raises InputError unless `path` is absent, empty, or has a header that `write_summary` writes.

    A file to which the user has added a column is the user's, and must not be replaced.
    """
    if not path.exists():
        return
    if path.is_file():
        with path.open("rb") as file:
            start = file.read(_MAX_HEADER_BYTES).decode("utf-8-sig", errors="replace")
        columns = start.partition("\n")[0].strip().split(",")
        masks = [mask for mask in MASKS if f"mean_error_{mask}" in columns]
        if not start or any(columns == _header(kind, masks) for kind in _COLUMNS):
            return
    raise InputError(
        f"{path} is not as tilestereo writes it, and is never replaced: move it, or change OUTDIR"
    )
