"""Boxes of pixels, and grids that cut an image into tiles."""

import functools
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple

Shape = tuple[int, int]  # height and width


class Box(NamedTuple):
    """A rectangle in pixel coordinates. `bottom` and `right` are exclusive."""

    top: int
    left: int
    bottom: int
    right: int

    @classmethod
    def around(cls, boxes: Iterable["Box"]) -> "Box":
        """Returns the smallest box that holds all of `boxes`."""
        tops, lefts, bottoms, rights = zip(*boxes, strict=True)
        return cls(min(tops), min(lefts), max(bottoms), max(rights))

    @classmethod
    def of_window(cls, x: int, y: int, width: int, height: int) -> "Box":
        """Returns the box that users give by its first column and row, and its size."""
        return cls(y, x, y + height, x + width)

    @classmethod
    def of_slices(cls, window: tuple[slice, slice]) -> "Box":
        """Returns the box whose `slices` these are."""
        rows, columns = window
        return cls(rows.start, columns.start, rows.stop, columns.stop)

    @property
    def shape(self) -> Shape:
        """The height and the width."""
        return self.bottom - self.top, self.right - self.left

    @property
    def area(self) -> int:
        """The number of pixels, which is zero for an empty box."""
        top, left, bottom, right = self
        return (bottom - top) * (right - left) if bottom > top and right > left else 0

    @property
    def slices(self) -> tuple[slice, slice]:
        """The rows and the columns, to index an array of the whole image."""
        return slice(self.top, self.bottom), slice(self.left, self.right)

    def extent(self, axis: int) -> tuple[int, int]:
        """Returns the start and the stop of the rows (axis 0) or of the columns (axis 1)."""
        return self[axis], self[axis + 2]

    def grown(self, rows: int, columns: int) -> "Box":
        """Returns the box with this many more rows and columns on each side."""
        return Box(self.top - rows, self.left - columns, self.bottom + rows, self.right + columns)

    def moved(self, rows: int, columns: int) -> "Box":
        """Returns the box this many rows further down, and columns further right."""
        return Box(self.top + rows, self.left + columns, self.bottom + rows, self.right + columns)

    def reduced(self, factors: tuple[int, int]) -> "Box":
        """Returns the box in an image that is smaller by these factors, with its edges rounded down."""
        rows, columns = factors
        return Box(self.top // rows, self.left // columns, self.bottom // rows, self.right // columns)

    def enlarged(self, factor: int) -> "Box":
        """Returns the box in an image that is larger by a factor."""
        return Box(*(edge * factor for edge in self))

    def aligned(self, size: int) -> "Box":
        """Returns the smallest box around this one whose edges are multiples of `size`."""
        top, left, bottom, right = self
        return Box(top - top % size, left - left % size, bottom + -bottom % size, right + -right % size)

    def meets(self, other: "Box") -> bool:
        """Returns whether the two boxes share a pixel."""
        rows_meet = self.top < other.bottom and other.top < self.bottom
        columns_meet = self.left < other.right and other.left < self.right
        return rows_meet and columns_meet

    def clipped(self, other: "Box") -> "Box":
        """Returns the part inside `other`. Its area is zero if there is none."""
        # Without max and min, which take three times as long: a camera's frame clips hundreds of boxes.
        top = self.top if self.top > other.top else other.top
        left = self.left if self.left > other.left else other.left
        bottom = self.bottom if self.bottom < other.bottom else other.bottom
        right = self.right if self.right < other.right else other.right
        return Box(top, left, bottom if bottom > top else top, right if right > left else left)

    def cut(self, shape: Shape) -> list["Box"]:
        """Returns its parts of at most this shape, from its top left corner, in raster order."""
        height, width = shape
        tops = range(self.top, self.bottom, height)
        lefts = range(self.left, self.right, width)
        return [Box(top, left, top + height, left + width).clipped(self) for top in tops for left in lefts]

    def within(self, outer: "Box") -> tuple[slice, slice]:
        """Returns the rows and the columns at which this box lies in an array that holds `outer`."""
        return (
            slice(self.top - outer.top, self.bottom - outer.top),
            slice(self.left - outer.left, self.right - outer.left),
        )

    def __str__(self) -> str:
        return f"rows {self.top}-{self.bottom - 1}, columns {self.left}-{self.right - 1}"


@dataclass(frozen=True)
class Grid:
    """Tiles of one size, anchored at the image's origin and numbered in raster order."""

    shape: Shape  # of the image
    tile_shape: Shape  # the last row and column of tiles may be smaller

    @functools.cached_property
    def image(self) -> Box:
        """The whole image."""
        return Box(0, 0, *self.shape)

    @functools.cached_property
    def rows(self) -> int:
        """The number of rows of tiles."""
        return -(-self.shape[0] // self.tile_shape[0])

    @functools.cached_property
    def columns(self) -> int:
        """The number of columns of tiles."""
        return -(-self.shape[1] // self.tile_shape[1])

    def __len__(self) -> int:
        return self.rows * self.columns

    def place(self, tile: int) -> tuple[int, int]:
        """Returns the row and the column of a tile in the grid."""
        return divmod(tile, self.columns)

    def core(self, tile: int) -> Box:
        """Returns the pixels that belong to a tile."""
        row, column = self.place(tile)
        height, width = self.tile_shape
        top = row * height
        left = column * width
        return Box(top, left, min(top + height, self.shape[0]), min(left + width, self.shape[1]))

    def window(self, tile: int, halo: tuple[int, int]) -> Box:
        """Returns a tile's core with `halo` rows and columns around it, as far as the image goes."""
        return self.core(tile).grown(*halo).clipped(self.image)

    def touching(self, box: Box) -> list[int]:
        """Returns the tiles whose cores share a pixel with `box`, in raster order."""
        top, left, bottom, right = box.clipped(self.image)
        if top == bottom or left == right:
            return []
        height, width = self.tile_shape
        return self._tiles_in(range(top // height, -(-bottom // height)), left // width, -(-right // width))

    def around(self, tile: int, reach: int) -> list[int]:
        """Returns the tile and all others within `reach` pixels of its core, in raster order."""
        row, column = divmod(tile, self.columns)
        down = -(-reach // self.tile_shape[0])
        across = -(-reach // self.tile_shape[1])
        rows = range(max(row - down, 0), min(row + down + 1, self.rows))
        return self._tiles_in(rows, max(column - across, 0), min(column + across + 1, self.columns))

    def _tiles_in(self, rows: range, first_column: int, stop_column: int) -> list[int]:
        """Returns the tiles of these rows and columns, in raster order."""
        tiles: list[int] = []
        for row in rows:
            start = row * self.columns
            tiles += range(start + first_column, start + stop_column)
        return tiles

    def sample(self, most: int) -> list[int]:
        """Returns an even lattice of tiles, with at most `most` on a side."""
        rows = _evenly_spread(self.rows, most)
        columns = _evenly_spread(self.columns, most)
        return [row * self.columns + column for row in rows for column in columns]

    def describe(self, tile: int) -> str:
        """Names a tile for a message."""
        return f"tile {self.place(tile)} at {self.core(tile)}"


def _evenly_spread(count: int, most: int) -> list[int]:
    """Cuts `count` places into at most `most` equal parts, and returns the middle of each."""
    parts = min(count, most)
    return [(2 * part + 1) * count // (2 * parts) for part in range(parts)]
