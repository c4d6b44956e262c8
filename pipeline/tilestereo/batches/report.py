"""The report's page about a batch of pairs: figures for all, and pictures of as many as keep it small."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from itertools import zip_longest
from pathlib import Path
from typing import Any

from tilestereo.batches.evaluate import batch_figures, verified
from tilestereo.datasets.manifest import Entry, Manifest
from tilestereo.errors import InputError
from tilestereo.outputs.evaluate import MASKS
from tilestereo.outputs.left_image import open_left_image
from tilestereo.outputs.reader import StoreReader
from tilestereo.outputs.report import tuning
from tilestereo.outputs.report.page import write_page
from tilestereo.outputs.report.panels import ERROR_LEGEND, Panel, flag_legend, make_panels
from tilestereo.outputs.report.sample import reduction_step, sample_store
from tilestereo.settings import flatten
from tilestereo.storage.paths import Location


@dataclass
class Row:
    """What the page shows of one pair or site.

    Attributes:
        entry: Its entry in the manifest.
        number: Its place in the manifest, from 1.
        measured: The percentage of its pixels with data, or of its cells, that are measured.
        panels: Its pictures, if it gets any.
        shape: The height and width of those pictures.
    """

    entry: Entry
    number: int
    measured: float | None = None
    panels: list[Panel] = field(default_factory=list)
    shape: tuple[int, int] = (1, 1)

    @property
    def scores(self) -> Mapping[str, Any] | None:
        """The scores over its widest mask, or None if it has failed or has no truth."""
        if self.entry.status != "done":
            return None
        return next(iter(self.entry.scores.values()), None)

    @property
    def mask(self) -> str | None:
        """The description of the mask that `scores` is over."""
        if not self.scores:
            return None
        widest = next(iter(self.entry.scores))
        return MASKS[widest]


def report_batch(manifest: Manifest, file: Path) -> list[str]:
    """Writes the page about a batch into `file`, and returns a sentence for each picture that it lacks."""
    folder = manifest.folder
    header = manifest.header() or {}
    rows = [Row(verified(entry, folder), number) for number, entry in enumerate(manifest.entries(), 1)]
    matched = [row for row in rows if row.entry.matched]

    stages: dict[str, dict[str, Any]] = {}
    for row in matched:
        record = StoreReader(row.entry.item.store(folder)).attributes["run"]
        pixels = record["pixels"]
        row.measured = 100 * pixels["unflagged"] / (pixels["all"] - pixels["no_data"])
        _add_rounds(stages, record["stages"])

    pictured = choose_pictured(matched, _percent_bad)
    omissions = []
    for row in pictured:
        max_pixels = min(tuning.BATCH_MAX_PIXELS_A_PAIR, tuning.BATCH_MAX_PIXELS_IN_ALL // len(pictured))
        for omission in _add_pictures(row, folder, max_pixels):
            omissions.append(f"{row.entry.item.name}: {omission}")

    write_page(
        file,
        "tilestereo.batches",
        "batch.html",
        name=folder.resolve().name,
        dataset=header.get("dataset"),
        rows=rows,
        matched=matched,
        pictured=pictured,
        figures=batch_figures("pair", (row.entry for row in rows)),
        masks=sorted({row.mask for row in rows if row.mask}),
        stages=stages,
        legends={"Flags": flag_legend(), "Error, px": ERROR_LEGEND},
        settings=dict(flatten(header.get("settings", {}))),
    )
    return omissions


def _add_rounds(totals: dict[str, dict[str, Any]], stages: dict[str, dict[str, Any]]) -> None:
    """Adds each stage's tiles by round and pending tiles, from one run's record, to the batch's totals."""
    for name, stage in stages.items():
        total = totals.setdefault(name, {"tiles_by_round": [], "pending_tiles": 0})
        by_round = zip_longest(total["tiles_by_round"], stage["tiles_by_round"], fillvalue=0)
        total["tiles_by_round"] = [sum(counts) for counts in by_round]
        total["pending_tiles"] += stage["pending_tiles"]


def _percent_bad(row: Row) -> float:
    """Returns a pair's bad-2 or, without truth, the percentage of its pixels that are not measured."""
    if row.scores:
        return float(row.scores["bad-2"])
    return 100 - (row.measured or 0)


def choose_pictured(rows: Sequence[Row], badness: Callable[[Row], float]) -> list[Row]:
    """Returns the rows that get pictures: all of a few, or the worst and an even spread up to the best."""
    if len(rows) <= tuning.BATCH_MAX_PICTURED:
        return list(rows)
    worst_first = sorted(rows, key=badness, reverse=True)
    worst = worst_first[: tuning.BATCH_WORST_PICTURED]
    others = worst_first[tuning.BATCH_WORST_PICTURED :]
    count = tuning.BATCH_MAX_PICTURED - len(worst)
    spread = [others[index * (len(others) - 1) // (count - 1)] for index in range(count)]
    return worst + spread


def _add_pictures(row: Row, folder: Location, max_pixels: int) -> list[str]:
    """Sets a row's panels, of up to about `max_pixels` each, and returns the reasons for any that it lacks.

    The data set may have gone since the batch. That costs only the pictures that are made from its files.
    """
    omissions: list[str] = []
    reader = StoreReader(row.entry.item.store(folder))
    step = reduction_step(reader.grid.shape, tuning.BATCH_MAX_SIDE, max_pixels)
    left_image = open_left_image(
        reader, None, lambda reason: omissions.append(f"no left image, since {reason}")
    )
    widest_truth = next(iter(row.entry.item.truths.values())) if row.scores else None
    attempts = [(left_image, widest_truth), (left_image, None), (None, None)]
    for image, truth in attempts:
        try:
            overview = sample_store(reader, step, image, truth).overview
        except InputError as error:
            omissions.append(f"a picture is left out, since {error}")
        else:
            row.panels = make_panels(overview, thumbnails=True)
            row.shape = overview.shape
            break
    return omissions
