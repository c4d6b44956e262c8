"""The learned matching cost: the truncated Hamming distance between two descriptors of 32 bits."""

import numpy as np

from tilestereo.arrays import Array
from tilestereo.simd import int16 as v
from tilestereo.simd.jit import kernel
from tilestereo.simd.lanes import LANES
from tilestereo.stereo.units import NO_DESCRIPTOR

_BYTES = 4  # in a descriptor
_TOP = _BYTES - 1
_ABSENT_TOP = NO_DESCRIPTOR >> 8 * _TOP  # the top byte of a pixel without data, and of no other


@kernel("void(u4[:,::1], u1[:,:,::1])")
def _split(descriptors: Array, planes: Array) -> None:
    """Fills `planes` as `planes_of` returns them."""
    size = descriptors.size
    for byte in range(_BYTES):
        for at in range(size):
            v.poke(planes, byte * size + at, np.uint32(v.peek(descriptors, at)) >> np.uint32(8 * byte))


def planes_of(descriptors: Array) -> Array:
    """Returns the bytes of uint32 descriptors (height, width) as uint8 (4, height, width), lowest first."""
    planes = np.empty((_BYTES, *descriptors.shape), np.uint8)
    _split(np.ascontiguousarray(descriptors), planes)
    return planes


@kernel("void(u1[:,:,::1], u1[:,:,::1], i8, i8, i8, i8, u1[:,:,::1])", optional=True)
def fill_costs(
    own: Array, other: Array, way: int, bit_cost: int, ceiling: int, unmatched: int, costs: Array
) -> None:
    """Fills `costs` from the number of bits in which two descriptors differ.

    Args:
        own: uint8 (4, height, width), from `planes_of`.
        other: uint8 (4, height, width + lanes - 1), mirrored if `way` is -1.
        way: 1 or -1. Label l of column x meets column x + l of `other`, with x counted from the end if -1.
        bit_cost: The cost of each differing bit.
        ceiling: The highest cost of a match.
        unmatched: The cost where either pixel has no data.
        costs: uint8 (height, width, lanes).
    """
    height, width, lanes = costs.shape
    own_plane = height * width
    other_plane = height * other.shape[2]
    for y in range(height):
        for x in range(width):
            here = y * width + x
            start = y * other.shape[2] + (x if way > 0 else width - 1 - x)
            own_present = v.splat(0 if v.peek(own, here + _TOP * own_plane) == _ABSENT_TOP else 1)
            for lane in range(0, lanes, LANES):
                there = start + lane
                bits = v.splat(0)
                for byte in range(_BYTES):
                    own_byte = v.peek(own, here + byte * own_plane)
                    bits = bits + v.differing_bits(other, there + byte * other_plane, own_byte)
                cost = v.minimum(bits * v.splat(bit_cost), v.splat(ceiling))
                both_present = v.differing_bits(other, there + _TOP * other_plane, _ABSENT_TOP) * own_present
                v.store(costs, here * lanes + lane, v.where_positive(both_present, cost, v.splat(unmatched)))
