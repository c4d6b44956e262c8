"""Takes layers from the fine cells in which they are computed to coarser ones."""

from collections.abc import Mapping

import numpy as np

from tilestereo.arrays import Array
from tilestereo.satellite.layers import CellFlag


def reduced(layers: Mapping[str, Array], parts: int) -> dict[str, Array]:
    """Returns the means over `parts` x `parts` cells. A cell has a height if half of its parts have one."""
    if parts == 1:
        return dict(layers)

    def sums(layer: Array) -> Array:
        by_row = layer.reshape(-1, parts, layer.shape[1]).sum(axis=1, dtype=np.float64)
        return np.asarray(by_row.reshape(len(by_row), -1, parts).sum(axis=2))

    known = sums(layers["flags"] != CellFlag.NONE)
    is_none = 2 * known < parts**2
    is_measured = 2 * sums(layers["flags"] == CellFlag.MEASURED) >= known
    coarse = {"flags": np.select([is_none, is_measured], [CellFlag.NONE, CellFlag.MEASURED], CellFlag.FILLED)}
    for name in layers.keys() - {"flags", "count"}:
        with np.errstate(invalid="ignore"):
            means = sums(np.nan_to_num(layers[name])) / sums(~np.isnan(layers[name]))
        coarse[name] = np.where(is_none, np.nan, means)
    if "count" in layers:
        mean_count = np.rint(sums(layers["count"]) / np.maximum(known, 1)).clip(min=1)
        coarse["count"] = np.where(coarse["flags"] == CellFlag.MEASURED, mean_count, 0)
    return coarse
