"""Input images as windows of grey: floats in the input's own units, with NaN for no data."""

import contextlib
import math
import os
import warnings
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any, Protocol

import numpy as np
import rasterio
import zarr
from numpy.typing import NDArray
from rasterio.enums import ColorInterp, MaskFlags
from rasterio.errors import NotGeoreferencedWarning, RasterioError
from rasterio.windows import Window

from tilestereo.errors import InputError
from tilestereo.storage.files import local_path

Array = NDArray[Any]
Reader = Callable[[slice, slice], Array]

PIECE = (64, 512)  # every unit of reading is made of whole pieces, however the file is laid out
GDAL_CACHE_BYTES = 32 * 2**20
_SQUARE_UNIT = (1024, 1024)
_LUMA = (77 / 256, 150 / 256, 29 / 256)  # exact in binary, so that equal bands give their own value


class Image(Protocol):
    @property
    def name(self) -> str: ...

    @property
    def shape(self) -> tuple[int, int]: ...

    @property
    def unit(self) -> tuple[int, int]:
        """The shape of the windows that are cheap to read."""

    @property
    def sequential(self) -> bool:
        """Whether a window costs all the rows above it, unless one reader takes them in order."""

    @property
    def portable(self) -> bool:
        """Whether another process can read it without the pixels being sent there."""

    @property
    def reading_bytes(self) -> int:
        """The memory that reading one unit takes."""

    def open(self) -> contextlib.AbstractContextManager[Reader]: ...


def _grey(bands: Sequence[Array], missing: Sequence[Array]) -> Array:
    kind = np.result_type(bands[0].dtype, np.float32)
    weights = _LUMA if len(bands) == 3 else [1 / len(bands)] * len(bands)
    with np.errstate(invalid="ignore", over="ignore"):
        grey: Array = np.multiply(bands[0], weights[0], dtype=kind, order="C")
        for band, weight in zip(bands[1:], weights[1:], strict=True):
            grey += np.multiply(band, weight, dtype=kind)
    if bands[0].dtype.kind == "f":
        missing = [*missing, ~np.isfinite(grey)]
    for mask in missing:
        grey[mask] = np.nan
    return grey


def _reading_bytes(shape: tuple[int, int], unit: tuple[int, int], bands: int, dtype: np.dtype[Any]) -> int:
    floats = 3 * np.result_type(dtype, np.float32).itemsize
    return math.prod(map(min, shape, unit)) * (bands * dtype.itemsize + floats)


@contextlib.contextmanager
def gdal_session() -> Iterator[None]:
    # With its shortcuts on, GDAL returns a truncated PNG, PGM or JPEG without complaint.
    strict = {
        "GDAL_PNG_WHOLE_IMAGE_OPTIM": "NO",
        "GDAL_ONE_BIG_READ": "NO",
        "GDAL_ERROR_ON_LIBJPEG_WARNING": "YES",
    }
    warnings.filterwarnings("ignore", category=NotGeoreferencedWarning, module="rasterio")
    with rasterio.Env(GDAL_CACHEMAX=GDAL_CACHE_BYTES, **strict):
        yield


def require_file(path: Path) -> None:
    if not path.exists():
        raise InputError(f"{path} does not exist")
    if path.is_dir():
        raise InputError(f"{path} is a folder, not an image file")
    if not os.access(path, os.R_OK):
        raise InputError(f"{path} cannot be read: permission denied")


def rows_unit(width: int) -> tuple[int, int]:
    return PIECE[0] * max(1, math.prod(_SQUARE_UNIT) // (PIECE[0] * width)), width


class ImageFile:
    """Any raster file that GDAL reads."""

    portable = True

    def __init__(self, path: Path) -> None:
        require_file(path)
        self.name, self._path = str(path), path.absolute()
        with self._dataset() as dataset:
            if not dataset.count or dataset.dtypes[0].startswith("complex"):
                raise InputError(f"{path} holds no image of real numbers")
            self.shape: tuple[int, int] = dataset.shape
            self.dtype = np.dtype(dataset.dtypes[0])
            block = dataset.block_shapes[0]
            striped = block[1] >= dataset.width
            self.unit = rows_unit(dataset.width) if striped else _SQUARE_UNIT
            # GDAL presents one compressed strip as single rows, which is how it presents PNG.
            in_strips = dataset.driver == "GTiff" and dataset.get_tag_item("BLOCK_OFFSET_0_1", "TIFF", bidx=1)
            self.sequential = striped and not in_strips
            decoded_block = 2 * math.prod(block) * dataset.count * self.dtype.itemsize
            self.reading_bytes = (
                _reading_bytes(self.shape, self.unit, dataset.count, self.dtype) + decoded_block
            )

    @contextlib.contextmanager
    def _dataset(self) -> Iterator[Any]:
        with gdal_session():
            try:
                dataset = rasterio.open(self._path)
            except RasterioError:
                raise InputError(
                    f"{self.name} is not an image in a known format, or its header is damaged"
                ) from None
            except UnicodeEncodeError:
                raise InputError(
                    f"the name {self.name!a} is not UTF-8, which GDAL needs: rename it"
                ) from None
            with dataset:
                yield dataset

    @contextlib.contextmanager
    def open(self) -> Iterator[Reader]:
        with self._dataset() as dataset:

            def read(rows: slice, columns: slice) -> Array:
                try:
                    return _read_grey(dataset, Window.from_slices(rows, columns))
                except RasterioError:
                    place = f"rows {rows.start}-{rows.stop - 1}"
                    raise InputError(f"{self.name} is truncated or damaged: {place} cannot be read") from None

            yield read


def _read_grey(dataset: Any, window: Window) -> Array:
    data = dataset.read(window=window)
    if dataset.colorinterp[0] == ColorInterp.palette:
        palette = np.zeros((np.iinfo(data.dtype).max + 1, 4), np.uint8)
        for index, colour in dataset.colormap(1).items():
            palette[index] = colour
        *colours, alpha = np.moveaxis(palette[data[0]], -1, 0)
        return _grey(colours, [alpha == 0])
    is_alpha = [meaning == ColorInterp.alpha and dataset.count > 1 for meaning in dataset.colorinterp]
    bands = [band for band, alpha in zip(data, is_alpha, strict=True) if not alpha]
    missing = [band == 0 for band, alpha in zip(data, is_alpha, strict=True) if alpha]
    if dataset.nodata is not None:
        missing.append(np.all([band == dataset.nodata for band in bands], axis=0))
    if dataset.mask_flag_enums[0] == [MaskFlags.per_dataset]:
        missing.append(dataset.read_masks(1, window=window) == 0)
    return _grey(bands, missing)


class ImageArray:
    """A NumPy, Dask or Zarr array: (y, x), (y, x, band) as image libraries have it, or (band, y, x)."""

    unit = _SQUARE_UNIT
    sequential = False

    def __init__(self, array: Any, name: str) -> None:
        if not hasattr(array, "shape") or not isinstance(getattr(array, "dtype", None), np.dtype):
            raise InputError(f"{name} must be a path or an array, not {type(array).__name__}")
        shape = array.shape
        if len(shape) not in (2, 3) or not all(side > 0 for side in shape) or array.dtype.kind not in "buif":
            raise InputError(f"{name} is not an image: it has shape {shape} and type {array.dtype}")
        self.name, self._array = name, array
        self._bands_first = len(shape) == 3 and max(shape[0], 4) < shape[2]
        self.shape: tuple[int, int] = (shape[1], shape[2]) if self._bands_first else (shape[0], shape[1])
        self.portable = isinstance(array, zarr.Array) and not isinstance(
            array.store, zarr.storage.MemoryStore
        )
        bands = math.prod(shape) // math.prod(self.shape)
        self.reading_bytes = _reading_bytes(self.shape, self.unit, bands, array.dtype)

    def _read(self, rows: slice, columns: slice) -> Array:
        part = self._array[:, rows, columns] if self._bands_first else self._array[rows, columns]
        part = part.compute() if hasattr(part, "compute") else np.asanyarray(part)
        layered = part if self._bands_first else np.ma.atleast_3d(part).transpose(2, 0, 1)
        bands = list(np.asarray(layered))
        missing: list[Any] = [np.ma.getmaskarray(layered).all(axis=0)] if np.ma.is_masked(layered) else []
        if len(bands) in (2, 4) and not self._bands_first:
            missing.append(bands.pop() == 0)
        return _grey(bands, missing)

    def open(self) -> contextlib.AbstractContextManager[Reader]:
        return contextlib.nullcontext(self._read)


def as_image(source: Any, name: str) -> Image:
    """`name` is what messages call an array."""
    return (
        ImageFile(local_path(source)) if isinstance(source, str | os.PathLike) else ImageArray(source, name)
    )
