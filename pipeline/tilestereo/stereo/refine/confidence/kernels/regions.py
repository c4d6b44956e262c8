"""Computes means over the region of like grey around each square of 2 x 2 pixels.

Neighbouring squares have a link, from 0 to 1, that falls with their contrast. A square's weight in another's
region is the product of the links on the way between them, along its column and then along the row. Each pass
doubles the length of the means, so their radius is bounded, as that of a recursive filter would not be.
"""

from tilestereo.arrays import Array
from tilestereo.simd import int16 as v
from tilestereo.simd import widening
from tilestereo.simd.jit import inline, kernel
from tilestereo.simd.lanes import LANES
from tilestereo.stereo.refine.confidence import tuning
from tilestereo.stereo.refine.halo import FRAME

# The channels, each a flat int16 array over the squares.
WEIGHT = 0  # the region's total weight
MARGIN = 1  # its weighted mean margin
UNEVENNESS = 2  # its weighted mean step in disparity
DISPARITY = 3  # its weighted mean disparity
GREY = 4  # the square's own grey
POOLED = 4  # the channels before this one are pooled over the region
CHANNELS = 5

_FULL_LINK = 0xFFFF  # links are unsigned, and this stands for 1
_LINK_GAIN = 2**16 // tuning.REGION_MAX_CONTRAST
_MAX_STEP = 2**13 - 1  # between two means, so that four times the step fits int16


@inline
def _merge(means: v.Pointer, others: v.Pointer, channel_size: int, link: v.Vector) -> None:
    """Merges a vector of `others` into `means`, with the others' weight lowered by `link`."""
    added_weight = v.high_product(v.load(others, WEIGHT * channel_size), link)
    weight = v.load(means, WEIGHT * channel_size) + added_weight
    share = widening.fraction(added_weight, v.maximum(weight, v.splat(1)))
    v.store(means, WEIGHT * channel_size, weight)
    for channel in range(WEIGHT + 1, POOLED):
        own = v.load(means, channel * channel_size)
        step = v.load(others, channel * channel_size) - own
        step = v.maximum(v.minimum(step, v.splat(_MAX_STEP)), v.splat(-_MAX_STEP))
        twice_the_move = widening.signed_high_product(step * v.splat(4), share)
        v.store(means, channel * channel_size, own + v.halve(twice_the_move + v.splat(1)))


@kernel("void(i2[::1], i2[::1], i2[:,::1], i2[:,::1], i8)", optional=True)
def pool_along_axis(grey: Array, links: Array, ahead: Array, behind: Array, stride: int) -> None:
    """Replaces each square's means with those over its neighbours in both directions of one axis.

    Args:
        grey: int16 (size,): the channel GREY.
        links: int16 (size,), for work.
        ahead: int16 (POOLED, size): the channels. They end in a spare row and two vectors, of no weight.
        behind: A copy of `ahead`. Both hold the result in the end.
        stride: The flat offset of the next square along the axis.
    """
    size = grey.size
    # A link is (1 - contrast / REGION_MAX_CONTRAST) ** 4, and 0 beside a square without data.
    for at in range(0, size - stride - LANES + 1, LANES):
        here = v.load(grey, at)
        there = v.load(grey, at + stride)
        contrast = v.absolute(there - here)
        closeness = v.excess(v.splat(tuning.REGION_MAX_CONTRAST), contrast) * v.splat(_LINK_GAIN)
        has_data = v.minimum(v.absolute(here), v.absolute(there))
        squared = v.where_positive(has_data, v.high_product(closeness, closeness), v.splat(0))
        v.store(links, at, v.high_product(squared, squared))

    # `ahead` and `behind` each cover `span` from their square, and `links` joins squares that far apart. They
    # grow in place, in the order in which nothing is read after it has grown.
    span = stride
    while 2 * span < FRAME * stride:
        last = (size - span - LANES) // LANES * LANES
        for at in range(last, -1, -LANES):
            _merge(v.pointer(behind, at + span), v.pointer(behind, at), size, v.load(links, at))
        for at in range(0, last + 1, LANES):
            link = v.load(links, at)
            _merge(v.pointer(ahead, at), v.pointer(ahead, at + span), size, link)
            v.store(links, at, v.high_product(link, v.load(links, at + span)))
        span *= 2

    for at in range(0, size - LANES + 1, LANES):
        _merge(v.pointer(ahead, at), v.pointer(behind, at), size, v.splat(_FULL_LINK))
        for channel in range(POOLED):
            v.store(behind, channel * size + at, v.load(ahead, channel * size + at))


@kernel("void(i2[:,::1], u2[:,::1], i2[:,::1], i8, u1[:,::1], u1[:,::1])", optional=True)
def compare_with_region(
    channels: Array, grey: Array, disparity: Array, top: int, higher: Array, lower: Array
) -> None:
    """Computes how far the mean disparity of each pixel's region lies above or below its own, in 1/32 px.

    A pixel takes the region of that square, of the up to four around it, whose grey is most like its own.

    Args:
        channels: int16 (CHANNELS, size): the pooled channels of the whole frame.
        grey: uint16 (rows, width): some rows of the frame, at full resolution.
        disparity: int16 (rows, width), in SUBPIXEL steps.
        top: The first of those rows in the frame.
        higher: uint8 (rows, width): the result where the region lies above, and 0 elsewhere.
        lower: uint8 (rows, width): the result where the region lies below, and 0 elsewhere.
    """
    height, width = grey.shape
    size = channels.shape[1]
    zero = v.splat(0)
    most = v.splat(255)
    for y in range(height):
        for start in range(0, width, LANES):
            x = min(start, width - LANES)
            at = y * width + x
            own_grey = v.load(grey, at)
            least_contrast = v.splat(0x7FFF)
            best_mean = zero
            # A square is sampled at its first pixel, so an odd row or column lies between two samples.
            for square_row in range((top + y) // 2, (top + y + 3) // 2):
                square = (square_row * width + x) // 2
                greys = v.load(channels, GREY * size + square)
                means = v.load(channels, DISPARITY * size + square)
                to_the_left = (widening.doubled(greys), widening.doubled(means))
                to_the_right = (widening.doubled_late(greys), widening.doubled_late(means))
                for square_grey, mean in (to_the_left, to_the_right):
                    contrast = v.absolute(square_grey - own_grey)
                    best_mean = v.where_positive(least_contrast - contrast, mean, best_mean)
                    least_contrast = v.minimum(least_contrast, contrast)
            step = v.halve(best_mean - v.load(disparity, at))
            v.store(higher, at, v.minimum(v.maximum(step, zero), most))
            v.store(lower, at, v.minimum(v.maximum(zero - step, zero), most))
