"""Sums of table entries, which `stereo.confidence` takes for log odds."""

import numpy as np

from tilestereo.stereo.flags import Flag
from tilestereo.stereo.kernels import vectors as v
from tilestereo.stereo.kernels.jit import kernel
from tilestereo.stereo.reach import BLOCK, FRAME
from tilestereo.stereo.units import Array

PLANES = 4  # a constant, so that the loop over them is unrolled
FRACTION = 3  # bits of a sum that do not reach the curve
_NO_TEXTURE = Flag.NO_TEXTURE.value


@kernel(f"void(UniTuple(u1[:,::1], {PLANES}), i2[:,::1], i2[:,::1], i2[:,::1], f4[::1], f4[:,::1])")
def look_up(
    planes: tuple[Array, ...], tables: Array, blocks: Array, caps: Array, curve: Array, result: Array
) -> None:
    """The entry of `curve` for each pixel's sum, which starts from its block's.

    The planes are FRAME larger all round than `result`, and the first is the flags. A pixel without texture
    gets no later entry than its block's cap.
    """
    height, width = result.shape
    for y in range(height):
        first, row = (y + FRAME) * planes[0].shape[1] + FRAME, result[y]
        for block in range(width // BLOCK):
            start, cap = v.peek(blocks[y // BLOCK], block), v.peek(caps[y // BLOCK], block)
            for part in range(BLOCK):
                x, total = block * BLOCK + part, start
                for plane in range(PLANES):
                    total += v.peek(tables, plane * 256 + v.peek(planes[plane], first + x))
                last = cap if v.peek(planes[0], first + x) & _NO_TEXTURE else curve.size - 1
                row[np.uint64(x)] = curve[np.uint64(max(0, min(total >> FRACTION, last)))]
