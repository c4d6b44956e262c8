"""The report's page about a batch of sites."""

from functools import partial

from tilestereo.datasets.manifest import Entry, Manifest
from tilestereo.errors import InputError
from tilestereo.outputs.batch_figures import batch_figures, verified_entries, workers_for
from tilestereo.outputs.evaluate import compare
from tilestereo.outputs.heights.comparison import Scoring
from tilestereo.outputs.heights.surface import Surface
from tilestereo.outputs.placement import Placement
from tilestereo.outputs.reader import StoreReader
from tilestereo.outputs.report import tuning
from tilestereo.outputs.report.batch import Pictures, Row, add_pictures, choose_pictured
from tilestereo.outputs.report.page import without_folders, write_page
from tilestereo.outputs.report.sample import reduction_step, sample_surface_model
from tilestereo.outputs.report.surface_panels import cell_legend, make_surface_panels
from tilestereo.outputs.workers import Workers
from tilestereo.storage.paths import Location


def report_sites(manifest: Manifest, file: Location, placement: Placement) -> list[str]:
    """Writes the page into `file`, and returns a sentence for each picture that it lacks."""
    folder = manifest.folder.absolute()
    header = manifest.header() or {}
    scoring = Scoring(**header["scoring"])
    with workers_for(manifest, placement, __name__) as workers:
        entries = verified_entries(manifest, workers)
        rows = [Row(entry, number, entry.run.get("measured")) for number, entry in enumerate(entries, 1)]
        matched = [row for row in rows if row.entry.matched]
        pictured = choose_pictured(matched, _percent_bad)
        omissions = add_pictures(pictured, partial(_pictures, folder, scoring), workers)

    write_page(
        file,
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


def _pictures(folder: Location, scoring: Scoring, max_pixels: int, entry: Entry) -> Pictures:
    """Is one task: makes a site's panels, of up to about `max_pixels` each, and any of the difference."""
    reader = StoreReader(entry.item.store(folder))
    step = reduction_step(reader.grid.shape, tuning.BATCH_MAX_SIDE, max_pixels)
    omissions = []
    try:
        comparison = None
        if entry.status == "done" and entry.scores:
            comparison = compare(Surface.of_store(reader), entry.item.truths["all"], scoring, Workers())
        overview = sample_surface_model(reader, step, comparison, Workers(), with_detail=False).overview
    except InputError as error:  # the truth may have gone since the batch
        omissions.append(f"a picture is left out, since {error}")
        overview = sample_surface_model(reader, step, None, Workers(), with_detail=False).overview
    datum = without_folders(reader.attributes["vertical_datum"])
    return Pictures(make_surface_panels(overview, datum, thumbnails=True), overview.shape, omissions)
