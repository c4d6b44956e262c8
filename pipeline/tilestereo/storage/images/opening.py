"""The one way to open a raster, whether a view, a mask or ground truth, and a pair with its masks."""

import contextlib
import os
from collections.abc import Callable, Sequence
from typing import Any, Literal

from tilestereo.errors import DeniedError, InputError, remote_as_input
from tilestereo.settings import Input, Settings
from tilestereo.storage.images.array import ImageArray
from tilestereo.storage.images.bayer import Demosaiced
from tilestereo.storage.images.data_array import ImageDataArray, is_data_array
from tilestereo.storage.images.formats import Request, open_file
from tilestereo.storage.images.mask_values import MASK_OPTIONS, as_meant
from tilestereo.storage.images.masks import Masked, alpha_warning, mask_warning
from tilestereo.storage.images.raster import AS_IT_IS, Image, Raster
from tilestereo.storage.images.views import Cropped, Half
from tilestereo.storage.paths import Location, location, seems_file
from tilestereo.storage.remote.path import RemotePath


def _path_of(source: Any) -> Location | None:
    """Returns where a source is, or None if it is no path or URL."""
    if isinstance(source, str | os.PathLike | RemotePath):
        return location(source)
    return location(str(source)) if hasattr(type(source), "protocol") else None  # as universal-pathlib's have


def _file_and_member(path: Location) -> tuple[Location, str]:
    """Splits a path that leads into a file, such as pair.nc/left. Raises InputError if it does not."""
    for file in path.parents:
        if seems_file(file):
            return file, "/".join(path.parts[len(file.parts) :])
    path.is_file()  # raises if it was a server's denial that hid the file
    with contextlib.suppress(DeniedError):
        if path.is_dir():
            raise InputError(f"{path} is a folder, not an image file")
    raise InputError(f"{path} does not exist")


def as_image(
    source: Any, name: str, options: Input = AS_IT_IS, colour: bool = False, view: int | None = None
) -> Raster:
    """Returns a raster in any supported form as an `Image`, the way up that viewers show it.

    It reads no pixels, but for a sample of a band that may be alpha.

    Args:
        source: An array or a DataArray, or the path or URL of a Zarr folder, a file, or an array in a
            file. A file's format is recognised by its content.
        name: What messages call an array. A file is called by its path.
        options: The bands to use, what counts as no data, and how a frame is split into its views.
        colour: Whether to read chroma too, if there are three bands or more.
        view: 0 for the left or 1 for the right, if the source was given as both views.

    Raises:
        InputError: If the source is missing, cannot be read, or is not an image.
    """
    if options.split and view is not None:
        return Half(as_image(source, name, options, colour), options.split, view)
    path = _path_of(source)
    if path is None:
        return (ImageDataArray if is_data_array(source) else ImageArray)(source, name, options, colour)
    with remote_as_input():
        if seems_file(path):
            return open_file(Request(path, None, view, options, colour))
        from tilestereo.storage.images.zarr_folder import ImageZarr, is_zarr  # slow to import

        if is_zarr(path):
            return ImageZarr(path, options, colour, view)
        return open_file(Request(*_file_and_member(path), view, options, colour))


def is_same_file(left: Any, right: Any) -> bool:
    """Returns whether two sources are paths, and lead to one place."""
    first, second = _path_of(left), _path_of(right)
    return first is not None and second is not None and first.resolve() == second.resolve()


def _open_mask(source: Any, image: Image, split: str | None, view: int) -> Image:
    """Returns a view's mask. That of a frame which is split may be of the whole frame."""
    mask = as_image(source, "array", MASK_OPTIONS)
    if split and mask.shape != image.shape and (half := Half(mask, split, view)).shape == image.shape:
        return Cropped(as_meant(mask), half.window)
    return as_meant(mask)


def with_mask(
    image: Image,
    source: Any,
    settings: Settings,
    name: str,
    warn: Callable[[str], None] | None,
    view: int = 0,
) -> Image:
    """Returns an image under its mask, if it has one, and as grey if the settings call it a Bayer mosaic.

    The mask's `source` is anything that `as_image` takes, or None. `warn` is told of a mask or a guessed
    alpha that seems to be meant otherwise. It calls the image `name`.
    """
    if warn and (warning := alpha_warning(image, name)):
        warn(warning)
    if source is not None:
        mask = _open_mask(source, image, settings.input.split, view)
        image = Masked(image, mask)
        if warn and (warning := mask_warning(mask, name)):
            warn(warning)
    return Demosaiced(image) if settings.input.bayer is True else image


def open_pair(
    left: Any,
    right: Any,
    settings: Settings,
    warn: Callable[[str], None] | None = None,
    masks: Sequence[Any] = (None, None),
) -> dict[Literal["left", "right"], Image]:
    """Returns both views as images, with the bands, no-data value and masks that the settings give.

    Args:
        left, right: Anything that `as_image` takes. One file that is given as both may hold both views.
        settings: Of the match.
        warn: Is told of a doubtful mask or alpha.
        masks: Each view's mask in place of the settings' file, as anything that `as_image` takes, or None.

    Raises:
        InputError: If an image or a mask cannot be opened, or two different files are to be split.
    """
    split = settings.input.split
    is_one_file = is_same_file(left, right)
    if split and not is_one_file and _path_of(left) and _path_of(right):
        files = f"LEFT is {_path_of(left)} and RIGHT is {_path_of(right)}"
        raise InputError(f"--split takes both views from one file, but {files}")

    frame = None
    if split and (is_one_file or left is right):  # opened once, so that it can be read once
        frame = as_image(left, "the frame", settings.input, settings.reads_colour)

    def open_view(source: Any, name: str, number: int, mask_file: str | None) -> Image:
        view = number if is_one_file or split else None
        if frame and split:
            image: Image = Half(frame, split, number)
        else:
            image = as_image(source, name, settings.input, settings.reads_colour, view)
        mask = mask_file if masks[number] is None else masks[number]
        return with_mask(image, mask, settings, name.upper(), warn, number)

    return {
        "left": open_view(left, "left", 0, settings.left_mask),
        "right": open_view(right, "right", 1, settings.right_mask),
    }
