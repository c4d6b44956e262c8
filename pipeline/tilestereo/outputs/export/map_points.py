"""A surface model as a point cloud: one point on the map at the centre of each cell."""

import math
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from tilestereo.arrays import Array, Slices
from tilestereo.outputs.heights.surface import Surface
from tilestereo.satellite.layers import CellFlag
from tilestereo.storage.images import las, writers
from tilestereo.storage.projection import crs_name
from tilestereo.storage.store.georeference import applied

KeptChunks = Iterable[
    tuple[Slices, dict[str, Array], Array]
]  # a window, its layers, and which cells to write

_SAMPLE_CELLS = 2**20  # of the orthoimage, for its stretch
_GREY_PERCENTILES = (0.5, 99.5)  # that become black and white in 8 bits
_INTENSITY_PERCENTILES = (0, 100)  # the same in 16 bits, which have room for the highlights


def _ortho_levels(model: Surface, percentiles: tuple[float, float]) -> Array:
    """Returns two percentiles of the orthoimage, from a sample of every chunk. The second is the higher."""
    step = math.ceil(math.sqrt(model.grid.image.area / _SAMPLE_CELLS))
    samples = (model.chunk("ortho", chunk)[::step, ::step] for chunk in range(len(model.grid)))
    known = np.concatenate([sample[np.isfinite(sample)] for sample in samples])
    black, white = np.percentile(known, percentiles) if known.size else (0, 0)
    return np.array([black, white] if black < white else [black - 1, white + 1])


def _points(model: Surface, chunks: KeptChunks, point_type: np.dtype[np.void]) -> Iterator[Array]:
    """Yields each chunk's points as `las.POINT` or `writers.MAP_VERTEX`, as bright as the orthoimage."""
    is_las = point_type == las.POINT
    levels = _ortho_levels(model, _INTENSITY_PERCENTILES if is_las else _GREY_PERCENTILES)
    for window, layers, kept in chunks:
        rows, columns = np.nonzero(kept)
        x, y = applied(model.place.transform, columns + window[1].start + 0.5, rows + window[0].start + 0.5)
        points = np.empty(len(rows), point_type)
        points["point"] = np.column_stack([x, y, layers["height"][kept]])
        brightness = np.nan_to_num(np.interp(layers["ortho"][kept], levels, (0, 1)))
        if is_las:
            points["intensity"] = np.rint(65535 * brightness)
            points["synthetic"] = layers["flags"][kept] == CellFlag.FILLED
        else:
            points["colour"] = np.rint(255 * brightness)[:, None]
        yield points


def write_map_points(path: Path, suffix: str, model: Surface, chunks: KeptChunks) -> None:
    """Writes a .ply, .las or .laz file that names its CRS, and what its heights are above."""
    crs = str(model.place.crs)
    text = f"z is the height in metres above {model.datum}"
    if suffix == ".ply":
        comment = f"x and y are in {crs_name(crs)}; {text}"
        writers.write_ply(path, writers.MAP_VERTEX, _points(model, chunks, writers.MAP_VERTEX), comment)
        return
    height, width = model.grid.shape
    cloud = las.Cloud(crs, applied(model.place.transform, width / 2, height / 2), text)
    las.write_las(path, cloud, _points(model, chunks, las.POINT), compressed=suffix == ".laz")
