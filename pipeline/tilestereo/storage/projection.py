"""Coordinate reference systems, and points between them. A CRS is passed as its WKT.

Only x and y are ever converted. PROJ returns a height unchanged, with no error, if it lacks the geoid's grid.
"""

import math
from typing import Any

import numpy as np
import rasterio
from numpy.typing import ArrayLike
from rasterio import warp
from rasterio._err import CPLE_BaseError  # rasterio raises it, and exports it nowhere else
from rasterio.crs import CRS
from rasterio.errors import CRSError

from tilestereo.arrays import Array
from tilestereo.errors import InputError

GEOGRAPHIC = "EPSG:4326"  # longitude and latitude in degrees on WGS 84, as RPCs have them

_MEAN_MERIDIAN_RADIUS = 6_367_449.0  # metres, of WGS 84: a degree of latitude is within 0.6 % of this one's
_BEYOND_AREA = 6  # degrees: maps are often carried on into the next zone
_UTM_LATITUDES = (-80, 84)
_EPSG_UTM = {"north": 32600, "south": 32700}  # plus the zone
_EPSG_UPS = {"north": 5041, "south": 5042}  # with the axes as easting, northing


def _parsed(crs: str) -> CRS:
    """Returns a CRS from any text that GDAL takes for one."""
    with rasterio.Env():  # else PROJ prints its complaints
        return CRS.from_user_input(crs)


def _parts(crs: CRS) -> list[dict[str, Any]]:
    """Returns the PROJJSON of the CRS's parts: two for a compound one, and else one."""
    whole = crs.to_dict(projjson=True)
    return [part.get("source_crs", part) for part in whole.get("components", [whole])]


def _vertical_axis(crs: CRS) -> dict[str, Any] | None:
    """Returns the PROJJSON of the CRS's axis for heights or depths, if it has one."""
    axes = (axis for part in _parts(crs) for axis in part.get("coordinate_system", {}).get("axis", []))
    return next((axis for axis in axes if axis["direction"] in ("up", "down")), None)


def crs_from(text: str) -> str:
    """Returns the WKT of a map's CRS that a user has named, as EPSG:32617, 32617, WKT or a PROJ string.

    Raises:
        InputError: If the text names no CRS, one that is not for a map of the Earth, or one with heights.
    """
    text = str(text).strip()
    try:
        crs = _parsed(f"EPSG:{text}" if text.isdecimal() else text)
    except (CRSError, ValueError):
        raise InputError(
            f"{text!r} is no known CRS: give a code such as EPSG:32617, a PROJ string or WKT"
        ) from None
    if not (crs.is_projected or crs.is_geographic):
        raise InputError(f"the CRS {text} is not one for a map: give a projected or geographic one")
    if _vertical_axis(crs):
        raise InputError(
            f"the CRS {text} has a vertical part, but a CRS converts no heights here: give its horizontal "
            "part alone, and a geoid's grid with --geoid"
        )
    convert(GEOGRAPHIC, crs.to_wkt(), 0, 0)  # it raises for another planet
    return str(crs.to_wkt())


def utm_zone_at(longitude: float, latitude: float) -> str:
    """Returns the WKT of the UTM zone on WGS 84 that holds a point, or of UPS beyond 84° N and 80° S."""
    hemisphere = "north" if latitude >= 0 else "south"
    if _UTM_LATITUDES[0] <= latitude <= _UTM_LATITUDES[1]:
        zone = int((longitude + 180) // 6) % 60 + 1
        code = _EPSG_UTM[hemisphere] + zone
    else:
        code = _EPSG_UPS[hemisphere]
    return str(CRS.from_epsg(code).to_wkt())


def is_made_for(crs: str, longitude: float, latitude: float) -> bool:
    """Returns whether a place is in or near a CRS's area of use, if it states one."""
    code = _parsed(crs).to_epsg(confidence_threshold=100)  # its WKT does not keep the area
    area = code and _parsed(f"EPSG:{code}").to_dict(projjson=True).get("bbox")
    if not area:
        return True
    width = (area["east_longitude"] - area["west_longitude"]) % 360 or 360
    east = (longitude - area["west_longitude"] + _BEYOND_AREA) % 360
    is_north = latitude >= area["south_latitude"] - _BEYOND_AREA
    return bool(
        east <= width + 2 * _BEYOND_AREA and is_north and latitude <= area["north_latitude"] + _BEYOND_AREA
    )


def crs_name(crs: str) -> str:
    """Returns a short name for messages, such as "WGS 84 / UTM zone 17N (EPSG:32617)"."""
    parsed = _parsed(crs)
    described = parsed.to_dict(projjson=True)
    described = described.get("source_crs", described)
    if code := described.get("id"):
        return f"{described['name']} ({code['authority']}:{code['code']})"
    if described["name"] == "unknown":
        return str(parsed.to_proj4()).replace("=True", "")
    return str(described["name"])


def full_turn(crs: str) -> float | None:
    """Returns what x grows by once around the Earth (360, for degrees), or None if it is no longitude."""
    parsed = _parsed(crs)
    return round(2 * math.pi / float(parsed.units_factor[1]), 6) if parsed.is_geographic else None


def metres_per_unit(crs: str) -> float:
    """Returns the length of the CRS's unit. For degrees it is the mean length of a degree of latitude."""
    parsed = _parsed(crs)
    factor = float(parsed.units_factor[1])  # to metres, or to radians
    return factor * _MEAN_MERIDIAN_RADIUS if parsed.is_geographic else factor


def metres_per_vertical_unit(crs: str) -> float | None:
    """Returns the length of the CRS's unit of height (negative for depths), or None if it has none."""
    axis = _vertical_axis(_parsed(crs))
    if axis is None:
        return None
    unit = axis.get("unit", "metre")
    factor = float(unit["conversion_factor"]) if isinstance(unit, dict) else 1.0
    return factor if axis["direction"] == "up" else -factor


def horizontal_part(crs: str) -> str:
    """Returns the WKT of a compound CRS's first part, and any other CRS as it is."""
    components = _parsed(crs).to_dict(projjson=True).get("components")
    return str(CRS.from_dict(components[0]).to_wkt()) if components else crs


def is_same(first: str, second: str) -> bool:
    """Returns whether two texts describe one CRS."""
    return first == second or bool(_parsed(first) == _parsed(second))


def _convert_points(source: CRS, target: CRS, points: Array) -> Array:
    """Converts (2, n) points. PROJ fails for all if one is outside its domain, so those are singled out."""
    try:
        return np.array(warp.transform(source, target, points[0], points[1]))
    except CPLE_BaseError as error:
        if "Cannot find coordinate operations" in str(error):
            names = " to ".join(crs_name(crs.to_wkt()) for crs in (source, target))
            raise InputError(f"PROJ knows no way from {names}") from None
    if points.shape[1] == 1:
        return np.full((2, 1), np.nan)
    return np.hstack([_convert_points(source, target, half) for half in np.array_split(points, 2, axis=1)])


def convert(source: str, target: str, x: ArrayLike, y: ArrayLike) -> Array:
    """Returns (2, ...): points' x and y in another CRS, or NaN for one that has no place in it.

    x is always the easting or the longitude. The arguments broadcast.
    """
    points = np.array(np.broadcast_arrays(x, y), float)
    converted = np.full(points.shape, np.nan)
    is_known = np.isfinite(points).all(axis=0)
    if is_known.any():
        with rasterio.Env():
            converted[:, is_known] = _convert_points(_parsed(source), _parsed(target), points[:, is_known])
    return np.where(np.isfinite(converted).all(axis=0), converted, np.nan)


def to_map(crs: str, longitude: ArrayLike, latitude: ArrayLike) -> Array:
    """Returns (2, ...): the x and y in a CRS of points in degrees on WGS 84, or NaN."""
    return convert(GEOGRAPHIC, crs, longitude, latitude)


def to_geographic(crs: str, x: ArrayLike, y: ArrayLike) -> Array:
    """Returns (2, ...): the longitude and latitude in degrees on WGS 84 of points in a CRS, or NaN."""
    return convert(crs, GEOGRAPHIC, x, y)
