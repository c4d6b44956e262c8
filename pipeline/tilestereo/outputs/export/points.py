"""A match as a point cloud: one point in the left camera's frame for each pixel that has a depth."""

import contextlib
import functools
import math
from collections.abc import Callable, Iterator

import numpy as np

from tilestereo.arrays import Array
from tilestereo.grid import Box
from tilestereo.outputs.export.counts import Counts
from tilestereo.outputs.export.parts import Encoded, Literal, PartedFile, Piece
from tilestereo.outputs.export.values import Values
from tilestereo.outputs.workers import Source, Workers
from tilestereo.stereo.geometry.pinhole import Cameras
from tilestereo.storage.images.rgb import Levels, RgbImage
from tilestereo.storage.images.writers import ply

_AXES = "x right, y down, z forward from the left camera"
_PIXELS_AT_ONCE = 2**15  # so many points stay in the cache while they are made
_SAMPLE_PIXELS = 2**20  # of the left image, for its contrast stretch


def vertices(cameras: Cameras, box: Box, depth: Array, colours: Array | None = None) -> Array:
    """Returns the points of a box in raster order, as `ply.VERTEX` or `ply.COLOURED_VERTEX`.

    Args:
        cameras: The match's.
        box: Pixels of the left image.
        depth: (y, x), with NaN where there is no point.
        colours: (y, x, 3) uint8.
    """
    is_point = depth > 0
    points = np.empty(np.count_nonzero(is_point), ply.VERTEX if colours is None else ply.COLOURED_VERTEX)
    start = 0
    for strip in box.cut((max(1, _PIXELS_AT_ONCE // box.shape[1]), box.shape[1])):
        pixels = strip.within(box)
        kept = np.flatnonzero(is_point[pixels])
        rows, columns = np.divmod(kept.astype(np.int32), box.shape[1])
        made = points[start : start + len(kept)]
        made["point"] = cameras.points(rows + strip.top, columns + strip.left, depth[pixels].take(kept))
        if colours is not None:
            made["colour"] = colours[pixels].reshape(-1, 3).take(kept, axis=0)
        start += len(kept)
    return points


@contextlib.contextmanager
def _sampling(image: RgbImage, step: int) -> Iterator[Callable[[Box], Array]]:
    """Is the job that returns every `step`th colour of a window, as (n, 3)."""
    with image.open() as read:
        yield lambda box: read(*box.slices).reshape(-1, 3)[::step].copy()  # a view would keep the window


def _levels(image: RgbImage, windows: list[Box], workers: Workers) -> Levels:
    """Returns the image's contrast stretch. Unless it has 8 bits, that takes a pass over it."""
    if image.is_bytes:
        return image.levels(np.empty(0))
    job = functools.partial(_sampling, image, math.ceil(math.prod(image.shape) / _SAMPLE_PIXELS))
    return image.levels(np.vstack(workers.map_windows("colours", job, windows, [image.grey])))


@contextlib.contextmanager
def _encoding(
    values: Values, image: RgbImage | None, levels: Levels | None
) -> Iterator[Callable[[Box], Encoded]]:
    """Is the job that encodes a window's points."""
    with image.open() if image else contextlib.nullcontext() as read:

        def encode(box: Box) -> Encoded:
            assert values.cameras is not None
            colours = RgbImage.as_bytes(read(*box.slices), levels)[..., :3] if read and levels else None
            depth = values.window(box)
            return Encoded([vertices(values.cameras, box, depth.values, colours).tobytes()], depth.counts)

        yield encode


def point_pieces(
    file: PartedFile, values: Values, image: RgbImage | None, workers: Workers
) -> tuple[list[Piece], Counts]:
    """Encodes the points, in colour if there is a left image, and returns the pieces of a PLY file."""
    windows = values.reader.windows()
    levels = _levels(image, windows, workers) if image else None
    sources: list[Source] = [values.reader, image.grey] if image else [values.reader]
    parts = file.encode(functools.partial(_encoding, values, image, levels), windows, sources)
    counts = sum((part.facts for part in parts), Counts())
    header = ply.encode_header(ply.COLOURED_VERTEX if image else ply.VERTEX, counts.kept, _AXES)
    return [Literal(header), *(part.spans[0] for part in parts)], counts
