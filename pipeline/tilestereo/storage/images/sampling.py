"""A look at an image that takes little reading, and is the same however its file is laid out."""

from collections.abc import Callable, Iterator

import numpy as np

from tilestereo.arrays import Array

_STRIPS = 16
_STRIP_HEIGHT = 4  # pixels
_RUNS = 4  # in a strip
_RUN_WIDTH = 512  # pixels


def _spans(length: int, count: int, most: int) -> list[slice]:
    """Returns the middle, at most `most` long, of each of `count` equal parts of a length."""
    size = min(most, max(1, length // count))
    starts = {max(0, (2 * part + 1) * length // (2 * count) - size // 2) for part in range(count)}
    return [slice(start, min(start + size, length)) for start in sorted(starts)]


def sample_strips(read: Callable[[slice, slice], Array], shape: tuple[int, int]) -> Iterator[Array]:
    """Yields low strips, (y, x), that are evenly spread over an image, from the top down.

    Each is read only when it is asked for. In a wide image, it is joined from evenly spread runs.
    """
    runs = _spans(shape[1], _RUNS, _RUN_WIDTH)
    for rows in _spans(shape[0], _STRIPS, _STRIP_HEIGHT):
        yield np.concatenate([read(rows, columns) for columns in runs], axis=-1)
