"""Input images in the files that GDAL reads."""

import contextlib
import math
import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from rasterio.enums import ColorInterp, MaskFlags
from rasterio.errors import RasterioError
from rasterio.windows import Window

from tilestereo.arrays import Array
from tilestereo.errors import InputError
from tilestereo.settings import Input
from tilestereo.storage import probes
from tilestereo.storage.images import jpeg2000
from tilestereo.storage.images.alpha import Alpha, as_alpha
from tilestereo.storage.images.array_file import Packing
from tilestereo.storage.images.bands import (
    chosen_bands,
    clipped_area,
    cmyk_to_rgb,
    masking_bands,
    may_keep_its_type,
    no_data_value,
    reading_bytes,
    to_grey,
)
from tilestereo.storage.images.file_layout import layout_of, unit_and_block
from tilestereo.storage.images.gdal import gdal_session, open_dataset
from tilestereo.storage.images.raster import AS_IT_IS, Reader, printable
from tilestereo.storage.images.truncation import require_whole
from tilestereo.storage.paths import Location
from tilestereo.storage.probes import VisibilityProbe
from tilestereo.storage.store.georeference import Georeference

_DECLARING_ALPHA = ("PNG", "WEBP")  # the drivers of formats in which a last band can only mean alpha

_RGB = ["red", "green", "blue"]
_CMYK = ["cyan", "magenta", "yellow", "black"]


def _alpha_bands(dataset: Any) -> list[int]:
    """Returns the indices, from 0, of a rasterio dataset's alpha bands. An only band is never alpha."""
    if dataset.count == 1:
        return []
    if [meaning.name for meaning in dataset.colorinterp] == [*_RGB, "undefined"]:  # as OpenCV writes alpha
        alpha = _as_alpha(dataset, len(_RGB))
        return [alpha.band] if alpha and alpha.is_crisp else []
    return [band for band, meaning in enumerate(dataset.colorinterp) if meaning == ColorInterp.alpha]


def _as_alpha(dataset: Any, band: int) -> Alpha | None:
    """Returns a band, from 0, that may be alpha, if it holds opacity."""

    def read(rows: slice, columns: slice) -> Array:
        return np.asarray(dataset.read(band + 1, window=Window.from_slices(rows, columns)))

    with contextlib.suppress(RasterioError):  # reading the image will report it
        return as_alpha(read, dataset.shape, band, is_guess=dataset.driver not in _DECLARING_ALPHA)
    return Alpha(band, is_guess=False, shown=1)


def _has_colour_key(dataset: Any) -> bool:
    """Returns whether a colour that is no grey is transparent, as in a PNG. One tag cannot say that."""
    is_keyed = {MaskFlags.per_dataset, MaskFlags.nodata} <= set(dataset.mask_flag_enums[0])
    return is_keyed and len(set(dataset.nodatavals)) > 1


def _palette(dataset: Any) -> Array:
    """Returns a rasterio dataset's palette as (index, 4): red, green, blue and alpha."""
    palette = np.zeros((np.iinfo(dataset.dtypes[0]).max + 1, 4), np.uint16)
    for index, rgba in dataset.colormap(1).items():
        palette[index] = rgba
    return palette


def _stored_black(dataset: Any) -> float | None:
    """Returns the value of black in a grey whose zero is white, unless GDAL's 8-bit palette inverts it."""
    dtype = np.dtype(dataset.dtypes[0])
    if dtype == np.uint8 or dataset.tags(ns="IMAGE_STRUCTURE").get("MINISWHITE") != "YES":
        return None
    if dtype.kind == "f":
        return 1
    bits = dataset.tags(1, ns="IMAGE_STRUCTURE").get("NBITS")
    return int(2 ** int(bits) - 1 if bits else np.iinfo(dtype).max)


def _stacked(dataset: Any, bands: Sequence[int], window: Window, dtype: np.dtype[Any]) -> Array:
    """Returns a window of a rasterio dataset's bands, from 0, as (band, y, x) in their common type."""
    numbers = [band + 1 for band in bands]
    if len(set(dataset.dtypes)) == 1:
        return np.asarray(dataset.read(numbers, window=window))
    return np.stack([dataset.read(number, window=window) for number in numbers], dtype=dtype)


def _failure(name: str, rows: slice, cause: str) -> InputError:
    """Returns the error for rows that cannot be read, given what GDAL said."""
    if missing := re.search(r"([^\n]+): No such file or directory", cause):  # a VRT's source
        return InputError(f"{name} refers to {missing[1]}, which does not exist")
    return InputError(f"{name} is truncated or damaged: rows {rows.start}-{rows.stop - 1} cannot be read")


def _georeference(dataset: Any) -> Georeference | None:
    """Returns a rasterio dataset's CRS and transform, or None if it has neither."""
    crs = dataset.crs.to_wkt() if dataset.crs else None
    if not crs and dataset.transform.is_identity:
        return None
    return Georeference(crs, dataset.transform)


class ImageFile:
    """A `Raster` in any file that GDAL reads.

    Attributes:
        packing: The scale and offset of its first band. They are not applied, since a match needs neither.
        black: The value of black, if what it reads has yet to be inverted.
    """

    portable = True
    mask_name = None

    def __init__(
        self,
        path: Location,
        options: Input = AS_IT_IS,
        colour: bool = False,
        part: str | None = None,
        start: int = 0,
    ) -> None:
        """Reads the file's header, and a sample of a band that is labelled as alpha.

        Args:
            path: Where the file is.
            options: The bands to use, and what counts as no data.
            colour: Whether to read chroma too, if there are three bands or more.
            part: Which of the file's images to read, as `open_dataset` names one. By default the first.
            start: Instead of `part`, the offset in bytes of a file within the file.

        Raises:
            InputError: If the file is not an image, or is seen to be truncated.
        """
        self.name = printable(path)
        self.location = path.absolute()
        self._options = options
        self._part = f"/vsisubfile/{start}_0,{{}}" if start else part
        self._start = start
        with open_dataset(self.location, self.name, self._part) as dataset:
            if not dataset.count or any(each.startswith("complex") for each in dataset.dtypes):
                raise InputError(f"{self.name} holds no image of real numbers")
            require_whole(dataset, self.location, self.name)
            self.shape: tuple[int, int] = dataset.shape
            self.dtype: np.dtype[Any] = np.result_type(*dataset.dtypes)
            self.georeference = _georeference(dataset)
            self.packing = Packing(dataset.scales[0] or 1, dataset.offsets[0])

            layout = layout_of(dataset)
            self._is_one_tile = jpeg2000.is_one_tile(dataset, self.location)
            self.sequential = layout.sequential or self._is_one_tile
            self.unit, self.block = unit_and_block(layout, dataset.width, not isinstance(path, Path))

            self.band_meanings: list[str] = [meaning.name for meaning in dataset.colorinterp]
            self.black = _stored_black(dataset)
            if self.black:
                self.band_meanings[0] = "gray"
            self._has_palette = self.band_meanings[0] == "palette"
            self._has_inks = self.band_meanings[:4] == _CMYK or jpeg2000.is_cmyk(dataset, self.location)
            if self._has_inks:
                self.band_meanings = _RGB
            alpha = _alpha_bands(dataset)
            band_count = 3 if self._has_palette else dataset.count
            is_converted = self._has_palette or self._has_inks  # to RGB, of which no band is alpha
            count, skipped = (len(_RGB), []) if is_converted else (dataset.count, alpha)
            self._bands = chosen_bands(self.name, count, skipped, options)
            self.alphas: Sequence[Alpha] = []
            if masking := masking_bands(alpha, [] if is_converted else self._bands, options):
                with self._open_pixels(dataset) as pixels:
                    self.alphas = [found for band in masking if (found := _as_alpha(pixels, band))]
            self.colour = colour and len(self._bands) >= 3
            # A palette's tag names an index, which GDAL makes transparent.
            has_colour_key = _has_colour_key(dataset)
            self.tag: float | None = None if self._has_palette or has_colour_key else dataset.nodata
            self._has_own_mask = has_colour_key or dataset.mask_flag_enums[0] == [MaskFlags.per_dataset]
            self._no_data = no_data_value(self.tag, options)

            block_bytes = math.prod(dataset.block_shapes[0]) * dataset.count * self.dtype.itemsize
            decoding_bytes = 2 * block_bytes
            if self._is_one_tile:
                decoding_bytes += jpeg2000.decoding_bytes(dataset, self.location)
            if self._has_inks:
                float_bytes = np.result_type(self.dtype, np.float32).itemsize
                decoding_bytes += len(_CMYK) * float_bytes * clipped_area(self.shape, self.unit)
            window_bytes = reading_bytes(self.shape, self.unit, band_count, self.dtype, self.colour)
            self.reading_bytes = window_bytes + decoding_bytes

    def probes(self) -> Sequence[VisibilityProbe]:
        """Returns a probe of the file."""
        return [probes.of_file(self.location)]

    def first_palette_grey(self) -> float | None:
        """Returns the grey of the colour at index 0, if the file has a palette."""
        if not self._has_palette:
            return None
        with open_dataset(self.location, self.name, self._part) as dataset:
            colour = _palette(dataset)[0]
        return float(to_grey([colour[[band]] for band in self._bands], [], None, colour=False).item())

    def _open_pixels(self, dataset: Any) -> contextlib.AbstractContextManager[Any]:
        """Returns a context that yields the dataset to read the bands from: as a rule the file's own."""
        return jpeg2000.in_memory(self.location) if self._is_one_tile else contextlib.nullcontext(dataset)

    @contextlib.contextmanager
    def open(self) -> Iterator[Reader]:
        """Yields a function that reads a window, and raises InputError where the file is damaged."""
        read_window = self._read_palette if self._has_palette else self._read_bands
        with contextlib.ExitStack() as datasets:
            strict = True
            dataset = datasets.enter_context(open_dataset(self.location, self.name, self._part))
            pixels = datasets.enter_context(self._open_pixels(dataset))

            def read(rows: slice, columns: slice) -> Array:
                nonlocal dataset, pixels, strict
                try:
                    with gdal_session(strict):  # another open image may have set it otherwise
                        return read_window(dataset, pixels, Window.from_slices(rows, columns))
                except RasterioError as error:
                    may_be_a_warning = strict and dataset.driver == "JPEG"
                    if not (may_be_a_warning and self._is_intact_jpeg(str(error.__cause__))):
                        raise _failure(self.name, rows, str(error.__cause__)) from None
                strict = False
                dataset.close()  # it remembers the warning
                dataset = datasets.enter_context(open_dataset(self.location, self.name, self._part, strict))
                pixels = dataset
                return read(rows, columns)

            yield read

    def _is_intact_jpeg(self, warning: str) -> bool:
        """Returns whether a JPEG file of which libjpeg has warned has all its pixels."""
        from tilestereo.storage.images.jpeg import has_all_pixels  # slow to import

        return "bad Huffman code" not in warning and has_all_pixels(self.location.read_bytes()[self._start :])

    def _read_palette(self, dataset: Any, pixels: Any, window: Window) -> Array:
        """Returns a window of a file that holds indices into a palette."""
        *colours, alpha = np.moveaxis(_palette(dataset)[pixels.read(1, window=window)], -1, 0)
        bands = [colours[band] for band in self._bands]
        missing = [] if self._options.nodata == "none" else [alpha == 0]
        missing += [pixels.read(each.band + 1, window=window) == 0 for each in self.alphas]
        return to_grey(bands, missing, self._no_data, self.colour)

    def _read_bands(self, dataset: Any, pixels: Any, window: Window) -> Array:
        """Returns a window of a file that holds its values directly."""
        stored = list(range(len(_CMYK))) if self._has_inks else self._bands
        data = _stacked(pixels, stored + [alpha.band for alpha in self.alphas], window, self.dtype)
        bands = list(data[: len(stored)])
        if self._has_inks:
            rgb = cmyk_to_rgb(data[: len(stored)])
            bands = [rgb[band] for band in self._bands]
        missing = list(data[len(stored) :] == 0)
        if self._has_own_mask:  # such as a TIFF's internal mask
            missing.append(dataset.read_masks(1, window=window) == 0)
        if self._options.nodata == "none":
            missing = []
        if may_keep_its_type(bands, missing, self._no_data):
            return np.asarray(bands[0])
        return to_grey(bands, missing, self._no_data, self.colour)
