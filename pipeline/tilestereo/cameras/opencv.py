"""OpenCV, which is an extra."""

from typing import Any

from tilestereo.errors import InputError


def opencv() -> Any:
    """Returns the module `cv2`, or raises InputError if it is not installed."""
    try:
        import cv2
    except ImportError as error:
        raise InputError(
            f"raw frames need OpenCV, which comes with pip install 'tilestereo[cameras]': {error}"
        ) from None
    return cv2
