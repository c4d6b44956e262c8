"""Per-pixel scratch data, kept as patches: arrays whose names say where in the image they lie.

A patch with the same value all over may hold just one pixel.
"""

import functools
from collections.abc import Iterable, Iterator, Mapping

import numpy as np
from numpy.typing import DTypeLike

from tilestereo.arrays import Array
from tilestereo.errors import ScratchError
from tilestereo.grid import Box, Grid
from tilestereo.storage.scratch import Scratch

# Patches end so many rows from a tile's top and bottom. That holds a thin halo, or the learned refiner's.
RIMS = (64, 192)
_INDEX_BYTES = 2**14  # that come before an object's patches
_ROW = "row-"


def row_folder(folder: str, row: int) -> str:
    """Returns the subfolder for a row of tiles. Each has one, so that no folder grows huge."""
    return f"{folder}/{_ROW}{row}"


def is_row_folder(name: str) -> bool:
    """Returns whether a folder has the name that `row_folder` gives."""
    return name.startswith(_ROW)


def tile_key(folder: str, grid: Grid, tile: int) -> str:
    """Returns the key of a tile's scratch object."""
    row, column = grid.place(tile)
    return f"{row_folder(folder, row)}/{column}"


def patch_name(layer: str, box: Box) -> str:
    """Returns the name of the array that holds this box of a layer."""
    return " ".join(map(str, [layer, *box]))


@functools.lru_cache(maxsize=2**13)
def _box_of(name: str) -> Box:
    """Returns the box in a patch's name."""
    return Box(*map(int, name.split()[1:]))


def rim_cuts(height: int) -> list[int]:
    """Returns the rows of a tile at which its patches begin, so that its rims can be read alone."""
    rims = [rim for rim in RIMS if 2 * rim < height]
    return [0, *rims, *(height - rim for rim in reversed(rims))]


def rims_first(patches: Mapping[str, Array], core: Box) -> dict[str, Array]:
    """Returns a tile's patches in the order in which to store them: from its top and bottom to its middle.

    What the tiles above and below it need for their halos is then the start of its object.
    """

    def depth(name: str) -> int:
        patch = _box_of(name)
        return min(patch.bottom - core.top, core.bottom - patch.top)

    return {name: patches[name] for name in sorted(patches, key=depth)}


def expect_rims(scratch: Scratch, cores: Mapping[str, Box], box: Box, bytes_a_pixel: int) -> None:
    """Tells scratch how much of each object a box needs, if they are in the order of `rims_first`.

    Args:
        scratch: holds the objects.
        cores: the tile of each, by its key.
        box: the pixels that will be read.
        bytes_a_pixel: of all their layers together.
    """
    sizes = {}
    for key, core in cores.items():
        height, width = core.shape
        depth = min(box.bottom - core.top, core.bottom - box.top)
        rows = min([height, *(2 * rim for rim in RIMS if depth <= rim)])
        sizes[key] = _INDEX_BYTES + bytes_a_pixel * rows * width
    scratch.expect(sizes)


def _patches(scratch: Scratch, keys: Iterable[str], layer: str, box: Box) -> Iterator[tuple[Box, Array]]:
    """Yields each patch of a layer that meets a box, and its place. Of two in one place, the first counts."""
    prefix = f"{layer} "
    seen: set[str] = set()

    def is_wanted(name: str) -> bool:
        return name.startswith(prefix) and _box_of(name).meets(box) and name not in seen

    for key in keys:
        for name, values in scratch.select(key, is_wanted):
            seen.add(name)
            yield _box_of(name), values


def copy_patches(
    scratch: Scratch, keys: Iterable[str], layer: str, box: Box, wanted: Box, out: Array, step: int = 1
) -> None:
    """Copies a part of a layer from its patches into an array.

    Args:
        scratch: holds the patches.
        keys: the objects to look in. Of two patches in one place, the first counts.
        layer: the name of the layer.
        box: the pixels for which `out` stands.
        wanted: the part of `box` to copy.
        out: (rows of `box` / step, columns of `box`, ...).
        step: only every such row is copied, from the top of `box`.

    Raises:
        ScratchError: the patches do not cover `wanted`.
    """
    covered = 0
    for patch, values in _patches(scratch, keys if wanted.area else (), layer, wanted):
        part = patch.clipped(wanted)
        covered += part.area
        top = part.top + (box.top - part.top) % step
        rows = slice(top - patch.top, part.bottom - patch.top, step)
        first_row = (top - box.top) // step
        last_row = first_row + len(range(top, part.bottom, step))
        if values.shape[:2] != (1, 1):
            values = values[rows, part.left - patch.left : part.right - patch.left]
        out[first_row:last_row, part.left - box.left : part.right - box.left] = values
    if covered != wanted.area:
        raise ScratchError(f"the scratch data lacks some of its {layer} in {wanted}")


def _framed(box: Box, inside: Box, step: int, dtype: DTypeLike, outside: float) -> Array:
    """Returns an array for every `step`-th row of `box`, in which all but `inside` is set to `outside`."""
    result = np.empty((-(-box.shape[0] // step), box.shape[1]), dtype)
    if not inside.area:
        result[:] = outside
    elif inside != box:
        rows, columns = inside.within(box)
        result[: -(-rows.start // step)] = outside
        result[-(-rows.stop // step) :] = outside
        result[:, : columns.start] = outside
        result[:, columns.stop :] = outside
    return result


def read_patches(
    scratch: Scratch,
    keys: Iterable[str],
    layer: str,
    box: Box,
    image: Box,
    dtype: DTypeLike,
    outside: float,
    step: int = 1,
) -> Array:
    """Returns every `step`-th row of a box of a (y, x) layer, from the patches in these objects.

    The box may reach beyond `image`, and has the value `outside` there.
    """
    wanted = box.clipped(image)
    result = _framed(box, wanted, step, dtype, outside)
    copy_patches(scratch, keys, layer, box, wanted, result, step)
    return result
