"""Packs the last layer of the learned descriptor into 32 bits."""

import numpy as np

from tilestereo.arrays import Array
from tilestereo.nets.weights import GROUP
from tilestereo.simd.jit import kernel
from tilestereo.stereo.units import DESCRIPTOR_REACH, NO_DATA, NO_DESCRIPTOR

BITS = 32

_TOP_BITS = np.uint32(0x80808080)
_GATHER = np.uint32(0x00204081)  # a product with this has the top bits of the four bytes in its top four bits
_TOP_BYTE = np.uint32(0xFF000000)
_NO_DESCRIPTOR = np.uint32(NO_DESCRIPTOR)
_SET_APART = np.uint32(0x01000000)  # turns the top byte of NO_DESCRIPTOR into another


@kernel("void(uint32[:, :, ::1], Array(uint16, 2, 'C', readonly=True), int64, int64, uint32[:, ::1])")
def write_bits(planes: Array, grey: Array, top: int, bottom: int, descriptors: Array) -> None:
    """Writes the rows from `top` to `bottom` of `descriptors`. Bit c is the top bit of channel c.

    Args:
        planes: The BITS channels. Their rows wrap around, as in a ring.
        grey: uint16, with a halo of DESCRIPTOR_REACH.
        top: The first row.
        bottom: The row after the last.
        descriptors: uint32 (height, width).
    """
    for y in range(top, bottom):
        slot = y % planes.shape[1]
        centres, row = grey[y + DESCRIPTOR_REACH, DESCRIPTOR_REACH:], descriptors[y]
        for x in range(len(row)):
            word = np.uint32(0)
            for group in range(BITS // GROUP):
                bits = np.uint32((planes[group, slot, x] & _TOP_BITS) * _GATHER) >> np.uint32(BITS - GROUP)
                word = np.uint32(word | (bits << np.uint32(GROUP * group)))
            if word & _TOP_BYTE == _NO_DESCRIPTOR:
                word = np.uint32(word | _SET_APART)
            row[x] = word if centres[x] != NO_DATA else _NO_DESCRIPTOR
