"""The signs that a calibration is not that of the images, with which depth would have the wrong scale."""

import math

from tilestereo.stereo.geometry.calibration import Calibration

_WIDEST_VIEW = 170  # degrees: no rectified image shows more
# A principal point hints at a resized image if it is in the middle of one that is so many times larger or
# smaller, to within a factor of _OFF_MIDDLE along each axis. The data sets' own cameras reach 1.16.
_DOUBTFUL_RESIZING = 1.2
_CERTAIN_RESIZING = 1.5
_OFF_MIDDLE = 1.15
_DOUBTFUL_SQUEEZE = 1.3  # along one axis alone, as in a frame that holds both views at half their width
_WRONG_ROWS = 2  # px
_WRONG_ANGLE = 0.001  # radians, if that is more pixels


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
        factors = resizing(calibration, shape)
        if factors and factors[0] == factors[1] and _is_beyond(factors[0], _CERTAIN_RESIZING):
            return _as_resized(calibration, shape, factors, name)
    if calibration.focal and (cause := focal_misfit(calibration.focal, shape)):
        return f"cannot be right, since {cause}"
    return None


def doubts(calibration: Calibration, shape: tuple[int, int], name: str = "the store") -> list[str]:
    """Returns why a calibration with no `misfit` may still give wrong depths, in phrases of the same kind."""
    found = []
    if factors := resizing(calibration, shape):
        found.append(
            f"{_as_resized(calibration, shape, factors, name)}: depth is wrong if the images were resized; "
            "if the calibration is theirs, state their size in it as image_width and image_height"
        )
    if calibration.has_third_camera:
        found.append(
            "has three cameras, of which 1 and 2 are taken: "
            "give only the matrices of the two that took the images, as P1 and P2"
        )
    return found


def resizing(calibration: Calibration, shape: tuple[int, int]) -> tuple[float, float] | None:
    """Returns how many times wider and higher the calibrated images seem to be, if they seem resized.

    Only a calibration that states no size is judged, by the place of its principal point. That may also be a
    crop's, so the answer is a hint.
    """
    if calibration.width or calibration.height or not calibration.centre:
        return None
    height, width = shape
    x, y = calibration.centre
    # The views' principal points lie to either side of the middle.
    along_x = (x + (calibration.doffs or 0) / 2) / (width / 2)
    along_y = y / (height / 2)
    if min(along_x, along_y) <= 0:
        return None
    factor = math.sqrt(along_x * along_y)
    if max(along_x, along_y) <= _OFF_MIDDLE * factor:
        return (factor, factor) if _is_beyond(factor, _DOUBTFUL_RESIZING) else None
    return (along_x, along_y) if max(along_x, along_y) >= _DOUBTFUL_SQUEEZE else None


def most_row_error(focal: float) -> float:
    """Returns the pixels by which the rows of a pair may be out of line before its calibration is wrong."""
    return max(_WRONG_ROWS, _WRONG_ANGLE * focal)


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


def _is_beyond(factor: float, limit: float) -> bool:
    """Returns whether a factor makes something at least `limit` times larger or smaller."""
    return max(factor, 1 / factor) >= limit


def _as_resized(
    calibration: Calibration, shape: tuple[int, int], factors: tuple[float, float], name: str
) -> str:
    """Returns the phrase that says which size the principal point hints at."""
    assert calibration.centre
    x, y = calibration.centre
    height, width = shape
    return (
        f"has the principal point at ({x:g}, {y:g}), as for images of about {factors[0] * width:.0f} x "
        f"{factors[1] * height:.0f} px, but {name} is {width} x {height}"
    )
