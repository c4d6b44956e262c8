"""Fits a plane to each face of the Great Pyramid. Usage: python -m benchmarks.dsm.pyramid MODEL"""

import sys
from pathlib import Path
from typing import NamedTuple

import numpy as np

from rendered.cameras import reproject
from rendered.score import read_cells

SLOPE = 51.8  # degrees
# The unit vector, east and north, along which each face falls. The north face lies in shadow, and the west
# face in grazing light.
FACES = {"south": (0, -1), "east": (1, 0), "west": (-1, 0), "north": (0, 1)}
SUNLIT = "south", "east", "west"

# Metres from near the apex. The pyramid is square to true north, which UTM's grid is not.
_LOCAL = "+proj=tmerc +lat_0=29.979176 +lon_0=31.134219 +datum=WGS84"
_SUMMIT_SEARCH = 40  # m from there
_SUMMIT_PERCENTILE = 90  # of the heights so near, above which cells are the summit
_FROM_APEX = 12, 105  # m along a face's fall: clear of the flat top, and of the foot at 115 m
_FROM_EDGES = 5  # m


class Face(NamedTuple):
    """The least-squares plane through all the heights on one face, filled ones included."""

    rms: float  # m, in height
    slope: float  # degrees
    with_height: float  # % of the face's cells


def faces(model: Path) -> dict[str, Face]:
    """Returns each face's plane, from a store or a raster file of heights."""
    cells = read_cells(model)
    heights = cells.layers["height"].ravel()
    points = reproject(cells.crs, _LOCAL, cells.x, cells.y).reshape(2, -1).T
    is_near = np.hypot(*points.T) < _SUMMIT_SEARCH
    is_summit = is_near & (heights > np.nanpercentile(heights[is_near], _SUMMIT_PERCENTILE))
    points -= np.median(points[is_summit], axis=0)

    found = {}
    for name, (east, north) in FACES.items():
        down = points @ (east, north)
        from_edge = (down - np.abs(points @ (north, -east))) / np.sqrt(2)
        on_face = (down > _FROM_APEX[0]) & (down < _FROM_APEX[1]) & (from_edge > _FROM_EDGES)
        known = on_face & np.isfinite(heights)
        terms = np.column_stack([points[known], np.ones(known.sum())])
        plane = np.linalg.lstsq(terms, heights[known])[0]
        found[name] = Face(
            rms=float(np.sqrt(np.mean((terms @ plane - heights[known]) ** 2))) if known.any() else np.nan,
            slope=float(np.degrees(np.arctan(np.hypot(*plane[:2])))) if known.any() else np.nan,
            with_height=float(100 * known.sum() / on_face.sum()),
        )
    return found


if __name__ == "__main__":
    for name, face in faces(Path(sys.argv[1])).items():
        print(
            f"{name}: RMS {face.rms:.2f} m, {face.slope:.2f} degrees, {face.with_height:.1f} % with a height"
        )
