"""The windows in which an image is read, so that nothing in its file is decoded twice."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Self

from tilestereo.grid import Box, Grid, Shape
from tilestereo.storage.images.raster import PIECE, Image

_SMALL_BLOCKS_A_UNIT = 16  # with so many along an axis, the one that two units share costs little


def _along(axis: int, image: Image) -> tuple[int, int]:
    """Returns where the first group of an image's blocks starts along an axis, and the length of a group."""
    length = image.shape[axis]
    unit = image.unit[axis]
    block = image.block.shape[axis]
    start = -(-image.block[axis] % block)
    if image.sequential or unit >= length or start + block >= length:
        return 0, length
    if block * _SMALL_BLOCKS_A_UNIT <= unit:
        return 0, unit
    return start, block * max(1, unit // block)


def _cut(whole: Box, shapes: Sequence[Shape], wanted: Box) -> Iterator[Box]:
    """Cuts a box by each of these shapes in turn, and yields the parts that meet `wanted`."""
    if not shapes:
        yield whole
        return
    height, width = shapes[0]
    top = max(whole.top, wanted.top - (wanted.top - whole.top) % height)
    left = max(whole.left, wanted.left - (wanted.left - whole.left) % width)
    for y in range(top, min(whole.bottom, wanted.bottom), height):
        for x in range(left, min(whole.right, wanted.right), width):
            yield from _cut(Box(y, x, y + height, x + width).clipped(whole), shapes[1:], wanted)


@dataclass(frozen=True)
class Windowing:
    """Cuts an image into groups of whole blocks, and each group into windows. One task reads a group."""

    image: Box
    whole: Box  # the image, from the corner of the first group, which may lie above it or to its left
    group: Shape
    window: Shape

    @classmethod
    def by_block(cls, image: Image) -> Self:
        """Returns the windows that follow an image's blocks."""
        top, height = _along(0, image)
        left, width = _along(1, image)
        return cls(Box(0, 0, *image.shape), Box(top, left, *image.shape), (height, width), image.unit)

    @classmethod
    def by_piece(cls, image: Image) -> Self:
        """Returns windows of whole pieces, which follow the image's blocks if they can."""
        by_block = cls.by_block(image)
        if by_block.has_whole_pieces:
            return by_block
        return cls(by_block.image, by_block.image, image.unit, image.unit)

    @property
    def has_whole_pieces(self) -> bool:
        """Whether no window cuts through a `PIECE`, as the digest and the samples require."""
        sides = zip(self.group, PIECE, self.image.shape, strict=True)
        return self.whole == self.image and all(
            side % piece == 0 or side >= end for side, piece, end in sides
        )

    @property
    def groups(self) -> Grid:
        """The groups, as a grid over `whole`."""
        return Grid(self.whole.shape, self.group)

    def in_image(self, box: Box) -> Box:
        """Returns the part of the image that a box of `groups` covers."""
        top, left = self.whole[:2]
        return Box(box.top + top, box.left + left, box.bottom + top, box.right + left).clipped(self.image)

    def windows(self, box: Box, *finer: Shape) -> list[Box]:
        """Returns the windows that meet a box of the image, group by group, cut further by any shapes."""
        return [part.clipped(self.image) for part in _cut(self.whole, [self.group, self.window, *finer], box)]
