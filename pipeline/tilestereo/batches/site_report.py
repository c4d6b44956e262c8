"""The report's page about a batch of sites."""

from pathlib import Path

from tilestereo.batches.evaluate import batch_figures, verified
from tilestereo.batches.report import Row, choose_pictured
from tilestereo.datasets.manifest import Manifest
from tilestereo.errors import InputError
from tilestereo.outputs.evaluate import compare
from tilestereo.outputs.heights.comparison import Scoring
from tilestereo.outputs.heights.surface import Surface
from tilestereo.outputs.reader import StoreReader
from tilestereo.outputs.report import tuning
from tilestereo.outputs.report.page import without_folders, write_page
from tilestereo.outputs.report.sample import reduction_step, sample_surface_model
from tilestereo.outputs.report.surface_panels import cell_legend, make_surface_panels
from tilestereo.storage.paths import Location


def report_sites(manifest: Manifest, file: Path) -> list[str]:
    """Writes the page into `file`, and returns a sentence for each picture that it lacks."""
    folder = manifest.folder
    header = manifest.header() or {}
    scoring = Scoring(**header["scoring"])
    entries = (verified(entry, folder) for entry in manifest.entries())
    rows = [Row(entry, number, entry.run.get("measured")) for number, entry in enumerate(entries, 1)]
    matched = [row for row in rows if row.entry.matched]

    pictured = choose_pictured(matched, _percent_bad)
    omissions = []
    for row in pictured:
        max_pixels = min(tuning.BATCH_MAX_PIXELS_A_PAIR, tuning.BATCH_MAX_PIXELS_IN_ALL // len(pictured))
        try:
            _add_pictures(row, folder, max_pixels, scoring if row.scores else None)
        except InputError as error:  # the truth may have gone since the batch
            omissions.append(f"{row.entry.item.name}: a picture is left out, since {error}")
            _add_pictures(row, folder, max_pixels, None)

    write_page(
        file,
        "tilestereo.batches",
        "sites.html",
        name=folder.resolve().name,
        dataset=header["dataset"],
        rows=rows,
        matched=matched,
        pictured=pictured,
        figures=batch_figures("site", (row.entry for row in rows)),
        scoring=scoring,
        legend=cell_legend(),
        settings=header["settings"],
    )
    return omissions


def _percent_bad(row: Row) -> float:
    """Returns the percentage of a site's cells that are wrong or, without truth, that are not measured."""
    return 100 - float(row.scores["completeness"] if row.scores else row.measured or 0)


def _add_pictures(row: Row, folder: Location, max_pixels: int, scoring: Scoring | None) -> None:
    """Sets a row's panels, of up to about `max_pixels` each. With `scoring`, one is of the difference."""
    site = row.entry.item
    reader = StoreReader(site.store(folder))
    step = reduction_step(reader.grid.shape, tuning.BATCH_MAX_SIDE, max_pixels)
    comparison = compare(Surface.of_store(reader), site.truths["all"], scoring) if scoring else None
    overview = sample_surface_model(reader, step, comparison).overview
    datum = without_folders(reader.attributes["vertical_datum"])
    row.panels = make_surface_panels(overview, datum, thumbnails=True)
    row.shape = overview.shape
