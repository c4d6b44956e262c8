"""Interpolates an image between its pixels."""

import numpy as np

from tilestereo.arrays import Array
from tilestereo.simd.jit import inline, kernel
from tilestereo.stereo.units import NO_DATA

_BRIGHTEST = 65535


@inline
def _cubic_weights(t: np.float32) -> tuple[np.float32, np.float32, np.float32, np.float32]:
    """Returns the weights of the pixels -1, 0, 1 and 2 for a fraction (Keys, 1981)."""
    half = np.float32(0.5) * t
    rest = np.float32(1) - t
    first = -half * rest * rest
    last = -half * t * rest
    third = t - np.float32(2) * last + first
    return first, np.float32(1) - first - third - last, third, last


@inline
def _mixed(four: np.uint64, weights: tuple[np.float32, ...]) -> tuple[np.float32, np.uint16]:
    """Returns the weighted sum, and the least, of four pixels that are packed into 64 bits."""
    first = np.uint16(four)
    second = np.uint16(four >> np.uint64(16))
    third = np.uint16(four >> np.uint64(32))
    last = np.uint16(four >> np.uint64(48))
    near = weights[0] * np.float32(first) + weights[1] * np.float32(second)
    far = weights[2] * np.float32(third) + weights[3] * np.float32(last)
    return near + far, np.uint16(min(int(first), int(second), int(third), int(last)))


@inline
def _packed(flat: Array, at: np.uint64) -> np.uint64:
    """Returns four pixels in a row as 64 bits, which the compiler reads at once."""
    low = np.uint64(flat[at]) | np.uint64(flat[at + np.uint64(1)]) << np.uint64(16)
    high = np.uint64(flat[at + np.uint64(2)]) << np.uint64(32) | np.uint64(
        flat[at + np.uint64(3)]
    ) << np.uint64(48)
    return low | high


@kernel("void(u2[:,::1], f4[:,:,::1], u8[:,::1], u2[:,::1])")
def sample_cubic(image: Array, pixels: Array, work: Array, out: Array) -> None:
    """Interpolates an image. The result has NO_DATA wherever one of its 4 x 4 pixels has, or lies outside.

    Each row's pixels are gathered first, so that the arithmetic on them is vectorised.

    Args:
        image: uint16.
        pixels: float32 (2, height, width): the rows and columns at which to sample. They may be NaN.
        work: uint64 (4, width).
        out: uint16 (height, width).
    """
    height, width = image.shape
    flat = image.reshape(-1)
    for y in range(out.shape[0]):
        rows = pixels[0, y]
        columns = pixels[1, y]
        for x in range(out.shape[1]):
            if 1 <= rows[x] < height - 2 and 1 <= columns[x] < width - 2:
                corner = (int(rows[x]) - 1) * width + int(columns[x]) - 1
                for tap in range(4):
                    work[tap, x] = _packed(flat, np.uint64(corner + tap * width))
            else:
                work[0, x] = NO_DATA
        levels = out[y]
        for x in range(out.shape[1]):
            down = _cubic_weights(rows[x] - np.floor(rows[x]))
            across = _cubic_weights(columns[x] - np.floor(columns[x]))
            first, first_least = _mixed(work[0, x], across)
            second, second_least = _mixed(work[1, x], across)
            third, third_least = _mixed(work[2, x], across)
            last, last_least = _mixed(work[3, x], across)
            total = down[0] * first + down[1] * second + down[2] * third + down[3] * last
            level = min(max(np.int32(total + np.float32(0.5)), np.int32(NO_DATA + 1)), np.int32(_BRIGHTEST))
            has_data = (first_least != NO_DATA) & (second_least != NO_DATA)
            has_data &= (third_least != NO_DATA) & (last_least != NO_DATA)
            levels[x] = level if has_data else NO_DATA
