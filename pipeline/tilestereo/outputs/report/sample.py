"""Sampling a store of any size into arrays that fit a page: an overview, and a detail at full resolution."""

import contextlib
import math
from collections.abc import Iterator
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from tilestereo.arrays import Array, Slices
from tilestereo.datasets.manifest import Truth
from tilestereo.grid import Box
from tilestereo.outputs.heights.comparison import Comparison
from tilestereo.outputs.heights.hillshade import hillshade
from tilestereo.outputs.heights.surface import Surface
from tilestereo.outputs.reader import StoreReader
from tilestereo.outputs.report import tuning
from tilestereo.stereo.flags import Flag
from tilestereo.storage.images.rgb import RgbImage
from tilestereo.storage.images.truth import open_raster, open_truth
from tilestereo.storage.paths import location


@dataclass
class SampledBox:
    """A box of the image, reduced to one pixel for each cell of `step` x `step`.

    Attributes:
        box: The part of the image that is sampled.
        step: The side of a cell, in pixels.
        layers: (y, x) or (y, x, channel) arrays by name. Besides the store's layers, there may be `truth`,
            `scored` (bool) `left` (uint8 RGBA) and `hillshade`.
    """

    box: Box
    step: int
    layers: dict[str, Array] = field(default_factory=dict)

    @property
    def shape(self) -> tuple[int, int]:
        """The rows and columns of cells, including any partial ones at the far edges."""
        height, width = self.box.shape
        return math.ceil(height / self.step), math.ceil(width / self.step)

    def _indices(self, start: int, stop: int, part: slice) -> tuple[Array, Array]:
        """Finds the samples along one axis that lie in `part` of the image.

        Args:
            start: The box's first row or column.
            stop: The one after its last.
            part: A window's rows or columns.

        Returns:
            Those samples' indices in the layers, and their indices in the window.
        """
        middles = np.minimum(np.arange(start, stop, self.step) + self.step // 2, stop - 1)
        inside = np.flatnonzero((middles >= part.start) & (middles < part.stop))
        return inside, middles[inside] - part.start

    def take(self, window: Slices, layers: dict[str, Array]) -> None:
        """Copies the middle pixel of each cell from `layers`, arrays that cover `window` of the image."""
        to_rows, from_rows = self._indices(self.box.top, self.box.bottom, window[0])
        to_columns, from_columns = self._indices(self.box.left, self.box.right, window[1])
        for name, values in layers.items():
            if name not in self.layers:
                self.layers[name] = np.zeros(self.shape + values.shape[2:], values.dtype)
            self.layers[name][np.ix_(to_rows, to_columns)] = values[np.ix_(from_rows, from_columns)]


class StoreSample(NamedTuple):
    """The two parts of a store that a page can show."""

    overview: SampledBox  # the whole image, reduced
    detail: SampledBox  # a small box at full resolution


class _DetailRank(NamedTuple):
    """How well a box suits as the detail. Ranks compare field by field, and the lowest is best."""

    lacking_data: float  # pixels with data that it would need in order to have enough
    off_centre: float  # twice the distance from its middle to the image's, in pixels


class _Sampler:
    """Fills the overview chunk by chunk, and keeps the best detail so far."""

    def __init__(self, reader: StoreReader, step: int) -> None:
        self._image = reader.grid.image
        self._main_layer = reader.main_layer
        self._best_rank = _DetailRank(math.inf, math.inf)
        self.overview = SampledBox(self._image, step)
        self.detail = SampledBox(self._image, 1)  # the first chunk replaces it

    def take(self, window: Slices, layers: dict[str, Array]) -> None:
        """Samples one chunk's layers."""
        self.overview.take(window, layers)
        chunk = Box.of_slices(window)
        box = _detail_box(chunk, self._image)
        rank = _rank(box, layers[self._main_layer][box.within(chunk)], self._image)
        if rank < self._best_rank:
            self._best_rank = rank
            self.detail = SampledBox(box, 1)
            self.detail.take(window, layers)


def reduction_step(shape: tuple[int, int], max_side: int, max_pixels: int) -> int:
    """Returns the smallest whole factor that reduces an image of `shape` to within both limits."""
    for_side = max(shape) / max_side
    for_area = math.sqrt(math.prod(shape) / max_pixels)
    return math.ceil(max(for_side, for_area))


def sample_store(
    reader: StoreReader, step: int, left_image: RgbImage | None, truth: Truth | None
) -> StoreSample:
    """Samples the overview and the detail, in one pass over the store and over each file.

    The detail lies within one chunk, as near to the image's middle as there is enough data.

    Args:
        reader: The store.
        step: The factor by which the overview is reduced.
        left_image: If given, it adds the layer `left`.
        truth: If given, it adds the layers `truth` and `scored`.

    Raises:
        InputError: The store is damaged, or one of the files cannot be read.
    """
    white = 0.0  # the mask's brightest value
    sampler = _Sampler(reader, step)
    for window, layers in _chunks_with_truth(reader, truth):
        sampler.take(window, layers)
        if "mask" in layers:
            white = np.nanmax(layers["mask"], initial=white)
    if truth is not None:
        _mark_scored(sampler.overview.layers, white)
        _mark_scored(sampler.detail.layers, white)
    if left_image is not None:
        _add_left_image(left_image, sampler.overview, sampler.detail)
    return StoreSample(sampler.overview, sampler.detail)


def sample_surface_model(reader: StoreReader, step: int, comparison: Comparison | None) -> StoreSample:
    """Samples a surface model as `sample_store` does a match, and adds the layer `hillshade`.

    The overview's orthoimage is each cell's mean, and so are the heights that it shades: single cells would
    show their noise, not the relief. A comparison adds its reference as the layer `truth`.
    """
    sampler = _Sampler(reader, step)
    totals = {name: np.zeros((*sampler.overview.shape, 2)) for name in ("height", "ortho")}
    for window, layers in reader.chunks():
        if comparison is not None:
            layers["truth"] = comparison.reference_on_model(Box.of_slices(window))
        sampler.take(window, layers)
        for name, sums in totals.items():
            _add_to_cells(sums, step, window, layers[name][..., None])
    with np.errstate(invalid="ignore"):  # a cell without data becomes NaN
        means = {name: sums[..., 0] / sums[..., 1] for name, sums in totals.items()}
    overview = sampler.overview
    detail = sampler.detail
    model = Surface.of_store(reader)
    overview.layers["ortho"] = means["ortho"]
    padded = np.pad(means["height"], 1, constant_values=np.nan)
    overview.layers["hillshade"] = hillshade(padded, (step * model.cell[0], step * model.cell[1]))
    detail.layers["hillshade"] = hillshade(model.heights(detail.box.grown(1, 1)), model.cell)
    return StoreSample(overview, detail)


def _chunks_with_truth(reader: StoreReader, truth: Truth | None) -> Iterator[tuple[Slices, dict[str, Array]]]:
    """Yields the store's chunks, with `truth` and `mask` as further layers if there are such files."""
    shape = reader.grid.shape
    with contextlib.ExitStack() as files:
        readers = {}
        if truth:
            readers["truth"] = files.enter_context(open_truth(location(truth.file), shape, truth.divisor))
            if truth.mask:
                readers["mask"] = files.enter_context(open_raster(location(truth.mask), shape))
        for window, layers in reader.chunks():
            yield window, layers | {name: read(*window) for name, read in readers.items()}


def _detail_box(chunk: Box, image: Box) -> Box:
    """Returns the box of up to the detail's size, within `chunk`, that is nearest the image's middle."""
    height, width = tuning.DETAIL_SHAPE
    central_top = (image.bottom - height) // 2
    central_left = (image.right - width) // 2
    top = max(chunk.top, min(central_top, chunk.bottom - height))
    left = max(chunk.left, min(central_left, chunk.right - width))
    return Box(top, left, top + height, left + width).clipped(chunk)


def _rank(box: Box, values: Array, image: Box) -> _DetailRank:
    """Ranks a candidate for the detail, by its place in the image and its disparities or heights."""
    full_area = Box(0, 0, *tuning.DETAIL_SHAPE).clipped(image).area
    with_data = int(np.count_nonzero(np.isfinite(values)))
    return _DetailRank(
        lacking_data=max(0, tuning.DETAIL_ENOUGH_DATA * full_area - with_data),
        off_centre=math.hypot(box.top + box.bottom - image.bottom, box.left + box.right - image.right),
    )


def _mark_scored(layers: dict[str, Array], white: float) -> None:
    """Sets unknown truth to NaN, and adds `scored` in place of any `mask`: known truth where it is white."""
    scored = np.isfinite(layers["truth"])
    layers["truth"][~scored] = np.nan
    if "mask" in layers:
        scored &= layers.pop("mask") == white
    layers["scored"] = scored


def _add_left_image(left_image: RgbImage, overview: SampledBox, detail: SampledBox) -> None:
    """Adds the layer `left` to both boxes, as uint8 RGBA that is transparent where the store has no data.

    The overview gets each cell's mean, since single pixels would show a photograph's noise, not its content.
    """
    totals = np.zeros((*overview.shape, 4))
    for window, colours in left_image.pieces():
        detail.take(window, {"left": colours})
        _add_to_cells(totals, overview.step, window, colours)
    with np.errstate(invalid="ignore"):  # a cell without data becomes NaN
        overview.layers["left"] = totals[..., :3] / totals[..., 3:]
    for layers in (overview.layers, detail.layers):
        colours = layers["left"]
        colours[(layers["flags"] & Flag.NO_DATA.value) > 0] = np.nan
        layers["left"] = left_image.as_bytes(colours, left_image.levels(colours))


def _add_to_cells(totals: Array, step: int, window: Slices, colours: Array) -> None:
    """Adds one window of an image to the totals of the cells that it touches.

    Args:
        totals: (cell row, cell column, channels + 1) float64: each channel's sum, and the count of pixels.
        step: The side of a cell, in pixels.
        window: Where `colours` lies in the image.
        colours: (y, x, channels), with NaN for no data.
    """
    known = ~np.isnan(colours[..., :1])
    sums = np.concatenate([np.where(known, colours, 0), known], axis=2)
    cells_by_axis = []
    for axis, part in enumerate(window):
        cells, starts = np.unique(np.arange(part.start, part.stop) // step, return_index=True)
        sums = np.add.reduceat(sums, starts, axis=axis)
        cells_by_axis.append(cells)
    totals[np.ix_(*cells_by_axis)] += sums
