"""The weights of the learned matcher, and their file. This module needs no Numba.

The file is an .npz. Layer 0 of the descriptor is the arrays `descriptor.0.weights`, `descriptor.0.bias` and
`descriptor.0.scale`. The refiner's layers are named `down.<level>.<layer>` and `up.<level>.<layer>`.
"""

import io
import zipfile
import zlib
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from tilestereo.arrays import Array
from tilestereo.errors import InputError
from tilestereo.nets.weights import Layer, UNet

SHIPPED = Path(__file__).with_name("weights.npz")

Shape = tuple[int, int, int]  # of a layer: its size, inputs and outputs

DESCRIPTOR_SHAPES: list[Shape] = [(3, 4, 16), (3, 16, 16), (3, 16, 32), (1, 32, 32)]
DOWN_SHAPES: list[list[Shape]] = [
    [(1, 80, 32)],
    [(3, 32, 32), (1, 32, 32)],
    [(3, 32, 64), (3, 64, 64)],
    [(3, 64, 80)],
    [(3, 80, 80)],
]
UP_SHAPES: list[list[Shape]] = [
    [(3, 80, 64)],
    [(3, 64, 32)],
    [(3, 32, 32), (1, 32, 32)],
    [(3, 32, 32), (1, 32, 16)],
]

_FIELDS = ("weights", "bias", "scale")
_LARGEST_ARRAY = 2**20  # bytes: far more than any layer needs
# What zipfile and NumPy raise on damaged bytes.
_DAMAGE = (zipfile.BadZipFile, zlib.error, EOFError, OSError, RuntimeError, ValueError)


@dataclass(frozen=True, eq=False)
class Weights:
    """The two networks of the learned matcher."""

    descriptor: list[Layer]
    refiner: UNet


def to_bytes(weights: Weights) -> bytes:
    """Returns the file of `weights`. Equal weights give equal bytes."""
    chains = {"descriptor": weights.descriptor}
    chains |= {f"down.{level}": layers for level, layers in enumerate(weights.refiner.down)}
    chains |= {f"up.{level}": layers for level, layers in enumerate(weights.refiner.up)}
    file = io.BytesIO()
    with zipfile.ZipFile(file, "w") as archive:
        for chain, layers in chains.items():
            for index, layer in enumerate(layers):
                for field in _FIELDS:
                    # Unlike np.savez, a bare ZipInfo has a fixed date.
                    with archive.open(zipfile.ZipInfo(f"{chain}.{index}.{field}.npy"), "w") as member:
                        np.save(member, np.ascontiguousarray(getattr(layer, field)))
    return file.getvalue()


def from_bytes(data: bytes) -> Weights:
    """Returns the weights in a file's bytes.

    Raises:
        InputError: If the file is of another kind, is damaged, or holds networks of another shape.
    """
    try:
        archive = zipfile.ZipFile(io.BytesIO(data))
    except _DAMAGE:
        raise InputError("the weights are not an .npz file, or the file is cut off") from None
    unread = set(archive.namelist())

    def chain(name: str, shapes: list[Shape]) -> list[Layer]:
        return [_read_layer(archive, f"{name}.{index}", shape, unread) for index, shape in enumerate(shapes)]

    descriptor = chain("descriptor", DESCRIPTOR_SHAPES)
    down = [chain(f"down.{level}", shapes) for level, shapes in enumerate(DOWN_SHAPES)]
    up = [chain(f"up.{level}", shapes) for level, shapes in enumerate(UP_SHAPES)]
    if unread:
        raise InputError(f"the weights are of other networks than this version's: they hold {min(unread)}")
    return Weights(descriptor, UNet(down, up))


def _read_layer(archive: zipfile.ZipFile, name: str, shape: Shape, unread: set[str]) -> Layer:
    """Returns the layer `name`, which must have `shape`, and takes its members out of `unread`."""
    members = [f"{name}.{field}.npy" for field in _FIELDS]
    weights, bias, scale = (_read_array(archive, member) for member in members)
    unread.difference_update(members)
    size, inputs, outputs = shape
    expected = (outputs, inputs, size, size)
    if weights.shape != expected:
        raise InputError(f"layer {name} of the weights has the shape {weights.shape}, not {expected}")
    try:
        return Layer(weights, bias, scale)
    except ValueError as error:
        raise InputError(f"in layer {name} of the weights, {error}") from None


def _read_array(archive: zipfile.ZipFile, member: str) -> Array:
    """Returns one array of the file."""
    if member not in archive.namelist():
        raise InputError(f"the file does not hold tilestereo's weights: it has no {member}")
    if archive.getinfo(member).file_size > _LARGEST_ARRAY:
        raise InputError(f"the weights are of other networks than this version's: {member} is too large")
    if archive.getinfo(member).compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
        raise InputError(f"{member} in the weights is damaged, or is compressed otherwise than NumPy does")
    try:
        return np.lib.format.read_array(io.BytesIO(archive.read(member)), allow_pickle=False)
    except (*_DAMAGE, MemoryError):
        raise InputError(f"{member} in the weights is damaged, or is not an array of numbers") from None
