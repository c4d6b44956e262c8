"""Encodes and decodes the chunks of layers, without the cost of opening an array and calling Zarr."""

import functools
import json
from collections.abc import Mapping
from typing import Any, NamedTuple

import deflate
import numcodecs
import numpy as np

from tilestereo.arrays import Array
from tilestereo.grid import Shape

# Values lie on a grid such as 1/64 px, so most of their bits are constant, and a shuffle puts those together.
# That is nearly three times as fast as Zstandard alone, whose checksum lets any reader notice damage.
_BLOSC = {"cname": "lz4", "clevel": 5, "blocksize": 0}
_ZSTD = {"level": 1, "checksum": True}

numcodecs.blosc.use_threads = False  # threads would write Blosc's blocks in any order


def compressors(dtype: str) -> list[dict[str, Any]]:
    """Returns the codecs of a layer's bytes, as its `zarr.json` lists them."""
    shuffle = {"typesize": np.dtype(dtype).itemsize, "shuffle": "bitshuffle"}
    return [{"name": "blosc", "configuration": _BLOSC | shuffle}, {"name": "zstd", "configuration": _ZSTD}]


def checksum_of(values: Array) -> int:
    """Returns the CRC-32 of a chunk's decoded bytes."""
    return int(deflate.crc32(np.ascontiguousarray(values).data))


class Encoded(NamedTuple):
    """A chunk that is ready to be written."""

    content: bytes  # of its file
    checksum: int


class ChunkFormat(NamedTuple):
    """How the chunks of a layer with our `compressors` are stored."""

    shape: Shape  # of a chunk's file, even at the image's border
    dtype: str
    fill: float | str  # as JSON has it, such as "NaN"

    @classmethod
    def of(cls, metadata: bytes) -> "ChunkFormat | None":
        """Returns the format in a layer's `zarr.json`, or None if it has other codecs, as older stores do."""
        array: Mapping[str, Any] = json.loads(metadata)
        serializer, *others = array["codecs"]
        if serializer["name"] != "bytes" or others != compressors(array["data_type"]):
            return None
        height, width = array["chunk_grid"]["configuration"]["chunk_shape"]
        return cls((height, width), array["data_type"], array["fill_value"])

    def encode(self, values: Array) -> Encoded:
        """Encodes a chunk. One value that `np.broadcast_to` has spread over it is encoded only once."""
        if any(values.strides):
            return _encode(self, values)
        return _encode_uniform(self, values.shape, values[0, 0].astype(self.dtype).tobytes())

    def decode(self, content: bytes, shape: Shape) -> Array:
        """Returns a chunk of this shape from its file. Damage raises RuntimeError or ValueError."""
        padded = np.empty(self.shape, self.dtype)
        numcodecs.Blosc().decode(numcodecs.Zstd().decode(content), padded)
        return np.ascontiguousarray(padded[: shape[0], : shape[1]])


def _encode(layer: ChunkFormat, values: Array) -> Encoded:
    """Encodes a chunk, which at the image's border is padded with the fill value."""
    values = np.ascontiguousarray(values, layer.dtype)
    padded = values
    if values.shape != layer.shape:
        padded = np.full(layer.shape, layer.fill, layer.dtype)
        padded[: len(values), : values.shape[1]] = values
    shuffled = numcodecs.Blosc(shuffle=numcodecs.Blosc.BITSHUFFLE, **_BLOSC).encode(padded)
    return Encoded(numcodecs.Zstd(**_ZSTD).encode(shuffled), checksum_of(values))


@functools.lru_cache(maxsize=64)
def _encode_uniform(layer: ChunkFormat, shape: Shape, value: bytes) -> Encoded:
    """Encodes a chunk of this shape that has one value throughout."""
    return _encode(layer, np.full(shape, np.frombuffer(value, layer.dtype)))
