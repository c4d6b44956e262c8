"""Sampling a store of any size into arrays that fit a page: an overview, and a detail at full resolution."""

import contextlib
import functools
import math
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

import numpy as np

from tilestereo.arrays import Array
from tilestereo.grid import Box
from tilestereo.outputs.disparities.scoring import MaskedTruth
from tilestereo.outputs.heights.comparison import Comparison
from tilestereo.outputs.heights.hillshade import hillshade
from tilestereo.outputs.heights.surface import Surface
from tilestereo.outputs.reader import StoreReader
from tilestereo.outputs.report import tuning
from tilestereo.outputs.report.cells import Cells, SampledBox
from tilestereo.outputs.workers import Source, WindowJob, Workers, plain_job
from tilestereo.storage.images.truth import open_values

Layers = dict[str, Array]


class StoreSample(NamedTuple):
    """The two parts of a store that a page can show."""

    overview: SampledBox  # the whole image, reduced
    detail: SampledBox | None  # a small box at full resolution, if the overview is reduced


class _DetailRank(NamedTuple):
    """How well a box suits as the detail. Ranks compare field by field, and the lowest is best."""

    lacking_data: float  # pixels with data that it would need in order to have enough
    off_centre: float  # twice the distance from its middle to the image's, in pixels
    box: Box


class _WindowSample(NamedTuple):
    """What one window adds to the overview."""

    picked: dict[str, Cells]
    sums: dict[str, Cells]
    detail: _DetailRank
    white: float  # the brightest value of any mask


def reduction_step(shape: tuple[int, int], max_side: int, max_pixels: int) -> int:
    """Returns the smallest whole factor that reduces an image of `shape` to within both limits."""
    for_side = max(shape) / max_side
    for_area = math.sqrt(math.prod(shape) / max_pixels)
    return math.ceil(max(for_side, for_area))


def _detail_in(window: Box, values: Array, image: Box) -> _DetailRank:
    """Ranks the box within a window that is nearest the image's middle, by its disparities or heights."""
    height, width = tuning.DETAIL_SHAPE
    top = max(window.top, min((image.bottom - height) // 2, window.bottom - height))
    left = max(window.left, min((image.right - width) // 2, window.right - width))
    box = Box(top, left, top + height, left + width).clipped(window)
    full_area = Box(0, 0, height, width).clipped(image).area
    with_data = int(np.count_nonzero(np.isfinite(values[box.within(window)])))
    return _DetailRank(
        lacking_data=max(0, tuning.DETAIL_ENOUGH_DATA * full_area - with_data),
        off_centre=math.hypot(box.top + box.bottom - image.bottom, box.left + box.right - image.right),
        box=box,
    )


@contextlib.contextmanager
def _sampling(
    reading: WindowJob[Layers], overview: SampledBox, averaged: Sequence[str]
) -> Iterator[Callable[[Box], _WindowSample]]:
    """Is the job that samples a window. The first of the `averaged` layers is the main one."""
    with reading() as read:

        def sample(window: Box) -> _WindowSample:
            layers = read(window)
            return _WindowSample(
                overview.picked(window, layers),
                {name: overview.summed(window, layers[name][..., None]) for name in averaged},
                _detail_in(window, layers[averaged[0]], overview.box),
                float(np.nanmax(layers["mask"], initial=0)) if "mask" in layers else 0,
            )

        yield sample


def _sample(
    reader: StoreReader,
    step: int,
    reading: WindowJob[Layers],
    sources: Sequence[Source],
    workers: Workers,
    with_detail: bool,
) -> tuple[StoreSample, Layers]:
    """Samples what a job reads, and returns that with the cells' means of the main layer and any `ortho`."""
    averaged = [name for name in (reader.main_layer, "ortho") if name in reader.layer_names]
    image = reader.grid.image
    job = functools.partial(_sampling, reading, SampledBox(image, step), averaged)
    windows = workers.map_windows("pictures", job, reader.windows(), sources)
    overview = SampledBox(image, step)
    for window in windows:
        overview.put(window.picked)
    detail = None
    if with_detail and step > 1:
        box = min(window.detail for window in windows).box
        (layers,) = workers.map_windows("detail", reading, [box], sources)
        detail = SampledBox(box, 1, {name: values.copy() for name, values in layers.items()})
    white = max(window.white for window in windows)
    for sampled in filter(None, (overview, detail)):
        _mark_scored(sampled.layers, white)
    means = {name: overview.means(window.sums[name] for window in windows)[..., 0] for name in averaged}
    return StoreSample(overview, detail), means


def _mark_scored(layers: Layers, white: float) -> None:
    """Sets any unknown truth to NaN, and adds `scored` in place of `mask`: known truth where it is white."""
    if "truth" not in layers:
        return
    scored = np.isfinite(layers["truth"])
    layers["truth"][~scored] = np.nan
    if "mask" in layers:
        scored &= layers.pop("mask") == white
    layers["scored"] = scored


@contextlib.contextmanager
def _reading_match(reader: StoreReader, truth: MaskedTruth | None) -> Iterator[Callable[[Box], Layers]]:
    """Is the job that reads a match's layers, with `truth` and `mask` as further ones if there are such."""
    with contextlib.ExitStack() as files:
        readers = {}
        if truth:
            readers["truth"] = files.enter_context(truth.disparities.open())
            if truth.mask:
                readers["mask"] = files.enter_context(open_values(truth.mask))
        yield lambda box: reader.layers(box) | {name: read(*box.slices) for name, read in readers.items()}


def _relief(disparity: Array, nearer_is_larger: bool) -> Array:
    """Returns the hillshade of (y, x) disparities, whose slopes are scaled so that the usual ones show."""
    heights = np.pad(disparity if nearer_is_larger else -disparity, 1, constant_values=np.nan)
    rises = np.hypot(*np.gradient(heights))
    rises = rises[np.isfinite(rises)]
    usual = max(np.percentile(rises, tuning.RELIEF_PERCENTILE) if rises.size else 0, tuning.LEAST_RELIEF)
    cell = float(usual) / tuning.RELIEF_SLOPE
    return hillshade(heights, (cell, cell))


def sample_match(
    reader: StoreReader, step: int, truth: MaskedTruth | None, workers: Workers, with_detail: bool = True
) -> StoreSample:
    """Samples the overview and the detail, with the layer `hillshade`, and with truth `truth` and `scored`.

    The detail lies within one window, as near to the image's middle as there is enough data.

    Raises:
        InputError: The store is damaged, or one of the files cannot be read.
    """
    reading = functools.partial(_reading_match, reader, truth)
    sources: list[Source] = [reader, *(truth.images if truth else [])]
    sample, means = _sample(reader, step, reading, sources, workers, with_detail)
    nearer_is_larger = reader.attributes["run"].get("survey", {}).get("nearer") != "smaller"
    sample.overview.layers["hillshade"] = _relief(means["disparity"], nearer_is_larger)
    if sample.detail:
        sample.detail.layers["hillshade"] = _relief(sample.detail.layers["disparity"], nearer_is_larger)
    return sample


def _surface_layers(reader: StoreReader, comparison: Comparison | None, box: Box) -> Layers:
    """Returns a box of a surface model's layers, with any reference as `truth`."""
    return reader.layers(box) | ({"truth": comparison.reference_on_model(box)} if comparison else {})


def sample_surface_model(
    reader: StoreReader, step: int, comparison: Comparison | None, workers: Workers, with_detail: bool = True
) -> StoreSample:
    """Samples a surface model as `sample_match` does a match. A comparison's reference is the truth.

    The overview's orthoimage is each cell's mean, and so are the heights that it shades: single cells would
    show their noise, not the relief.
    """
    reading = plain_job(functools.partial(_surface_layers, reader, comparison))
    sources = comparison.sources if comparison else [reader]
    sample, means = _sample(reader, step, reading, sources, workers, with_detail)
    model = Surface.of_store(reader)
    sample.overview.layers["ortho"] = means["ortho"]
    padded = np.pad(means["height"], 1, constant_values=np.nan)
    sample.overview.layers["hillshade"] = hillshade(padded, (step * model.cell[0], step * model.cell[1]))
    if detail := sample.detail:
        detail.layers["hillshade"] = hillshade(model.heights(detail.box.grown(1, 1)), model.cell)
    return sample
