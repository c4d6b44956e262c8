"""A field laid out for the fused kernel, which stores no costs and at most one byte a pixel and label.

The rows go in *bands* of BAND. At *step* t of a band, its row i is at column t - i, so that no pixel of a
step waits for another. A *slab* holds one step: a byte for each label and, within a label, for each row. A
*run* is RUN successive steps of a band.

Passes go in pairs, forward and back. Every second pair runs along the other diagonal, which the kernel does
by working on the field's mirror image. docs/design/solver.md has more, under "The byte kernel".
"""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from tilestereo.arrays import Array
from tilestereo.simd.lanes import BAND, DEEP, WIDE, whole_vectors

RUN = 64  # steps that a pass back replays at once: three slabs for each should fit the second-level cache
STRIP = 2**17  # pixels whose features are made at once, so that they stay in the cache

# The skewed planes of a view. For the bytes a, b and c of the census, or the three lower ones of a learned
# descriptor, plane 0 is a ^ b and plane 1 is a ^ c.
PARITY = 2  # a ^ b ^ c
GRADIENT = 3  # the x-gradient as a signed byte, or the descriptor's top byte, or NO_GRADIENT
VIEW_PLANES = 4
# The view that is solved has four more: the kind of the edge on each side of the pixel.
RIGHT = 4
BELOW = 5
LEFT = 6
ABOVE = 7
OWN_PLANES = 8

NO_GRADIENT = -128  # marks a pixel without data


class CostWeights(NamedTuple):
    """The settings of the cost, as plain integers for the kernels."""

    bit: int  # the cost of each bit in which the descriptors differ
    gradient: int  # the cost of each grey level by which the x-gradients differ
    gradient_cut: int  # grey levels at which that difference is truncated
    ceiling: int  # the highest cost of a match
    unmatched: int  # the cost where either pixel has no data
    is_learned: bool  # whether the plane GRADIENT holds eight more bits, and there is no gradient


class SkewedParts(NamedTuple):
    """The arrays of a `SkewedField`. All are uint8, and `steps` is the width plus BAND - 1.

    Attributes:
        own: (1 or 2, bands, OWN_PLANES, steps rounded up to BAND, BAND). The view that is solved, and with
            more than two passes its mirror image.
        other: (1 or 2, bands, VIEW_PLANES, those steps + lanes, BAND). Likewise the other view, in the order
            of rising labels.
        saved: (bands, runs, 2, slab). The messages across and down with which a forward pass began each
            run, so that the pass back can replay it.
        between: (bands + 1, BAND + width + BAND, labels rounded up to WIDE). The messages on the line of
            edges above each band, and on the one below the last.
        differences: (bands, steps, slab). For a forward pass, each pixel's message from ahead across, less
            the one down. With two passes it has no bands. With over four it has a spare one, so that a pair
            can write the next pair's while it reads its own.
        sides: (2, height, labels). The messages on the border at which a forward pass starts its rows, and
            on the one at which it ends them.
    """

    own: Array
    other: Array
    saved: Array
    between: Array
    differences: Array
    sides: Array


def is_mirrored(number: int) -> bool:
    """Returns whether a pass, counted from 0, works on the mirror image."""
    return number // 2 % 2 == 1


def slab_size(labels: int) -> int:
    """Returns the bytes in a slab, which is a whole number of vectors."""
    return -(-labels // DEEP) * WIDE


def work_bytes(width: int, labels: int) -> int:
    """Returns a bound on the bytes that building a `SkewedField`, or a pass over it, takes besides itself."""
    for_a_pass = 4 * RUN * (slab_size(labels) + WIDE)  # three slabs for each step of a run, and a few more
    strip_pixels = STRIP + 2 * BAND * (width + labels)  # a strip is never less than one band
    bytes_a_pixel = 24  # for a strip's grey, features and edges, with their temporaries
    return for_a_pass + bytes_a_pixel * strip_pixels


def _rounded_up(size: int, unit: int) -> int:
    """Returns the first multiple of `unit` that is at least `size`."""
    return -(-size // unit) * unit


def _shapes(height: int, width: int, labels: int, passes: int) -> list[tuple[int, ...]]:
    """Returns the shapes of the `SkewedParts`, in their order."""
    bands = -(-height // BAND)
    steps = width + BAND - 1
    runs = -(-steps // RUN)
    slab = slab_size(labels)
    padded_steps = _rounded_up(steps, BAND)  # skewing writes whole squares
    pairs = passes // 2
    images = min(pairs, 2)
    bands_of_differences = {1: 0, 2: bands}.get(pairs, bands + 1)
    return [
        (images, bands, OWN_PLANES, padded_steps, BAND),
        (images, bands, VIEW_PLANES, padded_steps + whole_vectors(labels), BAND),
        (bands, runs, 2, slab),
        (bands + 1, width + 2 * BAND, _rounded_up(labels, WIDE)),
        (bands_of_differences, steps, slab),
        (2, height, labels),
    ]


def parts_inside(memory: Array, height: int, width: int, labels: int, passes: int) -> SkewedParts:
    """Returns parts that lie in `memory`, each from a multiple of WIDE. The caller fills `own` and `other`.

    `memory` is uint8, flat, and of at least `SkewedField.bytes_needed`. It may hold anything.

    Raises:
        ValueError: it does not start on a cache line.
    """
    if memory.ctypes.data % WIDE:
        raise ValueError("a field's memory must start on a cache line")
    parts = []
    start = 0
    for shape in _shapes(height, width, labels, passes):
        size = math.prod(shape)
        parts.append(memory[start : start + size].reshape(shape))
        start += _rounded_up(size, WIDE)
    return SkewedParts(*parts)


@dataclass(frozen=True)
class SkewedField:
    """A rectangle of a stereo pair, ready for `kernels.fused_trws.sweep`.

    It gives the same messages and decisions as a halved `mrf.field.Field`. Its passes must all be run, in
    order, and only the last one decides.

    Attributes:
        parts: The views and the messages.
        height: In pixels.
        width: In pixels.
        labels: The number of labels.
        passes: The number of passes that will be run, which is even.
        sign: 1 if a higher label meets the other view further right, and -1 if further left.
        penalties: uint8 (256 kinds of edge, 2), at half scale: for a step of one label, and the cap.
        weights: Those of the cost, at the whole scale.
    """

    parts: SkewedParts
    height: int
    width: int
    labels: int
    passes: int
    sign: int
    penalties: Array
    weights: CostWeights

    @staticmethod
    def bytes_needed(height: int, width: int, labels: int, passes: int) -> int:
        """Returns the size of the memory that `parts_inside` needs, in bytes."""
        return sum(_rounded_up(math.prod(shape), WIDE) for shape in _shapes(height, width, labels, passes))

    def border(self, far: bool, number: int = 0) -> tuple[Array, Array]:
        """Returns the messages on two borders, which the caller may write to, as `Field.border` does.

        Args:
            far: True for the bottom and right borders, and False for the top and left ones.
            number: The pass that is about to read them, or that has just written them.

        Returns:
            uint8 (width, labels) for the top or bottom, and uint8 (height, labels) for the left or right.
        """
        end = -1 if far else 0
        along_row = self.parts.between[end, BAND:-BAND, : self.labels]
        if is_mirrored(number):
            return along_row[::-1], self.parts.sides[::-1][end]
        return along_row, self.parts.sides[end]

    def border_caps(self, far: bool) -> tuple[Array, Array]:
        """Returns the cap on the penalty of each edge that `border` gives: uint8 (width,) and (height,)."""
        # The pixel at column x of a band's row i lies at step x + i.
        own = self.parts.own[0]
        band, row = divmod(self.height - 1 if far else 0, BAND)
        kinds_down = own[band, BELOW if far else ABOVE, row : row + self.width, row]
        column = self.width - 1 if far else 0
        bands, rows = np.divmod(np.arange(self.height), BAND)
        kinds_across = own[bands, RIGHT if far else LEFT, rows + column, rows]
        caps = self.penalties[:, -1]
        return caps[kinds_down], caps[kinds_across]
