"""Which value of a mask, beside 0, means no data: its no-data tag, or one of its two colours."""

import contextlib
from collections.abc import Iterator

import numpy as np

from tilestereo.arrays import Array
from tilestereo.grid import Box
from tilestereo.settings import Input
from tilestereo.storage.images.image_file import ImageFile
from tilestereo.storage.images.raster import Image, Raster, Reader
from tilestereo.storage.images.sampling import sample_strips
from tilestereo.storage.images.views import View

MASK_OPTIONS = Input(nodata="nan")  # a mask's alpha counts, but its tag is judged by `with_tag`


def looks_at(mask: Image, read: Reader) -> Iterator[Array]:
    """Yields a sample of an open mask and then all its units, with 0 for transparent, as far as is asked."""
    yield np.nan_to_num(np.vstack(list(sample_strips(read, mask.shape))))
    for unit in Box(0, 0, *mask.shape).cut(mask.unit):
        yield np.nan_to_num(read(*unit.slices))


class _WithoutValue(View[Image]):
    """A mask in which one value is transparent."""

    def __init__(self, mask: Image, value: float) -> None:
        super().__init__(mask)
        self._value = value

    @contextlib.contextmanager
    def open(self) -> Iterator[Reader]:
        """Yields a function that reads a window, with NaN in place of the value."""
        with self._source.open() as read_mask:

            def read(rows: slice, columns: slice) -> Array:
                window = read_mask(rows, columns)
                return np.where(window == self._value, np.float32(np.nan), window)

            yield read


def with_tag(mask: Raster) -> Image:
    """Returns a mask that is transparent at its no-data tag, unless that is only its white, tagged by habit.

    The tag is the white if the mask keeps no other value, or if the others fade into it.
    """
    tag = mask.tag
    if not tag or not np.isfinite(tag):  # those are no data in any mask
        return mask
    with mask.open() as read:
        others = (look[look != tag] for look in looks_at(mask, read))
        highest = next((float(values.max()) for values in others if values.size), 0)
    is_white = highest == 0 or 0 < tag <= 2 * highest
    return mask if is_white else _WithoutValue(mask, tag)


def _two_colours(mask: Image) -> set[float] | None:
    """Returns the greys of a mask's colours if it has two, of which neither is black or transparent."""
    greys: set[float] = set()
    with mask.open() as read:
        for look in looks_at(mask, read):
            greys.update(np.unique(look).tolist())
            if 0 in greys or len(greys) > 2:
                return None
    return greys if len(greys) == 2 else None


def as_meant(mask: Raster) -> Image:
    """Returns a mask that is 0 or transparent wherever its writer means no data.

    A picture of booleans has two colours, of which False is a palette's first, or else the darker. Two
    other colours of a palette are classes.
    """
    is_picture = len(mask.band_meanings) >= 3 or "palette" in mask.band_meanings
    tagged = with_tag(mask)
    greys = _two_colours(tagged) if is_picture else None
    if not greys:
        return tagged
    first = mask.first_palette_grey() if isinstance(mask, ImageFile) else None
    false = min(greys) if first is None else first
    return _WithoutValue(mask, false) if false in greys else tagged
