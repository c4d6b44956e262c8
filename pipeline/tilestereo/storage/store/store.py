"""The result of a run: a Zarr v3 group with a checksum for each chunk."""

import contextlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

import numpy as np

from tilestereo.arrays import Array, Slices
from tilestereo.errors import InputError, RemoteError
from tilestereo.grid import Box, Grid
from tilestereo.storage.nfs import revealed
from tilestereo.storage.paths import Location, remove_folder, remove_partial_files, write_whole
from tilestereo.storage.store import nodes
from tilestereo.storage.store.chunks import ChunkFormat, checksum_of, compressors
from tilestereo.storage.store.fencing import FencingToken
from tilestereo.storage.store.layers import Layer

if TYPE_CHECKING:
    import zarr

FORMAT_VERSION = 1
SURVEY = "survey"  # a subgroup for what was measured of the inputs
GEOREFERENCE = ("spatial_ref", "x", "y")
_INTEGRITY = "integrity"  # a subgroup, so that xarray shows only the layers
_CHECKSUMS = f"{_INTEGRITY}/checksums"
_UNLISTED_LAYERS = ("disparity", "flags", "confidence")  # of a store without the attribute `layers`


@contextlib.contextmanager
def unless_unreadable() -> Iterator[None]:
    """Suppresses what Zarr and its codecs raise. A server that is out of reach is no sign of damage."""
    try:
        yield
    except RemoteError:
        raise
    except (OSError, ValueError, RuntimeError, KeyError, TypeError):
        pass


def listed_layers(attributes: Mapping[str, Any]) -> list[str]:
    """Returns the layers that a store's attributes name, in the order of their checksums.

    Raises:
        InputError: a name could lead out of the store.
    """
    names = list(attributes.get("layers", _UNLISTED_LAYERS))
    if not all(isinstance(name, str) and name.isidentifier() for name in names):
        raise InputError(f"the store's list of layers is damaged: {names}")
    return names


@dataclass(frozen=True)
class Store:
    """A store's folder. It is a `Sink`, and it is cheap to send to a worker."""

    path: Location
    token: FencingToken | None = None  # of the run that writes through this object
    # Those that have been read. They travel to workers, which so need no request for them.
    _formats: dict[str, ChunkFormat | None] = field(default_factory=dict, init=False, compare=False)

    def check_token(self) -> None:
        """Raises TakenOverError if a newer run writes the store. It is cheap enough for every write."""
        if self.token:
            self.token.check_lease()

    def confirm_token(self) -> None:
        """Raises TakenOverError if a newer run holds the store, even one that has yet to write."""
        if self.token:
            self.token.check()

    def _write_file(self, file: Location, content: bytes) -> None:
        """Writes a file of the store, whole or not at all, unless another run has taken over."""
        self.check_token()
        write_whole(file, [content])

    def write_node(self, name: str, node: nodes.Node) -> None:
        """Writes the metadata of an array or a subgroup, or with an empty name the store's own."""
        self._write_file(
            self.path / name / nodes.FILE if name else self.path / nodes.FILE, nodes.encoded(node)
        )

    def attributes(self) -> dict[str, Any] | None:
        """Returns the group's attributes, or None unless the folder is a store of ours."""
        with unless_unreadable():
            attributes: dict[str, Any] = nodes.read(self.path)["attributes"]
            if attributes["format"] == "tilestereo":
                return attributes
        return None

    def checked_attributes(self) -> dict[str, Any]:
        """Returns the group's attributes.

        Raises:
            InputError: the folder is no store of ours, or has a newer format.
        """
        attributes = self.attributes()
        if attributes is None:
            state = "is not a tilestereo store" if self.path.exists() else "does not exist"
            raise InputError(f"{self.path} {state}")
        if attributes["format_version"] > FORMAT_VERSION:
            raise InputError(
                f"{self.path} has format {attributes['format_version']}, which needs a newer tilestereo"
            )
        return attributes

    def set_attributes(self, attributes: Mapping[str, Any]) -> None:
        """Replaces all the group's attributes at once, which also drops its consolidated metadata."""
        marked = {"format": "tilestereo", "format_version": FORMAT_VERSION, **attributes}
        self.write_node("", nodes.group(marked))

    def layer_names(self) -> list[str]:
        """Returns the layers that the store is to have, whether or not they have been lost."""
        return listed_layers(self.checked_attributes())

    def array(self, name: str) -> "zarr.Array[Any]":
        """Opens one of the store's arrays for reading."""
        import zarr  # slow to import

        from tilestereo.storage.store.zarr_stores import zarr_store

        return zarr.open_array(zarr_store(self.path / name), mode="r", zarr_format=3)

    def layer(self, name: str) -> Layer:
        """Returns one of the layers as it was declared."""
        node = nodes.read(self.path / name)
        return Layer(name, node["data_type"], float(node["fill_value"]), node["attributes"])

    def require_layers(self, layers: Iterable[Layer], chunks: Grid) -> None:
        """Creates those of the layers that are missing, unreadable, or compressed in another way."""
        for layer in layers:
            with unless_unreadable():
                if self._format(layer.name):
                    self.array(layer.name)
                    continue
            self.remove(layer.name)
            fill = np.dtype(layer.dtype).type(layer.fill)
            layout = chunks.shape, chunks.core(0).shape, fill, compressors(layer.dtype)
            self.write_node(layer.name, nodes.array(*layout, ("y", "x"), layer.attributes))
            self._format(layer.name)

    def remove(self, *names: str) -> None:
        """Removes arrays or subgroups, if they are there."""
        for name in names:
            self.check_token()
            self._formats.pop(name, None)
            remove_folder(self.path / name)

    def remove_result(self, layer_names: Iterable[str]) -> None:
        """Removes these layers and all the small arrays. Files that the user has put in the store stay."""
        self.remove(*layer_names, _INTEGRITY, SURVEY, *GEOREFERENCE)

    def put(self, name: str, values: Array, dimensions: Sequence[str], attributes: Mapping[str, Any]) -> None:
        """Writes a small array in one chunk, under a name such as `survey/vertical_offset`."""
        root = nodes.read(self.path)
        if root.get("consolidated_metadata"):  # which would be out of date
            self.write_node("", nodes.group(root["attributes"]))
        self.remove(name)
        if group := name.rpartition("/")[0]:
            self.write_node(group, nodes.group({}))
        self._write_file(nodes.only_chunk(self.path / name, values.ndim), nodes.small_chunk(values))
        self.write_node(name, nodes.small_array(values, dimensions, attributes))

    def get(self, name: str) -> Array | None:
        """Returns an array that `put` wrote, or None if it is missing or damaged."""
        with unless_unreadable():
            return nodes.read_small(self.path / name)
        return None

    def write(self, window: Slices, layers: Mapping[str, Array]) -> dict[str, int]:
        """Writes one whole chunk of each of these layers, and returns their checksums by name.

        One value that `np.broadcast_to` has spread over a chunk, as where there is no data, costs little.
        """
        return {name: self._write_chunk(name, window, values) for name, values in layers.items()}

    def _write_chunk(self, name: str, window: Slices, values: Array) -> int:
        """Writes one whole chunk of a layer, and returns its checksum."""
        layer = self._format(name)
        assert layer, "`require_layers` comes first"
        encoded = layer.encode(values)
        self._write_file(self._chunk_file(name, window, layer.shape), encoded.content)
        return encoded.checksum

    def _format(self, name: str) -> ChunkFormat | None:
        """Returns how a layer's chunks are stored, or None if only Zarr can read them."""
        if name not in self._formats:
            self._formats[name] = ChunkFormat.of(revealed(self.path / name / "zarr.json").read_bytes())
        return self._formats[name]

    def _chunk_file(self, name: str, window: Slices, chunks: Sequence[int]) -> Location:
        """Returns the file that holds a window of a layer whose chunks have this shape."""
        rows, columns = window
        return self.path / name / "c" / str(rows.start // chunks[0]) / str(columns.start // chunks[1])

    def read(self, name: str, window: Slices, checksum: int) -> Array | None:
        """Returns one whole chunk of a layer, or None if it is missing or does not have this checksum."""
        with unless_unreadable():
            if layer := self._format(name):
                content = revealed(self._chunk_file(name, window, layer.shape)).read_bytes()
                chunk = layer.decode(content, Box.of_slices(window).shape)
            else:
                array = self.array(name)
                revealed(self._chunk_file(name, window, array.chunks)).stat()
                chunk = np.asarray(array[window])
            if checksum_of(chunk) == checksum:
                return chunk
        return None

    def read_window(self, name: str, window: Slices) -> Array:
        """Returns any window of a layer, without a look at the checksums."""
        return np.asarray(self.array(name)[window])

    def holds(self, window: Slices, checksums: Mapping[str, int]) -> bool:
        """Returns whether one chunk of each of these layers is there, with these checksums."""
        return all(self.read(name, window, checksum) is not None for name, checksum in checksums.items())

    def checksums(self) -> Array | None:
        """Returns uint32 (chunk, layer): the CRC-32 of every chunk. It is None if they cannot be read."""
        return self.get(_CHECKSUMS)

    def complete(self, checksums: Array, attributes: Mapping[str, Any]) -> None:
        """Writes the checksums, and then marks the store as complete, with these attributes."""
        self.confirm_token()
        for name in *self.layer_names(), SURVEY, *GEOREFERENCE:
            remove_partial_files(self.path / name, recursive=True)
        self.remove(_INTEGRITY)
        self.put(_CHECKSUMS, checksums, ("chunk", "layer"), {})
        self.set_attributes({**attributes, "complete": True})

    def consolidate(self) -> None:
        """Gathers the arrays' metadata in the group's, without which xarray warns."""
        group = nodes.read(self.path)
        if not group.get("consolidated_metadata"):
            self.write_node("", nodes.consolidated(group, nodes.members(self.path)))
