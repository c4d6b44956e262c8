"""Disparity files for other tools, written window by window."""

from collections.abc import Callable, Iterable
from pathlib import Path

import numpy as np
import rasterio
from rasterio.windows import Window

from tilestereo.storage.images import Array, gdal_session
from tilestereo.storage.rows import RowFile

Windows = Iterable[tuple[tuple[slice, slice], Array]]


def _write_pfm(path: Path, shape: tuple[int, int], windows: Windows) -> None:
    with path.open("wb") as file:
        pfm = RowFile.create_pfm(file, shape)
        for window, values in windows:
            pfm.write(*window, np.where(np.isnan(values), np.inf, values))  # Middlebury's "unknown"


def _write_tiff(path: Path, shape: tuple[int, int], windows: Windows) -> None:
    image = {"height": shape[0], "width": shape[1], "count": 1, "dtype": "float32", "nodata": np.nan}
    layout = {
        "tiled": True,
        "blockxsize": 256,
        "blockysize": 256,
        "compress": "deflate",
        "bigtiff": "if_safer",
    }
    with gdal_session():
        with rasterio.open(path, "w", driver="GTiff", zlevel=1, **image, **layout) as tiff:
            for window, values in windows:
                tiff.write(values, 1, window=Window.from_slices(*window))
        # GDAL writes its last blocks on closing, where a full disk raises nothing.
        with rasterio.open(path) as tiff:
            for _, block in tiff.block_windows(1):
                tiff.read(1, window=block)


WRITERS: dict[str, Callable[[Path, tuple[int, int], Windows], None]] = {
    ".pfm": _write_pfm,
    ".tif": _write_tiff,
    ".tiff": _write_tiff,
}
