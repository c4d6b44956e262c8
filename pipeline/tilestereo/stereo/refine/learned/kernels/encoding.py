"""Turns values into the bytes and the words of the network's input channels."""

import numpy as np

from tilestereo.nets.squash import squash
from tilestereo.simd.jit import inline

_SIZE_LOWERED = 32  # so that usual sizes lie around the byte for zero

_U = np.uint32


@inline
def size_byte(value: np.float32, inverse_knee: float) -> np.uint32:
    """Returns the byte for a value's size, whatever its sign."""
    return _U(squash(abs(value), inverse_knee) - _U(_SIZE_LOWERED))


@inline
def word_of(first: np.uint32, second: np.uint32, third: np.uint32, fourth: np.uint32) -> np.uint32:
    """Returns the bytes of a group's four channels as one word."""
    return _U(_U(first) | _U(_U(second) << _U(8)) | _U(_U(third) << _U(16)) | _U(_U(fourth) << _U(24)))
