"""A user's own file of weights, which the driver reads once and workers get through scratch."""

import functools
import hashlib
from dataclasses import dataclass, field

import numpy as np

from tilestereo.errors import InputError
from tilestereo.settings import Settings
from tilestereo.stereo.descriptor.weights import SHIPPED, from_bytes
from tilestereo.storage.paths import location
from tilestereo.storage.scratch import Scratch

_KEY = "weights"  # in scratch
_LARGEST_FILE = 2**24  # bytes: far more than the networks take


def _digest(content: bytes) -> str:
    """Returns the first 16 hex digits of a file's SHA-256."""
    return hashlib.sha256(content).hexdigest()[:16]


@functools.cache
def shipped_digest() -> str:
    """Returns the digest of the weights that come with the package."""
    return _digest(SHIPPED.read_bytes())


@dataclass(frozen=True)
class GivenWeights:
    """The file that `model.weights` names, once it has been read and checked."""

    content: bytes = field(repr=False)
    digest: str

    def put(self, scratch: Scratch) -> None:
        """Leaves the file in the scratch data of a match, unless it is there."""
        if not scratch.exists(_KEY):
            scratch.write(_KEY, {"file": np.frombuffer(self.content, np.uint8)})


def content_in(scratch: Scratch) -> bytes:
    """Returns the file that `GivenWeights.put` has left."""
    with scratch.open(_KEY) as arrays:
        return arrays["file"].tobytes()


def read_given(settings: Settings) -> GivenWeights | None:
    """Reads the file that `model.weights` names, if it names one.

    Raises:
        InputError: the file cannot be read, or does not hold the weights of this version's networks.
    """
    if settings.model.weights is None:
        return None
    try:
        path = location(settings.model.weights)
    except InputError as error:
        raise InputError(f"bad value for model.weights: {error}") from None
    try:
        with path.open("rb") as file:
            content = file.read(_LARGEST_FILE + 1)
    except OSError as error:
        raise InputError(f"cannot read {path}, given as model.weights: {error.strerror or error}") from None
    if len(content) > _LARGEST_FILE:
        raise InputError(f"{path}, given as model.weights, is far too large to be a file of weights")
    try:
        from_bytes(content)
    except InputError as error:
        raise InputError(f"cannot use {path}, given as model.weights: {error}") from None
    return GivenWeights(content, _digest(content))
