"""Compresses a signed value of any size to a byte, for the input of a network."""

import numpy as np

from tilestereo.simd.jit import inline

SQUASHED_ZERO = 128
STEPS_PER_OCTAVE = 16

_LARGEST_STEP = 127
_SHIFT = 19  # of the 23 bits of a float32's mantissa, this leaves the four that count STEPS_PER_OCTAVE
_BITS_OF_ONE = 0x3F800000
_HALF_STEP = 1 << (_SHIFT - 1)
_CEILING = _BITS_OF_ONE + (_LARGEST_STEP << _SHIFT)


@inline
def squash(value: float | np.float32, inverse_knee: float | np.float32) -> np.uint32:
    """Returns about `128 + sign(value) * 16 * log2(1 + |value| * inverse_knee)`, within 1 to 255.

    The bits of a float32 are a piecewise linear log2 of it, so a loop over this needs no table and is
    vectorised. The result saturates at 248 knees, and NaN gives 255.
    """
    ratio = np.float32(1) + abs(np.float32(value) * np.float32(inverse_knee))
    bits = min(np.float32(ratio).view(np.uint32), np.uint32(_CEILING))
    steps = np.uint32(bits - np.uint32(_BITS_OF_ONE - _HALF_STEP)) >> np.uint32(_SHIFT)
    zero = np.uint32(SQUASHED_ZERO)
    return np.uint32(zero - steps) if np.float32(value) < np.float32(0) else np.uint32(zero + steps)
