"""The convolution of rows of a ring, for any layer."""

from tilestereo.arrays import Array
from tilestereo.nets.weights import GROUP
from tilestereo.simd.convolution import convolve_tile, tile_outputs, tile_width
from tilestereo.simd.int16 import pointer
from tilestereo.simd.jit import kernel
from tilestereo.simd.lanes import WEIGHT_BLOCK


@kernel(
    "void(u4[:, :, ::1], i4[::1], f4[::1], i8, i8[::1], u4[:, :, ::1], i8, i8, u4[:, :, ::1], i8, i8, i8, i8)"
)
def convolve_rows(
    weights: Array,
    bias: Array,
    scale: Array,
    size: int,
    taps: Array,
    source: Array,
    source_top: int,
    source_left: int,
    target: Array,
    target_top: int,
    target_left: int,
    height: int,
    width: int,
) -> None:
    """Writes `height` rows of `width` px of a layer's output, each followed by a zero and then by any words.

    Args:
        weights: uint32 (outputs / WEIGHT_BLOCK, taps, WEIGHT_BLOCK): the weights of four inputs in each word.
            The taps count through the window's rows, then the groups, then the window's columns.
        bias: int32 (outputs,).
        scale: float32 (outputs,).
        size: The side of the window.
        taps: Scratch: int64 (taps,).
        source: The words of a ring. Its rows wrap around.
        source_top: The top row of the first pixel's window.
        source_left: The left column of that window.
        target: The words of another ring.
        target_top: The row of the first pixel.
        target_left: Its column.
        height: The number of rows.
        width: The number of columns.
    """
    groups, source_slots, source_pitch = source.shape
    target_groups, target_slots, target_pitch = target.shape
    plane_size = target_slots * target_pitch
    for y in range(height):
        for dy in range(size):
            slot = (source_top + y + dy) % source_slots
            for group in range(groups):
                for dx in range(size):
                    taps[(dy * groups + group) * size + dx] = (
                        group * source_slots + slot
                    ) * source_pitch + dx
        row = (target_top + y) % target_slots * target_pitch + target_left
        # All outputs of a tile's pixels come before the next pixels, so that the source stays in L1.
        for x in range(0, width, tile_width()):
            for output in range(0, len(bias), tile_outputs()):
                block, within = divmod(output, WEIGHT_BLOCK)
                convolve_tile(
                    pointer(source, source_left + x),
                    taps,
                    pointer(weights, block * len(taps) * WEIGHT_BLOCK + within),
                    pointer(bias, output),
                    pointer(scale, output),
                    pointer(target, output // GROUP * plane_size + row + x),
                    plane_size,
                )
        for group in range(target_groups):
            pointer(target, group * plane_size + row)[width] = 0
