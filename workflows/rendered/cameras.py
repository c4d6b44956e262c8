"""RPCs, real or fitted to a pushbroom camera, and GDAL's evaluation of them.

A pixel is (row, column), and the first pixel's centre is (0, 0), as in an RPC.
"""

import re
from dataclasses import replace
from pathlib import Path
from typing import Any
from xml.etree import ElementTree

import numpy as np
import rasterio
import rasterio.warp
from numpy.typing import ArrayLike
from rasterio.rpc import RPC
from rasterio.transform import RPCTransformer

from rendered.scene import Scene, View
from tilestereo.arrays import Array

GEOGRAPHIC = "EPSG:4326"
# Under each name, the files in the data sets' folder `satellite` that hold the RPCs of whole scenes.
REAL = {
    "gizeh": ("gizeh/img1.geom", "gizeh/img2.geom"),
    "nice": ("rpc-forms/RPC_P1BP--2017092838284574CP.XML", "rpc-forms/RPC_P1BP--2017092838319324CP.XML"),
    "jacksonville": ("jax068/JAX_068_002_RGB.tif", "jax068/JAX_068_003_RGB.tif"),
}

_GEOGRAPHIC_3D = "EPSG:4979"
_GEOCENTRIC = "EPSG:4978"
_GDAL_CENTRE = 0.5  # where GDAL's transformers put the first pixel's centre
_PRECISE = {"RPC_PIXEL_ERROR_THRESHOLD": 1e-5, "RPC_MAX_ITERATIONS": 50}  # by default it stops at 0.1 px

_ALTITUDE = 694e3  # m, as Pleiades
_HEADING = 192  # degrees: the azimuth of the flight
_FLIGHT_OVER_SCAN = 1.1  # the satellite's speed over that of the scanned line on the ground
_SWATH = 20e3  # m: the least side of the whole scene, of which the image is a crop
_SPARE_HEIGHTS = 150, 750  # m below and above the relief, so that HEIGHT_OFF is not the ground
_FIT_STEPS = 9, 9, 5  # rows, columns and heights
_DAMPING = 1e-4  # on the denominator, which the points hardly decide


def project(rpc: RPC, longitude: ArrayLike, latitude: ArrayLike, height: ArrayLike) -> Array:
    """Returns (2, ...): the row and the column at which points appear."""
    points = np.array(np.broadcast_arrays(longitude, latitude, height), float)
    with RPCTransformer(rpc) as transformer:
        pixels = transformer.rowcol(*points.reshape(3, -1), op=np.positive)
    return np.reshape(pixels, (2, *points.shape[1:])) - _GDAL_CENTRE


def localise(rpc: RPC, row: ArrayLike, column: ArrayLike, height: ArrayLike) -> Array:
    """Returns (2, ...): the longitude and the latitude that pixels show at a height."""
    pixels = np.array(np.broadcast_arrays(row, column, height), float)
    with RPCTransformer(rpc, **_PRECISE) as transformer:
        places = transformer.xy(*pixels.reshape(3, -1), offset="center")
    return np.reshape(places, (2, *pixels.shape[1:]))


def reproject(source: Any, target: Any, *coordinates: ArrayLike) -> Array:
    """Returns two or three coordinates, which broadcast, in another CRS: (2 or 3, ...)."""
    points = np.array(np.broadcast_arrays(*coordinates), float)
    moved = rasterio.warp.transform(source, target, *points.reshape(len(points), -1))
    return np.reshape(moved, points.shape)


def moved(rpc: RPC, rows: float, columns: float) -> RPC:
    """Returns the camera in which every point lies so many pixels further down and to the right."""
    return RPC(**rpc.to_dict() | {"line_off": rpc.line_off + rows, "samp_off": rpc.samp_off + columns})


def pushbroom(scene: Scene, view: View) -> RPC:
    """Returns the RPC of a whole scene that a line of detectors sweeps from a straight flight."""
    ground_sample = view.ground_sample or scene.ground_sample
    half = max(_SWATH, 2 * scene.width) / 2
    relief = scene.relief_or_default
    lowest = scene.height - relief - _SPARE_HEIGHTS[0]
    highest = scene.height + relief + _SPARE_HEIGHTS[1]
    spans = (-half, half), (-half, half), (lowest - scene.height, highest - scene.height)
    axes = [np.linspace(*span, steps) for span, steps in zip(spans, _FIT_STEPS, strict=True)]
    along, across, up = (axis.reshape(-1, 1) for axis in np.meshgrid(*axes))

    # In metres east, north and up from the scene's centre.
    lean = np.tan(np.radians(view.off_nadir)) * _towards(view.azimuth)
    satellite = _ALTITUDE * (lean + np.array([0, 0, 1])) + along * _FLIGHT_OVER_SCAN * _towards(_HEADING)
    columns_azimuth = view.scan + (90 if view.mirrored else -90)
    target = along * _towards(view.scan) + across * _towards(columns_azimuth)
    points = target + (satellite - target) * up / _ALTITUDE

    pixels = np.hstack([along + half, across + half]).T / ground_sample
    return _fitted(_geographic(scene, points), pixels)


def _towards(azimuth: float) -> Array:
    """Returns the level unit vector, (east, north, up), of an azimuth in degrees."""
    return np.array([np.sin(np.radians(azimuth)), np.cos(np.radians(azimuth)), 0])


def _geographic(scene: Scene, points: Array) -> Array:
    """Returns (3, n): longitude, latitude and height of (n, 3) points in the centre's tangent frame."""
    longitude, latitude = np.radians([scene.longitude, scene.latitude])
    east = np.array([-np.sin(longitude), np.cos(longitude), 0])
    up = np.array([*np.cos(latitude) * np.array([np.cos(longitude), np.sin(longitude)]), np.sin(latitude)])
    centre = reproject(_GEOGRAPHIC_3D, _GEOCENTRIC, scene.longitude, scene.latitude, scene.height)
    geocentric = centre + points @ np.array([east, np.cross(up, east), up])
    places = reproject(_GEOCENTRIC, _GEOGRAPHIC_3D, *geocentric.T)
    places[0] = scene.longitude + _wrapped(places[0] - scene.longitude)  # no jump at the date line
    return places


def _wrapped(longitude: Any) -> Any:
    """Returns degrees from -180 to 180."""
    return (longitude + 180) % 360 - 180


def _fitted(places: Array, pixels: Array) -> RPC:
    """Returns the RPC that takes (3, n) longitudes, latitudes and heights to (2, n) rows and columns."""
    fields: dict[str, Any] = {}
    normalised = []
    for name, values in zip(("long", "lat", "height", "line", "samp"), [*places, *pixels], strict=True):
        fields[f"{name}_off"] = float(values.max() + values.min()) / 2
        fields[f"{name}_scale"] = float(np.ptp(values)) / 2
        normalised.append((values - fields[f"{name}_off"]) / fields[f"{name}_scale"])
    fields["long_off"] = _wrapped(fields["long_off"])
    terms = _terms(*normalised[:3])
    damping = _DAMPING * np.eye(39)[20:]
    for name, values in zip(("line", "samp"), normalised[3:], strict=True):
        # numerator - values * (denominator - 1) = values is linear in the coefficients.
        system = np.vstack([np.hstack([terms, -values[:, None] * terms[:, 1:]]), damping])
        solution = np.linalg.lstsq(system, np.pad(values, (0, len(damping))))[0].tolist()
        fields[f"{name}_num_coeff"] = solution[:20]
        fields[f"{name}_den_coeff"] = [1.0, *solution[20:]]
    return RPC(**fields)


def _terms(x: Array, y: Array, z: Array) -> Array:
    """Returns (n, 20): the terms of an RPC's cubic in longitude, latitude and height, in RPC00B's order."""
    factors = {"1": np.ones_like(x), "x": x, "y": y, "z": z}
    terms = "1 x y z xy xz yz xx yy zz xyz xxx xyy xzz xxy yyy yzz xxz yyz zzz"
    return np.array([np.prod([factors[name] for name in term], axis=0) for term in terms.split()]).T


def real_scene(data: Path, name: str, **options: Any) -> Scene:
    """Returns a scene in the middle of what one of the pairs of REAL shows. `options` are a Scene's."""
    rpcs = [_read(data / "satellite" / file) for file in REAL[name]]
    first = rpcs[0]
    scene = Scene(
        views=tuple(View(rpc=rpc) for rpc in rpcs),
        longitude=first.long_off,
        latitude=first.lat_off,
        height=first.height_off - first.height_scale / 4,
        ground_sample=0.3 if name == "jacksonville" else 0.5,
    )
    scene = replace(scene, **options)
    return replace(scene, relief=min(scene.relief_or_default, first.height_scale))


def _read(path: Path) -> RPC:
    """Returns the RPC in a TIFF's tags, an OSSIM .geom or a DIMAP file."""
    if path.suffix == ".tif":
        with rasterio.open(path) as image:
            return image.rpcs
    if path.suffix == ".geom":
        entries = re.findall(r"(?m)^(\w+): +(\S+)", path.read_text())
    else:
        tree = ElementTree.parse(path)
        elements = [*tree.iterfind(".//Inverse_Model/*"), *tree.iterfind(".//RFM_Validity/*")]
        entries = [(element.tag, element.text) for element in elements]
    tags: dict[str, str] = {}
    for key, value in entries:  # both forms list a cubic's coefficients in order
        tag = re.sub(r"_\d+$", "", key).upper()
        if tag.endswith(("_OFF", "_SCALE", "_COEFF")):
            tags[tag] = f"{tags.get(tag, '')} {value}"
    return RPC.from_gdal(tags)
