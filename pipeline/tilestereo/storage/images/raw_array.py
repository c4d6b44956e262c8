"""An uncompressed array of any shape that lies in a file, read by window."""

import io
import math
from dataclasses import dataclass
from typing import IO, Any, cast

import numpy as np

from tilestereo.arrays import Array


@dataclass(frozen=True)
class RawArray:
    """An array in C order in an open file.

    It seeks rather than maps, since mapped pages count towards a process's memory, and S3 cannot be mapped.

    Attributes:
        file: Open in binary mode. The caller closes it.
        shape: The length of each axis.
        dtype: The stored type, with its byte order.
        start: The offset in bytes of the first value.
        record_bytes: The step along the first axis, if other data lies between its entries.
    """

    file: IO[bytes]
    shape: tuple[int, ...]
    dtype: np.dtype[Any]
    start: int = 0
    record_bytes: int | None = None

    def __getitem__(self, window: tuple[slice, ...]) -> Array:
        """Returns a new array in the stored type, given a slice without a step for each axis.

        Raises:
            EOFError: If the file ends too early.
        """
        spans = [range(*span.indices(length)) for span, length in zip(window, self.shape, strict=True)]
        values = np.empty([len(span) for span in spans], self.dtype)
        strides = [self.dtype.itemsize * math.prod(self.shape[axis + 1 :]) for axis in range(values.ndim)]
        strides[0] = self.record_bytes or strides[0]
        corner = self.start + sum(span.start * stride for span, stride in zip(spans, strides, strict=True))

        # The axes from `inner` on lie in one piece, which takes one read.
        inner = values.ndim - 1
        while inner and strides[inner - 1] == values.strides[inner - 1]:
            inner -= 1
        for index in np.ndindex(values.shape[:inner]):
            self.file.seek(corner + sum(step * stride for step, stride in zip(index, strides, strict=False)))
            piece = values[index].reshape(-1).view(np.uint8)
            if cast(io.BufferedIOBase, self.file).readinto(piece.data) < piece.size:
                raise EOFError
        return values
