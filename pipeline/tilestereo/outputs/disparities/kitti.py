"""The filling of a result's holes with which KITTI's benchmark begins (Geiger et al., CVPR 2012)."""

import numpy as np

from tilestereo.arrays import Array


def _last_known(values: Array) -> Array:
    """Returns (y, x) values with each NaN replaced by the nearest value to its left, if there is one."""
    columns = np.where(np.isnan(values), 0, np.arange(values.shape[1]))
    return np.take_along_axis(values, np.maximum.accumulate(columns, axis=1), axis=1)


def background_filled(disparity: Array) -> Array:
    """Returns a whole map, (y, x), with each hole in a row given the smaller of the values at its two ends.

    Empty rows at the top and the bottom repeat the nearest row. Empty rows between others stay NaN.
    """
    values = np.where(np.isfinite(disparity), disparity, np.nan)
    filled: Array = np.fmin(_last_known(values), _last_known(values[:, ::-1])[:, ::-1])
    with_values = np.flatnonzero(~np.isnan(filled[:, 0]))
    if with_values.size:
        filled[: with_values[0]] = filled[with_values[0]]
        filled[with_values[-1] :] = filled[with_values[-1]]
    return filled
