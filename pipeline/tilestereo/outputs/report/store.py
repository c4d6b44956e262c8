"""The report's page about one store."""

import contextlib
from collections.abc import Callable, Mapping
from functools import partial
from typing import Any

import numpy as np

from tilestereo.datasets.manifest import Entry, Manifest, Truth, fingerprint
from tilestereo.errors import InputError, RemoteError
from tilestereo.outputs.disparities.benchmarks import headline_of
from tilestereo.outputs.evaluate import check_no_scoring, compare, score, truth_of_match
from tilestereo.outputs.heights.comparison import Scoring
from tilestereo.outputs.heights.surface import Surface
from tilestereo.outputs.info import info
from tilestereo.outputs.left_image import left_location, open_left_image, open_right_image
from tilestereo.outputs.placement import Placement
from tilestereo.outputs.reader import StoreReader
from tilestereo.outputs.report import tuning
from tilestereo.outputs.report.cells import SampledBox
from tilestereo.outputs.report.page import without_folders, write_page
from tilestereo.outputs.report.panels import Panel, make_panels
from tilestereo.outputs.report.sample import StoreSample, reduction_step, sample_match, sample_surface_model
from tilestereo.outputs.report.surface_panels import make_surface_panels
from tilestereo.outputs.report.views import add_alignment, add_left
from tilestereo.outputs.workers import Workers
from tilestereo.settings import flatten
from tilestereo.storage.images.rgb import RgbImage
from tilestereo.storage.paths import Location, location

# A pair's name may have folders in it, so this many folders above a store are searched for its batch.
_MAX_BATCH_DEPTH = 4


def _truth_from_batch(store: Location) -> Truth | None:
    """Returns the store's truth if it is a scored pair of a batch and that truth still applies."""
    for folder in store.parents[:_MAX_BATCH_DEPTH]:
        with contextlib.suppress(InputError, RemoteError, OSError):
            for entry in Manifest(folder).entries():
                if entry.scores and entry.item.store(folder) == store:
                    return _truth_of_entry(entry, store)
    return None


def _truth_of_entry(entry: Entry, store: Location) -> Truth | None:
    """Returns the truth that a pair's data set scores, unless it has gone or the store has since changed."""
    truths = entry.item.truths
    truth = truths.get(headline_of(entry.item.first_image).mask) or next(iter(truths.values()))
    files_exist = all(location(file).is_file() for file in (truth.file, truth.mask) if file)
    if files_exist and fingerprint(store) == entry.run["fingerprint"]:
        return truth
    return None


def _span(overview: SampledBox, layer: str) -> list[float] | None:
    """Returns the two ends of the bulk of a layer's measured values, or None if there are none."""
    measured = overview.layers[layer][overview.layers["flags"] == 0]
    if not measured.size:
        return None
    span: list[float] = np.percentile(measured, tuning.SPAN_PERCENTILES).tolist()
    return span


def _pictures(
    sample: StoreSample, panels_of: Callable[..., list[Panel]], counts: Mapping[str, int], layer: str
) -> dict[str, Any]:
    """Returns a template's variables for the overview, and for the detail if the overview is reduced."""
    overview, detail = sample
    return {
        "span": _span(overview, layer),
        "overview": overview,
        "panels": panels_of(overview, counts=counts, outline=detail.box if detail else None),
        "detail": detail,
        "detail_panels": panels_of(detail) if detail else [],
    }


def _add_views(
    sample: StoreSample, reader: StoreReader, left: RgbImage, workers: Workers, omissions: list[str]
) -> None:
    """Adds the left image to a sample, and the alignment or else a sentence to `omissions`."""
    boxes = [sampled for sampled in sample if sampled]
    greys = [add_left(sampled, left, workers) for sampled in boxes]
    try:
        if right := open_right_image(reader):
            for sampled, grey in zip(boxes, greys, strict=True):
                add_alignment(sampled, grey, right, reader.window, workers)
    except InputError as error:
        omissions.append(f"the page does not show the views' alignment, since {error}")


def _match_values(
    reader: StoreReader, step: int, left: Location | None, truth: Truth | None, workers: Workers
) -> dict[str, Any]:
    """Returns the variables that store.html has of its own, among them `omissions`."""
    omissions: list[str] = []
    left_image = open_left_image(
        reader, left, lambda reason: omissions.append(f"the page has no left image, since {reason}")
    )
    scores = score(reader, {"all": truth}, None, workers, omissions.append)["all"] if truth else None
    opened = truth_of_match(reader, truth.file, truth.mask, truth.divisor) if truth else None
    sample = sample_match(reader, step, opened, workers)
    if left_image:
        _add_views(sample, reader, left_image, workers, omissions)
    truth_file = str(location(truth.file).resolve()) if truth else None
    return {
        "omissions": omissions,
        "lacks_left": left_image is None,
        "scores": scores,
        "headline": headline_of(truth_file, str(left_location(reader) or "")),
        **_pictures(sample, make_panels, reader.attributes["run"]["pixels"], reader.main_layer),
    }


def _surface_values(
    reader: StoreReader, step: int, truth: Truth | None, scoring: Scoring, workers: Workers
) -> dict[str, Any]:
    """Returns the variables that surface.html has of its own, among them `doubts` about the scores."""
    doubts: list[str] = []
    comparison = None
    scores = None
    if truth:
        comparison = compare(Surface.of_store(reader), truth, scoring, workers)
        scores = comparison.scores(truth.mask, doubts.append)
    sample = sample_surface_model(reader, step, comparison, workers)
    panels_of = partial(make_surface_panels, datum=without_folders(reader.attributes["vertical_datum"]))
    pictures = _pictures(sample, panels_of, reader.attributes["run"]["cells"], reader.main_layer)
    return {"scoring": scoring, "scores": scores, "doubts": doubts, **pictures}


def report_store(
    reader: StoreReader,
    file: Location,
    left: Location | None,
    truth: Truth | None,
    warnings_of: Callable[[Mapping[str, Any]], list[str]],
    scoring: Scoring,
    placement: Placement,
) -> list[str]:
    """Writes the page about one store.

    Args:
        reader: The store.
        file: The page to write.
        left: An image to show in place of the one that was matched.
        truth: The ground truth. Without it, a store in a batch's folder uses its pair's own.
        warnings_of: Gives the warnings for a run's record. It is passed in because `outputs` may not
            import `api`.
        scoring: How a surface model is scored.
        placement: Where the store and the images are read.

    Returns:
        A sentence for each thing that the page lacks, with the reason, and for each doubt about its scores.
    """
    store = reader.path
    truth = truth or _truth_from_batch(store.resolve())
    step = reduction_step(reader.grid.shape, tuning.STORE_MAX_SIDE, tuning.STORE_MAX_PIXELS)
    record = reader.attributes["run"]
    if not reader.is_surface_model:
        check_no_scoring(store, scoring)
    elif left is not None:
        raise InputError(f"--left is for a match, but {store} is a surface model, with its own orthoimage")
    with Workers(placement, reader.grid.image.area, [__name__]) as workers:
        if reader.is_surface_model:
            values = _surface_values(reader, step, truth, scoring, workers)
        else:
            values = _match_values(reader, step, left, truth, workers)
    write_page(
        file,
        "surface.html" if reader.is_surface_model else "store.html",
        name=store.resolve().name.removesuffix(".zarr"),
        info=info(store),
        warnings=warnings_of(record) if reader.is_surface_model or "survey" in record else [],
        truth=truth,
        settings=dict(flatten(reader.attributes["settings"])),
        **values,
    )
    return [*values.get("omissions", []), *values.get("doubts", [])]
