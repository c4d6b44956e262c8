"""The signs that a calibration is not that of the images, with which depth would have the wrong scale."""

import math

from tilestereo.stereo.geometry.calibration import Calibration

_WIDEST_VIEW = 170  # degrees: no rectified image shows more
# A principal point betrays a resized image if it is in the middle of one that is at least _LEAST_RESIZING
# times larger or smaller, to within a factor of _OFF_MIDDLE along each axis.
_LEAST_RESIZING = 1.5
_OFF_MIDDLE = 1.15


def misfit(
    calibration: Calibration, shape: tuple[int, int], right_width: int, name: str = "the store"
) -> str | None:
    """Returns why a calibration cannot be that of a pair, as a phrase to follow the file's name, or None.

    Args:
        calibration: What the file says.
        shape: The height and width of the left view, in pixels.
        right_width: The width of the right view.
        name: What has that shape, in the phrase.
    """
    height, width = shape
    store = f"{name} is {width} x {height}"
    if _is_unturned(calibration, shape):
        return f"is of a vertical rig, whose images must be transposed before they are matched, but {store}"
    if calibration.width not in (None, width) or calibration.height not in (None, height):
        return (
            f"is for images of {calibration.width or width} x {calibration.height or height} px, but {store}"
        )
    if calibration.centre:
        x, y = calibration.centre
        point = f"the principal point at ({x:g}, {y:g})"
        if not (0 <= x <= width and 0 <= y <= height):
            return f"has {point}, outside the image, since {store}"
        right_x = x + (calibration.doffs or 0)
        if not 0 <= right_x <= right_width:
            return f"has the right view's principal point at x = {right_x:g}, outside its {right_width} px"
        states_size = calibration.width or calibration.height
        if not states_size and (factor := _resizing(calibration.centre, shape)):
            size = f"{factor * width:.0f} x {factor * height:.0f} px"
            return f"has {point}, as for images of about {size}, but {store}"
    if calibration.focal and (cause := focal_misfit(calibration.focal, shape)):
        return f"cannot be right, since {cause}"
    return None


def focal_misfit(focal: float, shape: tuple[int, int]) -> str | None:
    """Returns why a focal length cannot be in pixels of an image with this height and width, or None."""
    view = 2 * math.degrees(math.atan2(shape[1] / 2, focal))
    if view <= _WIDEST_VIEW:
        return None
    return f"a focal length of {focal:g} px makes a view of {view:.0f} degrees (is it in millimetres?)"


def _is_unturned(calibration: Calibration, shape: tuple[int, int]) -> bool:
    """Returns whether a vertical rig's calibration suits images that are as they were taken."""
    if not calibration.vertical or not calibration.centre:
        return False
    height, width = shape
    if calibration.width and calibration.height:
        return width != height and (calibration.width, calibration.height) == (height, width)
    x, y = calibration.centre
    middle = width / 2, height / 2
    return math.dist((y, x), middle) < math.dist((x, y), middle)


def _resizing(centre: tuple[float, float], shape: tuple[int, int]) -> float | None:
    """Returns by what factor an image with this principal point in its middle is larger, if by much."""
    height, width = shape
    along_x = centre[0] / (width / 2)
    along_y = centre[1] / (height / 2)
    factor = math.sqrt(along_x * along_y)
    is_in_middle = 0 < max(along_x, along_y) <= _OFF_MIDDLE * factor
    is_near_one = 1 / _LEAST_RESIZING < factor < _LEAST_RESIZING
    return factor if is_in_middle and not is_near_one else None
