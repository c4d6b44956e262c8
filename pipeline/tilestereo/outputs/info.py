"""Describing a store from its attributes, without reading a chunk."""

from collections.abc import Mapping
from typing import Any

from tilestereo.datasets.manifest import Manifest
from tilestereo.errors import InputError
from tilestereo.outputs.reader import kind_of
from tilestereo.satellite.layers import KIND as DSM
from tilestereo.storage.paths import Location
from tilestereo.storage.projection import crs_name
from tilestereo.storage.store import georeference
from tilestereo.storage.store.georeference import applied
from tilestereo.storage.store.store import Store

# Stands in for the record of the run, in a store that has none yet.
_EMPTY_RECORD = dict.fromkeys(["rounds", "pending_tiles", "tile_solves", "tile_solves_reused"])


def info(store: Location) -> dict[str, Any]:
    """Returns what `tilestereo info` prints: a store's state, inputs and settings, and its run's record.

    The store may be unfinished. What it does not know yet is None.

    Raises:
        InputError: `store` is the folder of a batch, or is no store.
    """
    if Manifest(store).header() is not None:
        raise InputError(f"{store} is a batch: see its summary.csv, or name one of its stores")
    attributes = Store(store).checked_attributes()
    plan = attributes.get("plan", {})
    if kind_of(attributes) == DSM:
        content = _of_surface_model(Store(store), attributes)
    else:
        content = _of_match(attributes)
    return {
        "complete": attributes["complete"],
        **content,
        "version": plan.get("version"),
        "method": plan.get("method"),
        "format_version": attributes["format_version"],
    }


def _of_match(attributes: Mapping[str, Any]) -> dict[str, Any]:
    """Returns a match's size, range, record, inputs and settings."""
    settings = attributes.get("settings")
    inputs = attributes.get("inputs")
    given_range = settings["range"] if settings else None
    return {
        "shape": inputs["left"]["shape"] if inputs else attributes.get("plan", {}).get("shape"),
        "range": attributes.get("range") or given_range,
        **attributes.get("run", _EMPTY_RECORD),
        "inputs": inputs,
        "settings": settings,
        "sign_convention": attributes.get("sign_convention"),
    }


def _of_surface_model(store: Store, attributes: Mapping[str, Any]) -> dict[str, Any]:
    """Returns a surface model's datum, grid, inputs, record and settings."""
    shape = attributes.get("plan", {}).get("shape")
    place = georeference.read(store)
    bounds = None
    if place and shape:
        west, north = applied(place.transform, 0, 0)
        east, south = applied(place.transform, shape[1], shape[0])
        bounds = [west, south, east, north]
    described = {
        "kind": DSM,
        "vertical_datum": attributes.get("vertical_datum"),
        "crs": crs_name(place.crs) if place and place.crs else None,
        "shape": shape,
        "resolution": attributes.get("resolution"),
        "bounds": bounds,
        "layers": attributes.get("layers"),
        "inputs": attributes.get("inputs"),
    }
    record = {name: value for name, value in attributes.get("run", {}).items() if name not in described}
    return {**described, **record, "settings": attributes.get("settings")}
