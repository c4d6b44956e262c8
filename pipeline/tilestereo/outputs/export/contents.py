"""What can be exported from a store, and the check of an export's options against that."""

import dataclasses
from collections.abc import Iterable

import numpy as np

from tilestereo.errors import InputError
from tilestereo.outputs.export.options import LAS_SUFFIXES, ExportOptions
from tilestereo.outputs.export.png import CODES_PER_UNIT
from tilestereo.outputs.heights import hillshade
from tilestereo.outputs.reader import StoreReader
from tilestereo.storage.images.writers import las
from tilestereo.storage.paths import Location
from tilestereo.storage.store.layers import Layer
from tilestereo.storage.store.store import Store, listed_layers


def _computed_layers(is_surface_model: bool) -> list[str]:
    """Returns what can be exported beside a store's own layers."""
    return ["hillshade"] if is_surface_model else ["depth", "depth-mm", "vertical-offset", "matches", "asp"]


def exported_layer(reader: StoreReader, content: str) -> Layer:
    """Returns a layer of the store, or the like for a content that is computed from its layers."""
    if content in reader.layer_names:
        return reader.layer(content)
    if content == "hillshade":
        return Layer(content, "uint8", 0, {"long_name": f"hillshade, {hillshade.DESCRIPTION}"})
    return Layer(content, "float32", np.nan)


def _layer_named(name: str, reader: StoreReader) -> str:
    """Returns the layer that a name stands for in any letter case, or raises InputError if there is none."""
    choices = [*reader.layer_names, *_computed_layers(reader.is_surface_model)]
    for layer in choices:
        if layer.lower() == name.lower():
            return layer
    if name == "sigma":
        cause = "match with --inference sum-product or the surface step"
    elif name == "rectified" and not reader.is_surface_model:
        cause = "its images were matched as they are"
    elif name in ("count", "spread") and reader.is_surface_model:
        cause = "it was made from one pair"
    else:
        cause = f"--layer takes {', '.join(choices)}"
    raise InputError(f"{reader.path} has no {name}: {cause}")


def check_some_store_has_layer(options: ExportOptions, stores: Iterable[Location]) -> None:
    """Raises InputError if `--layer` names what none of a batch's stores has, as a misspelt name does."""
    if options.layer in (None, "sigma", *_computed_layers(options.is_surface_model)):
        return  # a store that lacks sigma has its own reason
    listed: dict[str, None] = {}
    for store in stores:
        if attributes := Store(store).attributes():
            listed |= dict.fromkeys(listed_layers(attributes))
        if options.layer in [name.lower() for name in listed]:
            return
    if listed:
        choices = ", ".join([*listed, *_computed_layers(options.is_surface_model)])
        raise InputError(f"no store of the batch has {options.layer}: --layer takes {choices}")


def checked_options(options: ExportOptions, reader: StoreReader) -> ExportOptions:
    """Returns the options for this store, or raises InputError if it or the format lacks what they ask."""
    options = dataclasses.replace(options, is_surface_model=reader.is_surface_model)
    if options.layer is not None:
        options = dataclasses.replace(options, layer=_layer_named(options.layer, reader))
    if options.suffix in LAS_SUFFIXES:
        if not reader.is_surface_model:
            raise InputError(
                f"a {options.suffix} file holds points on a map, but {reader.path} is a match: "
                "export a .ply file"
            )
        las.require_libraries()
    if options.suffix == ".png":
        has_codes = options.content in CODES_PER_UNIT and not reader.is_surface_model
        if not has_codes and exported_layer(reader, options.content).dtype != "uint8":
            remedy = ", or --layer hillshade for a picture" if reader.is_surface_model else ""
            raise InputError(f"a .png file cannot hold --layer {options.content}: export a .tif file{remedy}")
    return options
