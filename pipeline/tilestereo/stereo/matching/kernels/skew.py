"""Brings images and messages into the order in which the byte kernel reads them (see `skewed_field`)."""

from tilestereo.arrays import Array
from tilestereo.simd import uint8 as c
from tilestereo.simd.int16 import Pointer, Vector, keep_apart, peek, pointer, poke
from tilestereo.simd.jit import inline, kernel, routine
from tilestereo.simd.lanes import BAND, WIDE

DELAYED_SLABS = 2 * (BAND - 1)  # that `mirror_step` holds back: its four queues have 2, 4, 8 and 16
MIRROR_LAG = BAND - 1  # calls of `mirror_step` before it gives out the first step


@kernel("void(u1[:,::1], i8, i8, i8, u1[:,:,:,::1], i8, i8, b1)")
def skew(
    image: Array, start: int, height: int, width: int, bands: Array, plane: int, way: int, mirrored: bool
) -> None:
    """Copies a rectangle of `image` into one plane of `bands`, with column x of a band's row i at step x + i.

    Args:
        image: uint8, two-dimensional.
        start: The flat index of the rectangle's first pixel.
        height: The rectangle's.
        width: The rectangle's.
        bands: uint8 (bands, planes, steps, BAND). Places that no pixel goes to may get anything.
        plane: The plane to fill.
        way: 1, or -1 to store the steps from the end backward.
        mirrored: Whether x counts from the rectangle's right side.
    """
    _, planes, length, _ = bands.shape
    onward = -1 if mirrored else 1  # from one step's column of the image to the next step's
    stride = image.shape[1] - onward  # from one row of a step to the next
    step_zero = length - 1 if way < 0 else 0
    leftmost = BAND - 1 if mirrored else 0  # among the steps of a square
    for top in range(0, height, BAND):
        first = ((top // BAND * planes + plane) * length + step_zero) * BAND
        for step in range(0, width + BAND - 1, BAND):
            at = start + top * image.shape[1] + (width - 1 - step if mirrored else step)
            to = first + way * step * BAND
            corner = at - leftmost
            if corner >= 0 and corner + (BAND - 1) * stride + BAND <= image.size:
                # What lies outside the rectangle does no harm.
                c.transpose(image, corner, stride, bands, to + way * leftmost * BAND, onward * way * BAND)
                continue
            # A whole square would read past an end of the image.
            for row in range(min(BAND, height - top)):
                for later in range(max(0, row - step), min(BAND, width + row - step)):
                    poke(
                        bands, to + way * later * BAND + row, peek(image, at + row * stride + onward * later)
                    )


@inline
def _delayed(rows: Vector, bit: int, queue: Pointer, lane: int) -> Vector:
    """Trades `rows` for the oldest vector of a queue, and returns that in the rows whose number has `bit`."""
    oldest = c.load(queue, lane)
    c.store(queue, lane, rows)
    return c.where_below(c.splat(0), c.rows_from(0) & c.splat(bit), oldest, rows)


@inline
def _oldest(queues: Pointer, pitch: int, bit: int, count: int) -> Pointer:
    """Returns the oldest slab in the queue of 2 * `bit` slabs, after `count` steps."""
    length = 2 * bit
    return pointer(queues, (length - 2 + (count & (length - 1))) * pitch)


@routine
def mirror_step(source: Pointer, count: int, queues: Pointer, pitch: int, target: Pointer) -> None:
    """Takes one slab of a pass back, and gives out one slab of the band's mirror image.

    The mirror image is skewed the other way, so row i must wait 2 * i steps. Each bit of i has a queue.

    Args:
        source: The slab.
        count: How many slabs of the band came before it.
        queues: DELAYED_SLABS slabs, which hold their content from call to call.
        pitch: Bytes from one of them to the next: a slab and one vector.
        target: Receives step `count - MIRROR_LAG` of the mirror image. It must start on a cache line.
    """
    keep_apart()
    first = _oldest(queues, pitch, 1, count)
    second = _oldest(queues, pitch, 2, count)
    third = _oldest(queues, pitch, 4, count)
    fourth = _oldest(queues, pitch, 8, count)
    for lane in range(0, pitch - WIDE, WIDE):
        rows = _delayed(c.load(source, lane), 1, first, lane)
        rows = _delayed(rows, 2, second, lane)
        rows = _delayed(rows, 4, third, lane)
        c.store_uncached(target, lane, _delayed(rows, 8, fourth, lane))
