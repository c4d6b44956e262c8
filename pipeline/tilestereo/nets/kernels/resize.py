"""The steps between the levels of a U-Net, on the words of rings.

A row that they write is followed by a zero, and then by any words.
"""

from tilestereo.arrays import Array
from tilestereo.simd.convolution import halve_pixels, repeat_pixels
from tilestereo.simd.jit import inline, kernel
from tilestereo.simd.lanes import WORDS
from tilestereo.simd.uint8 import capped_sum, load, store

_RING = "u4[:, :, ::1], i8"  # the words, and a column of them


@inline
def _row_start(words: Array, group: int, row: int) -> int:
    """Returns the flat index of a row of a ring whose `top` is 0."""
    _, slots, pitch = words.shape
    return int((group * slots + row % slots) * pitch)


@kernel(f"void({_RING}, {_RING}, i8, i8, i8)")
def halve_rows(
    source: Array, source_left: int, target: Array, target_left: int, top: int, bottom: int, width: int
) -> None:
    """Writes `width` px of the target's rows `top` to `bottom`: the 2 x 2 means of the source."""
    for group in range(len(target)):
        for y in range(top, bottom):
            upper = _row_start(source, group, 2 * y) + source_left
            lower = _row_start(source, group, 2 * y + 1) + source_left
            row = _row_start(target, group, y) + target_left
            for x in range(0, width, WORDS):
                means = halve_pixels(
                    load(source, upper + 2 * x),
                    load(source, upper + 2 * x + WORDS),
                    load(source, lower + 2 * x),
                    load(source, lower + 2 * x + WORDS),
                )
                store(target, row + x, means)
            target.flat[row + width] = 0


@kernel(f"void({_RING}, {_RING}, {_RING}, i8, i8, i8)")
def merge_rows(
    small: Array,
    small_left: int,
    skip: Array,
    skip_left: int,
    target: Array,
    target_left: int,
    top: int,
    bottom: int,
    width: int,
) -> None:
    """Writes `width` px of the target's rows `top` to `bottom`: `small`, enlarged twice, plus `skip`."""
    for group in range(len(target)):
        for y in range(top, bottom):
            small_row = _row_start(small, group, y // 2) + small_left
            skip_row = _row_start(skip, group, y) + skip_left
            row = _row_start(target, group, y) + target_left
            for x in range(0, width, WORDS):
                enlarged = repeat_pixels(load(small, small_row + x // 2))
                store(target, row + x, capped_sum(enlarged, load(skip, skip_row + x)))
            target.flat[row + width] = 0
