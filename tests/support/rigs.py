"""Calibration files as OpenCV writes them."""

import cv2
import numpy as np


def write_storage(path, **values):
    """Writes values with FileStorage, in the format that the path names, and returns the file's path."""
    storage = cv2.FileStorage(str(path), cv2.FILE_STORAGE_WRITE)
    storage.write("calibration_time", "it's Sat: 2 Jan")
    storage.writeComment("width: 9 squares")
    for name, value in values.items():
        storage.write(name, value)
    storage.release()
    return path.with_name(path.name.partition("?")[0])


def projections(focal, centre, offset, translation):
    """Returns P1 and P2 of a rectified rig.

    Args:
        focal: In pixels.
        centre: The first camera's principal point (x, y).
        offset: The second camera's less the first's (x, y).
        translation: OpenCV's T, which is minus the second camera's position (x, y).
    """
    first = np.array([[focal, 0, centre[0], 0], [0, focal, centre[1], 0], [0, 0, 1, 0]], float)
    second = first.copy()
    second[:2, 2] += offset
    second[:2, 3] = focal * np.array(translation)
    return {"P1": first, "P2": second}
