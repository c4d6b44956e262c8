"""Whether two rectifications of the same images give the same depth."""

import numpy as np

from tilestereo.arrays import Array
from tilestereo.cameras.rectification import Rectification
from tilestereo.stereo.plan import View

_POINTS_A_SIDE = 9
_LEAST_PARALLAX = 10  # px: further away, a tenth of a pixel is a percent of the depth


def depth_gap(one: Rectification, other: Rectification, disparity: float) -> float:
    """Returns the share by which a quarter of the depths differ, for a wall at this disparity in `one`."""
    assert one.cameras and other.cameras
    height, width = one.shapes["left"]
    left = np.mgrid[0 : width - 1 : _POINTS_A_SIDE * 1j, 0 : height - 1 : _POINTS_A_SIDE * 1j].reshape(2, -1)
    right = left - [[disparity], [0]]
    other_disparity = _moved(left, "left", one, other)[0] - _moved(right, "right", one, other)[0]
    # Parallaxes are compared, at one scale, since depth has no value beyond infinity.
    scale = abs(one.cameras.focal * one.cameras.baseline / (other.cameras.focal * other.cameras.baseline))
    parallax = one.cameras.parallax(np.array(disparity))
    gaps = np.abs(scale * other.cameras.parallax(other_disparity) - parallax) / max(parallax, _LEAST_PARALLAX)
    known = gaps[np.isfinite(gaps)]
    return float(np.quantile(known, 0.75)) if known.size else 0


def _moved(pixels: Array, view: View, source: Rectification, target: Rectification) -> Array:
    """Returns where (2, n) pixels of a view lie in another rectification of its image."""
    if source.views:
        pixels = source.views[view].to_raw(pixels)
    if not target.views:
        return pixels
    is_known = np.isfinite(pixels).all(axis=0)
    places = target.views[view].to_rectified(np.where(is_known, pixels, 0))
    return np.where(is_known, places[:2] / places[2], np.nan)
