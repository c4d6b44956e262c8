"""An image's decoded pixels, which wait in scratch until its tone curve is known and it can be copied.

So the input is read only once. Each window is kept in the narrowest type that loses nothing.
"""

import contextlib
import functools
from collections.abc import Iterator, Sequence

import numpy as np

from tilestereo.arrays import Array
from tilestereo.grid import Box, Grid
from tilestereo.stereo.ingest.image_copy import COPY_UNIT
from tilestereo.stereo.ingest.pieces import WHOLE_CHUNKS, boxes_of_pieces
from tilestereo.stereo.ingest.windowing import Windowing
from tilestereo.storage.images.raster import SQUARE_UNIT, Image, Reader
from tilestereo.storage.images.views import View
from tilestereo.storage.patches import patch_name, row_folder
from tilestereo.storage.probes import VisibilityProbe
from tilestereo.storage.scratch import Arrays, Scratch
from tilestereo.storage.store.layers import CHUNK

_FOLDER = "decoded"
# Types for floats that hold whole numbers, and the value of one step. The last is for the grey of RGB bytes.
_NARROW_TYPES = ((np.uint8, 1), (np.uint16, 1), (np.int16, 1), (np.uint16, 1 / 256))
_STEP = "step"  # the name of an object's array of that value, in the type that the reader gave
_TRIAL = np.s_[..., ::61, ::61]  # the few pixels that are looked at first
_PLANES_WITH_CHROMA = 3
_WORKING_PLANES = 4  # of a chunk, while it is narrowed or read


def _bits(values: Array) -> Array:
    """Returns a view of numbers in a type whose values are equal only if every bit is."""
    return values.view(f"{'u' if values.itemsize <= np.uint64().itemsize else 'V'}{values.itemsize}")


def _in_steps(values: Array, dtype: type, step: float) -> Array | None:
    """Returns floats as whole numbers of steps, or None unless those give them back exactly."""
    with np.errstate(invalid="ignore", over="ignore"):
        steps: Array = (values if step == 1 else values / step).astype(dtype)
    restored = np.multiply(steps, step, dtype=values.dtype)
    return steps if np.array_equal(_bits(restored), _bits(values)) else None


def _narrowed(values: Array) -> tuple[Array, float]:
    """Returns an array in its narrowest type, and the value of one step of that."""
    if values.dtype.kind == "f":
        for dtype, step in _NARROW_TYPES:
            is_likely = _in_steps(values[_TRIAL], dtype, step) is not None
            if is_likely and (steps := _in_steps(values, dtype, step)) is not None:
                return steps, step
    return values, 1


def _shrunk(patch: Array) -> Array:
    """Returns one pixel of a patch that has one value all over, and any other patch as it is."""
    corner = patch[..., :1, :1]
    is_uniform = all((_bits(part) == _bits(corner)).all() for part in (patch[_TRIAL], patch))
    return corner.copy() if is_uniform else patch


def _restored(arrays: Arrays, patch: Box) -> Array:
    """Returns a patch of an open object as it was read. A uniform one has strides of zero."""
    values = arrays[patch_name("values", patch)]
    step = arrays[_STEP]
    if values.dtype != step.dtype:
        values = np.multiply(values, step, dtype=step.dtype)
    shape = *values.shape[:-2], *patch.shape
    return values if values.shape == shape else np.broadcast_to(values, shape)


def most_bytes(image: Image) -> int:
    """Returns the most that a decoded pixel of an image takes."""
    return np.result_type(image.dtype, np.float32).itemsize * (_PLANES_WITH_CHROMA if image.colour else 1)


def working_bytes(image: Image) -> int:
    """Returns the memory that keeping a window of an image takes, or reading one back."""
    return _WORKING_PLANES * most_bytes(image) * Box(0, 0, CHUNK, CHUNK).clipped(Box(0, 0, *image.shape)).area


class Decoded(View[Image]):
    """An `Image` that gives another one's pixels from scratch, once all its windows have been kept."""

    def __init__(self, image: Image, scratch: Scratch) -> None:
        """Takes a part of scratch that nothing else writes, not even another run of the same command."""
        super().__init__(image)
        del self._source  # which may hold an array, and must not travel to workers
        self.windowing = Windowing.by_block(image)
        self.unit = SQUARE_UNIT
        self.block = Box(0, 0, *SQUARE_UNIT)
        self.sequential = False
        self.portable = True
        self.reading_bytes = working_bytes(image)
        self._scratch = scratch
        self._object_shape = image.unit[0], COPY_UNIT[1]  # so that a long row's copy is many tasks' work

    def probes(self) -> Sequence[VisibilityProbe]:
        """Returns none, since the run has its own of scratch."""
        return []

    def objects(self, box: Box) -> list[Box]:
        """Returns the boxes of the scratch objects that meet a box."""
        return self.windowing.windows(box, self._object_shape)

    def most_objects(self) -> int:
        """Returns how many scratch objects there are, at most."""
        windows = Grid(self.windowing.group, self.windowing.window)
        return (
            len(self.windowing.groups) * len(windows) * len(Grid(windows.core(0).shape, self._object_shape))
        )

    def keep(self, window: Box, values: Array) -> None:
        """Writes one of the windows of `windowing`, as the image's reader has returned it."""
        for box in self.objects(window):
            narrow, step = _narrowed(values[..., *box.within(window)])
            patches = {
                patch_name("values", patch): _shrunk(narrow[..., *patch.within(box)])
                for patch in boxes_of_pieces(box, WHOLE_CHUNKS)
            }
            self._scratch.write(self._key(box), {**patches, _STEP: np.array([step], values.dtype)})

    def remove(self, row: int | None) -> None:
        """Removes the objects that begin in one row of chunks, or else all."""
        self._scratch.remove_folder(_FOLDER if row is None else row_folder(_FOLDER, row))

    @contextlib.contextmanager
    def open(self) -> Iterator[Reader]:
        """Yields a function that reads a window."""
        yield self._read

    def _key(self, box: Box) -> str:
        """Returns the key of the object that holds a box."""
        return f"{row_folder(_FOLDER, box.top // CHUNK)}/{box.top}-{box.left}"

    def _read(self, rows: slice, columns: slice) -> Array:
        """Returns a window, which must not be changed."""
        wanted = Box.of_slices((rows, columns))
        parts = {}
        for box in self.objects(wanted):
            with self._scratch.open(self._key(box)) as arrays:
                for patch in filter(wanted.meets, boxes_of_pieces(box, WHOLE_CHUNKS)):
                    part = patch.clipped(wanted)
                    values = _restored(arrays, patch)[..., *part.within(patch)]
                    parts[part] = values if part == wanted else values.copy()  # which frees the rest
        if wanted in parts:
            return parts[wanted]
        dtype = functools.reduce(np.promote_types, (values.dtype for values in parts.values()))
        window = np.empty((_PLANES_WITH_CHROMA, *wanted.shape) if self.colour else wanted.shape, dtype)
        for part, values in parts.items():
            window[..., *part.within(wanted)] = values
        return window
