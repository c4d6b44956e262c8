"""From the pairs' measurements in a window of cells to the layers there. Importing this loads Numba."""

import numpy as np

from tilestereo.arrays import Array
from tilestereo.satellite.layers import CellFlag
from tilestereo.satellite.surface import fill, filters, fusion, planes, tuning

_NAN = np.float32(np.nan)


def layers_from(measured: fusion.Measurements, cell: float) -> dict[str, Array]:
    """Returns all layers but the orthoimage. Those of the outer `tuning.HALO` cells are not to be used.

    Args:
        measured: Its heights are overwritten.
        cell: The metres along a cell's side.
    """
    scales = measured.metres_per_pixel
    covers = np.array(
        [_drop_voids(*pair) for pair in zip(measured.heights, measured.confidence, strict=True)]
    )
    fused = fusion.fuse(measured, covers, cell)

    slopes = fill.slopes_of(fused.heights)
    _, is_void = fill.voids_of(fused.heights)
    kept = fill.without_strays(fused.heights, slopes, cell)
    height, doubt = fill.filled(kept, slopes, is_void, cell)
    height = filters.median(height)
    # The metres a pixel of all the pairs that cover a block, taken together.
    precision = (covers / scales[:, None, None] ** 2).sum(axis=0)
    scale = np.where(precision > 0, precision, scales.max() ** -2) ** -0.5
    # Noise of less than a cell is better than the glassy patches that flattening leaves on rough ground.
    noise = np.sqrt(np.maximum((tuning.MOST_NOISE * scale) ** 2 - cell**2, 0))
    if noise.any():
        planes.flatten(height, noise)

    is_measured = ~np.isnan(kept) & measured.confidence.any(axis=0)
    is_none = np.isnan(height)
    own_sigma = np.fmin(
        np.where(is_measured, fused.sigma, _NAN), fill.in_cells(np.float32(tuning.UNSURE_ERROR) * scale)
    )
    sigma = filters.with_edges(own_sigma, doubt, height)
    return {
        "height": height,
        "flags": np.where(is_measured, np.uint8(CellFlag.MEASURED), np.uint8(CellFlag.FILLED) + is_none),
        "sigma": sigma,
        "count": fused.agreeing * is_measured,
        "spread": np.where(is_measured, fused.spread, _NAN),
    }


def _drop_voids(heights: Array, confidence: Array) -> Array:
    """Drops a pair's false matches in water and cloud, and returns the blocks that it covers."""
    is_deep, is_void = fill.voids_of(heights)
    if is_void.any():
        np.copyto(heights, _NAN, where=fill.in_cells(is_deep) | (fill.in_cells(is_void) & (confidence == 0)))
    covers: Array = ~is_deep
    return covers
