"""Finding a store's images. The left one colours exported points, and the report shows both."""

from collections.abc import Callable

from tilestereo.errors import InputError, RemoteError
from tilestereo.grid import Shape
from tilestereo.outputs.reader import StoreReader
from tilestereo.outputs.rectified import RectifiedImage, raw_views
from tilestereo.settings import Input
from tilestereo.stereo.plan import View
from tilestereo.storage.images.opening import is_same_file
from tilestereo.storage.images.raster import AS_IT_IS, shape_text
from tilestereo.storage.images.rgb import RgbImage
from tilestereo.storage.paths import Location, location


def left_location(reader: StoreReader) -> Location | None:
    """Returns where the left image was when it was matched, or None if it was an array."""
    recorded = reader.attributes["inputs"]["left"].get("location")
    return location(recorded) if recorded else None


def open_left_image(
    reader: StoreReader, given: Location | None, on_missing: Callable[[str], None]
) -> RgbImage | None:
    """Opens the image that the user gave, or else the left image that the store was matched from.

    Args:
        reader: The store.
        given: The image that `--left` names, if any.
        on_missing: Called with the reason if the store's own image cannot be used, as when it has gone
            since the match. The result is then None.

    Raises:
        InputError: `given` cannot be opened, or is not of the store's size.
    """
    options = Input(**reader.attributes["settings"].get("input", {}))
    if given is not None:
        image = RgbImage(given, AS_IT_IS, view=0)
        if options.split and image.shape != _given_shape(reader, "left"):  # it may be the whole frame
            image = RgbImage(given, Input(split=options.split), view=0)
        return _with_size_check(image, given, reader)
    matched = left_location(reader)
    if matched is None:
        on_missing("the left image was an array; --left can name a file")
        return None
    right = reader.attributes["inputs"]["right"].get("location")
    view = 0 if options.split or is_same_file(matched, right) else None
    try:
        return _with_size_check(RgbImage(matched, options, view), matched, reader)
    except (InputError, RemoteError) as error:
        on_missing(f"{error}; for a single store, --left can name another")
        return None


def open_right_image(reader: StoreReader) -> RgbImage | None:
    """Opens a store's whole right image, or raises InputError if it has gone. An array gives None."""
    recorded = reader.attributes["inputs"]["right"]
    if not recorded.get("location"):
        return None
    file = location(recorded["location"])
    options = Input(**reader.attributes["settings"].get("input", {}))
    image = RgbImage(file, options, 1 if options.split or is_same_file(left_location(reader), file) else None)
    if image.shape != _given_shape(reader, "right"):
        raise InputError(f"{file} has another size than when it was matched")
    views = raw_views(reader)
    return RectifiedImage(image, views["right"]) if views else image


def _given_shape(reader: StoreReader, view: View) -> Shape:
    """Returns the height and the width of an image as it was given to the match."""
    views = raw_views(reader)
    height, width = views[view].raw_shape if views else reader.attributes["inputs"][view]["shape"]
    return height, width


def _with_size_check(image: RgbImage, file: Location, reader: StoreReader) -> RgbImage:
    """Returns the part of a file's image that the store covers, or raises InputError for a wrong size."""
    height, width = reader.grid.shape
    views = raw_views(reader)
    if image.shape == _given_shape(reader, "left"):
        return (RectifiedImage(image, views["left"]) if views else image).cropped(reader.window)
    if image.shape != (height, width):
        raw = f", from a raw image of {shape_text(views['left'].raw_shape)}" if views else ""
        raise InputError(f"{file} is {shape_text(image.shape)} px, but the store is {width} x {height}{raw}")
    return image
