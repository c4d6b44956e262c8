"""A surface model as a point cloud: one point on the map at the centre of each cell."""

import functools
import math

import numpy as np

from tilestereo.arrays import Array
from tilestereo.grid import Box
from tilestereo.outputs.export.counts import Counts
from tilestereo.outputs.export.parts import Encoded, Literal, PartedFile, Piece
from tilestereo.outputs.export.values import Values
from tilestereo.outputs.reader import StoreReader
from tilestereo.outputs.workers import Workers, plain_job
from tilestereo.satellite.layers import CellFlag
from tilestereo.storage.images.writers import las, ply
from tilestereo.storage.projection import crs_name
from tilestereo.storage.store.georeference import Georeference, applied

_SAMPLE_CELLS = 2**20  # of the orthoimage, for its stretch
_GREY_PERCENTILES = (0.5, 99.5)  # that become black and white in 8 bits
_INTENSITY_PERCENTILES = (0, 100)  # the same in 16 bits, which have room for the highlights


def _ortho_sample(reader: StoreReader, chunk: int) -> Array:
    """Returns a chunk's share of a sample of the orthoimage's known values."""
    step = math.ceil(math.sqrt(reader.grid.image.area / _SAMPLE_CELLS))
    sample = reader.chunk("ortho", chunk)[::step, ::step]
    return np.asarray(sample[np.isfinite(sample)])


def _ortho_levels(reader: StoreReader, percentiles: tuple[float, float], workers: Workers) -> Array:
    """Returns two percentiles of the orthoimage, from a sample of every chunk. The second is the higher."""
    known = np.concatenate(
        workers.map("colours", functools.partial(_ortho_sample, reader), range(len(reader.grid)))
    )
    black, white = np.percentile(known, percentiles) if known.size else (0, 0)
    return np.array([black, white] if black < white else [black - 1, white + 1])


def cell_centres(place: Georeference, box: Box, height: Array, kept: Array) -> Array:
    """Returns float64 (n, 3): x and y on the map and the height of a box's `kept` cells, in raster order."""
    rows, columns = np.nonzero(kept)
    x, y = applied(place.transform, columns + box.left + 0.5, rows + box.top + 0.5)
    return np.column_stack([x, y, height[kept]])


def _points(values: Values, levels: Array, point_type: np.dtype[np.void], box: Box) -> Array:
    """Returns a box's points as `las.POINT` or `ply.MAP_VERTEX`, as bright as the orthoimage."""
    assert values.surface is not None
    layers = values.reader.layers(box)
    kept = values.options.kept(layers)
    points = np.empty(np.count_nonzero(kept), point_type)
    points["point"] = cell_centres(values.surface.place, box, layers["height"], kept)
    brightness = np.nan_to_num(np.interp(layers["ortho"][kept], levels, (0, 1)))
    if point_type == las.POINT:
        points["intensity"] = np.rint(65535 * brightness)
        points["synthetic"] = layers["flags"][kept] == CellFlag.FILLED
    else:
        points["colour"] = np.rint(255 * brightness)[:, None]
    return points


def _encode_ply(values: Values, levels: Array, box: Box) -> Encoded:
    """Returns a box's vertices, and their number."""
    points = _points(values, levels, ply.MAP_VERTEX, box)
    return Encoded([points.tobytes()], len(points))


def _encode_las(values: Values, levels: Array, cloud: las.Cloud, box: Box) -> Encoded:
    """Returns a box's points and their `las.Group`, or None if it has none."""
    points = _points(values, levels, las.POINT, box)
    data, group = las.encode_points(cloud, points) if len(points) else (b"", None)
    return Encoded([data], group)


def map_point_pieces(file: PartedFile, values: Values, workers: Workers) -> tuple[list[Piece], Counts]:
    """Returns the pieces of a .ply, .las or .laz file that names its CRS, and what its heights are above."""
    model = values.surface
    assert model is not None
    crs = str(model.place.crs)
    text = f"z is the height in metres above {model.datum}"
    windows = values.reader.windows()
    if values.options.suffix == ".ply":
        levels = _ortho_levels(values.reader, _GREY_PERCENTILES, workers)
        parts = file.encode(
            plain_job(functools.partial(_encode_ply, values, levels)), windows, [values.reader]
        )
        count = sum(part.facts for part in parts)
        header = ply.encode_header(ply.MAP_VERTEX, count, f"x and y are in {crs_name(crs)}; {text}")
        end = b""
    else:
        height, width = model.grid.shape
        middle = applied(model.place.transform, width / 2, height / 2)
        cloud = las.Cloud(crs, middle, text, compressed=values.options.suffix == ".laz")
        levels = _ortho_levels(values.reader, _INTENSITY_PERCENTILES, workers)
        parts = file.encode(
            plain_job(functools.partial(_encode_las, values, levels, cloud)), windows, [values.reader]
        )
        groups = [part.facts for part in parts if part.facts]
        count = sum(group.points for group in groups)
        header, end = las.encode_ends(cloud, groups)
    return [Literal(header), *(part.spans[0] for part in parts), Literal(end)], Counts(kept=count)
