"""A Dask array whose chunks are computed once, however its windows are read."""

import itertools
import math
import os
import tempfile
import weakref
from collections.abc import Iterator
from typing import Any

import numpy as np

from tilestereo.arrays import Array
from tilestereo.storage.images.raw_array import RawArray

_BYTES_AT_ONCE = 64 * 2**20  # that are computed together, so that chunks share the work that they depend on

_Window = tuple[slice, ...]


def _spans(chunks: tuple[int, ...], longest: int) -> Iterator[slice]:
    """Cuts an axis into spans of whole chunks, which are at most so long unless they are one chunk."""
    start = 0
    stop = 0
    for length in chunks:
        if stop > start and stop + length - start > longest:
            yield slice(start, stop)
            start = stop
        stop += length
    if stop > start:
        yield slice(start, stop)


def _batches(array: Any) -> list[_Window]:
    """Cuts a Dask array into windows of whole chunks, as long as may be along its last axes."""
    shape = [max(chunks) for chunks in array.chunks]
    for axis in reversed(range(array.ndim)):
        others = array.dtype.itemsize * math.prod(shape) // shape[axis]
        shape[axis] = min(array.shape[axis], max(shape[axis], _BYTES_AT_ONCE // others))
    return list(itertools.product(*map(_spans, array.chunks, shape)))


def _relative(window: _Window, outer: _Window) -> _Window:
    """Returns a window with the corner of another as its origin."""
    return tuple(slice(own.start - o.start, own.stop - o.start) for own, o in zip(window, outer, strict=True))


class ComputedOnce:
    """Computes a Dask array when it is first indexed, a batch of chunks at a time, into a temporary file."""

    def __init__(self, array: Any) -> None:
        self._array = array
        self._batches = _batches(array)
        self._stored: dict[int, list[RawArray]] = {}  # by batch: the values, and any mask
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        weakref.finalize(self, self._file.close)

    def __reduce__(self) -> tuple[type, tuple[Any]]:
        """Lets a copy start afresh, since the file is this process's own."""
        return ComputedOnce, (self._array,)

    def __getitem__(self, window: _Window) -> Array:
        """Returns a window, given slices without a step, with a NumPy mask if the chunks have any."""
        spans = itertools.zip_longest(window, self._array.shape, fillvalue=slice(None))
        window = tuple(slice(*span.indices(length)[:2]) for span, length in spans)  # type: ignore[arg-type]
        values = np.empty([span.stop - span.start for span in window], self._array.dtype)
        mask = None
        for number, batch in enumerate(self._batches):
            if not all(a.start < b.stop and b.start < a.stop for a, b in zip(window, batch, strict=True)):
                continue
            part = tuple(
                slice(max(a.start, b.start), min(a.stop, b.stop)) for a, b in zip(window, batch, strict=True)
            )
            stored, *masks = self._computed(number)
            values[_relative(part, window)] = stored[_relative(part, batch)]
            if masks:
                mask = np.zeros(values.shape, bool) if mask is None else mask
                mask[_relative(part, window)] = masks[0][_relative(part, batch)]
        return values if mask is None else np.ma.masked_array(values, mask)

    def _computed(self, number: int) -> list[RawArray]:
        """Returns a batch's values and any mask, which are computed if they have not been."""
        if number not in self._stored:
            batch = self._array[self._batches[number]].compute()
            planes = [np.asarray(batch), *([batch.mask] if np.ma.is_masked(batch) else [])]
            self._stored[number] = [self._appended(plane) for plane in planes]
        return self._stored[number]

    def _appended(self, plane: Array) -> RawArray:
        """Adds an array to the file."""
        start = self._file.seek(0, os.SEEK_END)
        self._file.write(np.ascontiguousarray(plane).data)
        return RawArray(self._file, plane.shape, plane.dtype, start)
