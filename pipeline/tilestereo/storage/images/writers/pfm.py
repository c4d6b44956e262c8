"""One-band PFM as Middlebury has it: float32 from the last row to the first, with infinity for unknown."""

import numpy as np

from tilestereo.arrays import Array
from tilestereo.grid import Shape

DTYPE = "<f4"


def encode_header(shape: Shape) -> bytes:
    """Returns all that comes before the rows."""
    return f"Pf\n{shape[1]} {shape[0]}\n-1.0\n".encode()


def encode_strip(values: Array) -> bytes:
    """Returns whole rows, (y, x) with NaN for no data, as the file holds them. Lower strips come first."""
    return np.where(np.isnan(values), np.inf, values)[::-1].astype(DTYPE).tobytes()


def encode_pfm(values: Array) -> bytes:
    """Returns a whole file for (y, x) floats that are in memory."""
    return encode_header((values.shape[0], values.shape[1])) + encode_strip(values)
