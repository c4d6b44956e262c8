"""An image with the mask that the user gives for it."""

import contextlib
import math
from collections.abc import Iterator, Sequence

import numpy as np

from tilestereo.arrays import Array
from tilestereo.errors import InputError
from tilestereo.storage.images.bands import clipped_area
from tilestereo.storage.images.mask_values import looks_at
from tilestereo.storage.images.raster import Image, Reader, shape_text
from tilestereo.storage.images.views import View
from tilestereo.storage.probes import VisibilityProbe
from tilestereo.storage.store.georeference import Georeference

_LEAST_KEPT = 0.1  # share of an image below which its mask or alpha is warned of
_SAME_STEP = 0.01  # share of a pixel by which two grids' steps may differ


def _is_hidden(mask: Array) -> Array:
    """Returns where a window of a mask is 0 or transparent."""
    hidden: Array = np.nan_to_num(mask) == 0
    return hidden


def _share_text(share: float) -> str:
    """Returns a share of an image, as measured on a sample, for a message."""
    return f"about {100 * share:.0f} %" if share >= 0.01 else "under 1 %"


def mask_warning(mask: Image, view: str) -> str | None:
    """Returns a warning if a view's mask marks areas but hides none, or if it leaves almost nothing."""
    with mask.open() as read:
        looks = looks_at(mask, read)
        sample = next(looks)
        is_uniform = sample.min() == sample.max()  # as the cloud mask of a clear day is
        if sample.all() and not is_uniform and all(look.all() for look in looks):
            return f"the mask {mask.name} has several values, but hides nothing of {view}: 0 means no data"
    kept = float(np.mean(sample != 0))
    if kept >= _LEAST_KEPT:
        return None
    return f"the mask {mask.name} leaves {_share_text(kept)} of {view}: is it inverted? 0 means no data"


def alpha_warning(image: Image, view: str) -> str | None:
    """Returns a warning if a band that was guessed to be a view's alpha leaves almost nothing."""
    for alpha in image.alphas:
        if alpha.is_guess and alpha.shown < _LEAST_KEPT:
            return (
                f"band {alpha.band + 1} of {image.name} is taken as alpha, and leaves "
                f"{_share_text(alpha.shown)} of {view}: if it is no alpha, give --nodata none"
            )
    return None


def require_same_order(raster: Image, name: str, place: Georeference | None, owner: str) -> None:
    """Raises InputError if a raster's rows or columns run the other way on the map than its owner's.

    Masks and truth are taken pixel by pixel, so such a one would be mirrored. Messages call it `name`.
    """
    own = raster.georeference
    if not (own and place and all(each.crs and not each.transform.is_identity for each in (own, place))):
        return
    for axis, lines in enumerate(["columns", "rows"]):
        step = np.array(own.transform.column_vectors[axis])
        if np.allclose(
            -step, place.transform.column_vectors[axis], rtol=0, atol=_SAME_STEP * np.hypot(*step)
        ):
            raise InputError(
                f"the {lines} of {name} run the other way on the map than those of {owner}: "
                "reverse them, as with sortby in xarray"
            )


class Masked(View[Image]):
    """An image that has no data wherever a mask is 0 or transparent."""

    def __init__(self, image: Image, mask: Image) -> None:
        if mask.shape != image.shape:
            raise InputError(
                f"the mask {mask.name} is {shape_text(mask.shape)} px, "
                f"but {image.name} is {shape_text(image.shape)}"
            )
        require_same_order(mask, f"the mask {mask.name}", image.georeference, image.name)
        super().__init__(image)
        self._mask = mask
        self.mask_name = mask.name
        # Both are read in the wider unit, which is that of whichever is stored in whole rows.
        self.unit = max(image.unit, mask.unit, key=lambda unit: unit[1])
        self.portable = image.portable and mask.portable
        self.sequential = image.sequential or mask.sequential
        self.reading_bytes = self._reading_bytes_of(image) + self._reading_bytes_of(mask)

    def _reading_bytes_of(self, part: Image) -> int:
        """Returns the memory that reading the image or the mask in the shared unit takes."""
        own_units = math.ceil(clipped_area(self.shape, self.unit) / clipped_area(self.shape, part.unit))
        return own_units * part.reading_bytes

    def probes(self) -> Sequence[VisibilityProbe]:
        """Returns the image's and the mask's probes, if workers read them."""
        return [*self._source.probes(), *self._mask.probes()] if self.portable else []

    @contextlib.contextmanager
    def open(self) -> Iterator[Reader]:
        """Yields a function that reads a window, with NaN where the mask hides it."""
        with self._source.open() as read_image, self._mask.open() as read_mask:

            def read(rows: slice, columns: slice) -> Array:
                hidden = _is_hidden(read_mask(rows, columns))
                return np.where(hidden, np.float32(np.nan), read_image(rows, columns))

            yield read
