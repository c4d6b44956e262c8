"""The `zarr.json` of groups and arrays, and small arrays in one chunk, as Zarr's format 3 has them.

Through Zarr itself, the metadata of a store takes longer than the match of a camera's frame.
"""

import json
import math
from collections.abc import Mapping, Sequence
from typing import Any

import numcodecs
import numpy as np

from tilestereo.arrays import Array
from tilestereo.storage.nfs import revealed
from tilestereo.storage.paths import Location, subfolders

Node = dict[str, Any]

FILE = "zarr.json"
_ZSTD = {"level": 0, "checksum": True}  # of a small array


def read(folder: Location) -> Node:
    """Returns the metadata of the group or array in a folder. Damage raises OSError or ValueError."""
    node: Node = json.loads(revealed(folder / FILE).read_bytes())
    return node


def encoded(node: Node) -> bytes:
    """Returns the content of a group's or an array's `FILE`."""
    return json.dumps(node).encode()


def group(attributes: Mapping[str, Any]) -> Node:
    """Returns the metadata of a group."""
    return {"zarr_format": 3, "node_type": "group", "attributes": dict(attributes)}


def array(
    shape: Sequence[int],
    chunks: Sequence[int],
    fill: np.generic,
    compressors: Sequence[Node],
    dimensions: Sequence[str],
    attributes: Mapping[str, Any],
) -> Node:
    """Returns the metadata of an array of numbers, which have the type of its `fill` value."""
    byte_order = {"configuration": {"endian": "little"}} if fill.itemsize > 1 else {}
    return {
        "zarr_format": 3,
        "node_type": "array",
        "shape": list(shape),
        "data_type": fill.dtype.name,
        "chunk_grid": {"name": "regular", "configuration": {"chunk_shape": list(chunks)}},
        "chunk_key_encoding": {"name": "default", "configuration": {"separator": "/"}},
        "fill_value": "NaN" if math.isnan(fill.item()) else fill.item(),
        "codecs": [{"name": "bytes", **byte_order}, *compressors],
        "attributes": dict(attributes),
        **({"dimension_names": list(dimensions)} if dimensions else {}),
        "storage_transformers": [],
    }


def only_chunk(folder: Location, axes: int) -> Location:
    """Returns the file of a small array's values."""
    return folder.joinpath("c", *["0"] * axes)


def small_array(values: Array, dimensions: Sequence[str], attributes: Mapping[str, Any]) -> Node:
    """Returns the metadata of an array in one chunk."""
    compressors = [{"name": "zstd", "configuration": _ZSTD}]
    return array(values.shape, values.shape, values.dtype.type(0), compressors, dimensions, attributes)


def small_chunk(values: Array) -> bytes:
    """Returns the content of that chunk's file."""
    return bytes(numcodecs.Zstd(**_ZSTD).encode(values.astype(values.dtype.newbyteorder("<")).tobytes()))


def read_small(folder: Location) -> Array:
    """Returns a small array's values. Damage raises what `store.unless_unreadable` suppresses."""
    node = read(folder)
    content = numcodecs.Zstd().decode(revealed(only_chunk(folder, len(node["shape"]))).read_bytes())
    values = np.frombuffer(content, np.dtype(node["data_type"]).newbyteorder("<"))
    return values.reshape(node["shape"]).astype(node["data_type"])


def consolidated(node: Node, members: Mapping[str, Node]) -> Node:
    """Returns a group's metadata with that of its members, by their paths."""
    return {
        **node,
        "consolidated_metadata": {"kind": "inline", "must_understand": False, "metadata": members},
    }


def members(folder: Location) -> dict[str, Node]:
    """Returns the metadata of every array and group below a group, by its path, for `consolidated`."""
    found = {}
    for member in sorted(subfolders(folder), key=str):
        try:
            node = read(member)
            is_group = node["node_type"] == "group"
        except (FileNotFoundError, ValueError, KeyError, TypeError):  # a folder of the user's
            continue
        found[member.name] = consolidated(node, {}) if is_group else node
        if is_group:
            found |= {f"{member.name}/{path}": below for path, below in members(member).items()}
    return found
