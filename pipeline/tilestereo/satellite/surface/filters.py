"""The filters on a filled surface: its median, and the part of sigma that edges add. This loads Numba.

Arrays are float32 (rows, columns) in metres, with NaN for no height. Their outer cells come out wrong.
"""

import numpy as np

from tilestereo.arrays import Array
from tilestereo.satellite.surface.kernels import filters as kernels


def median(heights: Array) -> Array:
    """Returns the median down the columns and then along the rows, which keeps corners."""
    work = np.empty((kernels.MEDIAN_TAPS, kernels.RUN), np.float32)
    for step in heights.shape[1], 1:
        result = heights.copy()
        kernels.median(np.ravel(heights), step, work, result.ravel())
        heights = result
    return heights


def with_edges(sigma: Array, doubt: Array, heights: Array) -> Array:
    """Returns a standard deviation that also allows for a fill's doubt, and for edges and rough ground."""
    result = np.full(heights.shape, np.nan, np.float32)
    kernels.total_sigma(heights.ravel(), heights.shape[1], sigma.ravel(), doubt.ravel(), result.ravel())
    return result
