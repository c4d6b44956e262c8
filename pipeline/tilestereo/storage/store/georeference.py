"""Where a store's layers lie on the ground, kept as the CF conventions and rioxarray have it."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
from rasterio import Affine
from rasterio.crs import CRS

from tilestereo.arrays import Array
from tilestereo.storage.store import nodes
from tilestereo.storage.store.store import GEOREFERENCE, Store, unless_unreadable

GRID_MAPPING = "spatial_ref"


class Georeference(NamedTuple):
    """A raster's place on the map."""

    crs: str | None  # WKT
    transform: Affine  # from the (column, row) of a pixel's corner


def north_up(crs: str | None, west: float, north: float, cell: float) -> Georeference:
    """Returns the place of a raster with square cells, given its top left corner."""
    return Georeference(crs, Affine(cell, 0, west, 0, -cell, north))


def applied(transform: Affine, x: Any, y: Any) -> tuple[Any, Any]:
    """Returns where a transform takes points. Its own operator for that differs between its versions."""
    return transform.a * x + transform.b * y + transform.c, transform.d * x + transform.e * y + transform.f


def regridded(
    place: Georeference, corner: tuple[float, float], cell: tuple[float, float] = (1, 1)
) -> Georeference:
    """Returns the place of another grid, given its corner and its cell as rows and columns of this one."""
    a, b, _, d, e, _ = place.transform[:6]
    x, y = applied(place.transform, corner[1], corner[0])
    rows, columns = cell
    return place._replace(transform=Affine(a * columns, b * rows, x, d * columns, e * rows, y))


def crs_in(attributes: Mapping[str, Any]) -> str | None:
    """Returns the WKT in the attributes of a CF grid mapping, if they hold any."""
    crs: str | None = attributes.get("crs_wkt") or attributes.get(GRID_MAPPING)
    return crs


def from_attributes(attributes: Mapping[str, Any]) -> Georeference | None:
    """Returns the georeference in the attributes of a CF grid mapping, if they hold one."""
    if "GeoTransform" not in attributes:
        return None
    transform = Affine.from_gdal(*map(float, attributes["GeoTransform"].split()))
    return Georeference(crs_in(attributes), transform)


def read(store: Store) -> Georeference | None:
    """Returns a store's georeference, or None if it has none or it is unreadable."""
    with unless_unreadable():
        return from_attributes(nodes.read(store.path / GRID_MAPPING)["attributes"])
    return None


def is_written(store: Store, place: Georeference) -> bool:
    """Returns whether the store has this georeference, and every layer points to it."""
    layers = map(store.layer, store.layer_names())
    return read(store) == place and all("grid_mapping" in layer.attributes for layer in layers)


def as_attributes(place: Georeference) -> dict[str, str]:
    """Returns the attributes of a CF grid mapping."""
    attributes = dict.fromkeys(["crs_wkt", GRID_MAPPING], place.crs) if place.crs else {}
    return attributes | {"GeoTransform": " ".join(map(repr, place.transform.to_gdal()))}


def coordinates(place: Georeference, shape: tuple[int, ...]) -> dict[str, tuple[Array, dict[str, str]]]:
    """Returns `x` and `y`, the map coordinates of the pixels' centres, each with its attributes.

    A rotated grid has none.
    """
    transform = place.transform
    if transform.b or transform.d:
        return {}
    height, width = shape
    x = transform.c + transform.a * (np.arange(width) + 0.5)
    y = transform.f + transform.e * (np.arange(height) + 0.5)
    in_degrees = place.crs is not None and CRS.from_wkt(place.crs).is_geographic
    axes = {}
    for axis, centres, geographic_name in ("x", x, "longitude"), ("y", y, "latitude"):
        name = geographic_name if in_degrees else f"projection_{axis}_coordinate"
        axes[axis] = centres, {"axis": axis.upper(), "standard_name": name}
    return axes


def write(store: Store, place: Georeference) -> None:
    """Georeferences a store whose layers exist."""
    store.remove(*GEOREFERENCE)
    layers = {name: nodes.read(store.path / name) for name in store.layer_names()}
    shape = next(iter(layers.values()))["shape"]
    for axis, (centres, attributes) in coordinates(place, shape).items():
        store.put(axis, centres, [axis], attributes)
    for name, layer in layers.items():
        layer["attributes"] |= {"grid_mapping": GRID_MAPPING, "coordinates": GRID_MAPPING}
        store.write_node(name, layer)
    # The grid mapping comes last, so that a write that was cut short is repeated.
    store.put(GRID_MAPPING, np.zeros((), np.int32), [], as_attributes(place))
