"""The report's page about a batch of pairs: figures for all, and pictures of as many as keep it small."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import zip_longest
from typing import Any, NamedTuple

from tilestereo.datasets.manifest import Entry, Manifest
from tilestereo.errors import InputError
from tilestereo.outputs.batch_figures import batch_figures, verified_entries, workers_for
from tilestereo.outputs.disparities.benchmarks import GENERAL, Headline, headline_of
from tilestereo.outputs.evaluate import MASKS, truth_of_match
from tilestereo.outputs.left_image import open_left_image
from tilestereo.outputs.placement import Placement
from tilestereo.outputs.reader import StoreReader
from tilestereo.outputs.report import tuning
from tilestereo.outputs.report.page import has_tiles, write_page
from tilestereo.outputs.report.panels import ERROR_LEGEND, Panel, flag_legend, make_panels
from tilestereo.outputs.report.sample import reduction_step, sample_match
from tilestereo.outputs.report.views import add_left
from tilestereo.outputs.workers import Workers
from tilestereo.settings import flatten
from tilestereo.storage.paths import Location
from tilestereo.storage.store.store import Store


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


class Pictures(NamedTuple):
    """What a task makes for one row."""

    panels: list[Panel]
    shape: tuple[int, int]
    omissions: list[str]  # why any is lacking


def add_pictures(rows: Sequence[Row], make: Callable[[int, Entry], Pictures], workers: Workers) -> list[str]:
    """Sets the rows' panels, and returns a sentence for each that is lacking. `make` gets their size."""
    max_pixels = min(tuning.BATCH_MAX_PIXELS_A_PAIR, tuning.BATCH_MAX_PIXELS_IN_ALL // max(len(rows), 1))
    omissions = []
    made = workers.map("pictures", partial(make, max_pixels), [row.entry for row in rows])
    for row, pictures in zip(rows, made, strict=True):
        row.panels = pictures.panels
        row.shape = pictures.shape
        omissions += [f"{row.entry.item.name}: {omission}" for omission in pictures.omissions]
    return omissions


def _headline(rows: Sequence[Row]) -> Headline:
    """Returns the headline of the data set, if all the scored pairs are of one."""
    scored = [row.entry.item for row in rows if row.scores]
    found = {
        headline_of(item.first_image, *(truth.file for truth in item.truths.values())) for item in scored
    }
    return found.pop() if len(found) == 1 else GENERAL


def _headline_mean(figures: Mapping[str, Any], headline: Headline) -> Mapping[str, Any] | None:
    """Returns the headline's figures: over its own mask, or else over one that serves every scene."""
    for group in headline.group, "plain_mean":
        by_mask = figures.get(group, {})
        for mean in by_mask.get(headline.mask), *by_mask.values():
            if mean and mean["scenes"] == figures["scenes"]:
                return {**mean, "group": group}
    return None


def report_batch(manifest: Manifest, file: Location, placement: Placement) -> list[str]:
    """Writes the page about a batch into `file`, and returns a sentence for each picture that it lacks."""
    folder = manifest.folder.absolute()
    header = manifest.header() or {}
    stages: dict[str, dict[str, Any]] = {}
    with workers_for(manifest, placement, __name__) as workers:
        rows = [Row(entry, number) for number, entry in enumerate(verified_entries(manifest, workers), 1)]
        matched = [row for row in rows if row.entry.matched]
        for row in matched:
            record = Store(row.entry.item.store(folder)).checked_attributes()["run"]
            pixels = record["pixels"]
            row.measured = 100 * pixels["unflagged"] / (pixels["all"] - pixels["no_data"])
            if has_tiles(record):
                _add_rounds(stages, record["stages"])
        headline = _headline(rows)
        pictured = choose_pictured(matched, partial(_percent_bad, headline))
        omissions = add_pictures(pictured, partial(_pictures, folder), workers)

    figures = batch_figures("pair", (row.entry for row in rows))
    write_page(
        file,
        "batch.html",
        name=folder.resolve().name,
        dataset=header.get("dataset"),
        rows=rows,
        matched=matched,
        pictured=pictured,
        figures=figures,
        headline=headline,
        headline_mean=_headline_mean(figures, headline),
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


def _percent_bad(headline: Headline, row: Row) -> float:
    """Returns a pair's headline score or, without truth, the percentage of it that is not measured."""
    if row.scores:
        return float(row.scores[headline.score])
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


def _pictures(folder: Location, max_pixels: int, entry: Entry) -> Pictures:
    """Is one task: makes a pair's panels, of up to about `max_pixels` each.

    The data set may have gone since the batch. That costs only the pictures that are made from its files.
    """
    omissions: list[str] = []
    reader = StoreReader(entry.item.store(folder))
    step = reduction_step(reader.grid.shape, tuning.BATCH_MAX_SIDE, max_pixels)
    left_image = open_left_image(
        reader, None, lambda reason: omissions.append(f"no left image, since {reason}")
    )
    truth = next(iter(entry.item.truths.values())) if entry.status == "done" and entry.scores else None
    try:
        opened = truth_of_match(reader, truth.file, truth.mask, truth.divisor) if truth else None
        overview = sample_match(reader, step, opened, Workers(), with_detail=False).overview
    except InputError as error:
        omissions.append(f"a picture is left out, since {error}")
        overview = sample_match(reader, step, None, Workers(), with_detail=False).overview
    try:
        if left_image:
            add_left(overview, left_image, Workers())
    except InputError as error:
        omissions.append(f"a picture is left out, since {error}")
    return Pictures(make_panels(overview, thumbnails=True), overview.shape, omissions)
