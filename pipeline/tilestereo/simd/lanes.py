"""The widths of the vectors. This module needs no Numba, so planning can use it."""

LANES = 32  # int16 lanes in a vector of `simd.int16`; the solvers put one label in each

# A vector of `simd.uint8` holds one byte for each of BAND rows, for each of DEEP successive labels.
BAND = 16
DEEP = 4
WIDE = DEEP * BAND  # the bytes in such a vector

# `simd.convolution` works on words of four bytes, one word for each pixel.
WORDS = WIDE // 4  # the words in a vector of `simd.uint8`
WIDEST_TILE = 3 * WORDS  # the most pixels that it computes at once
WEIGHT_BLOCK = 16  # the outputs whose weights lie side by side


def whole_vectors(labels: int) -> int:
    """Returns the number of lanes that `labels` labels take up: the next multiple of LANES."""
    return -(-labels // LANES) * LANES
