"""The peers, set up to do their best: OpenCV's semi-global matcher, and Pandora's."""

import math

import cv2
import numpy as np

from benchmarks import pandora_sgm
from scenes import Scene
from tilestereo.arrays import Array

MODES = {"3WAY": cv2.STEREO_SGBM_MODE_SGBM_3WAY, "HH": cv2.STEREO_SGBM_MODE_HH}
_LABELS_STEP = 16  # OpenCV's number of labels is a multiple of this
_SUBPIXEL = 16  # OpenCV's steps in one pixel of disparity
_PANDORA_HALO = 2  # px: half of its census window


def parameters(mode: str, low: int, labels: int, channels: int) -> dict[str, int]:
    """Returns the arguments of OpenCV's SGBM in one of MODES, for `labels` disparities from `low` px."""
    return {
        "minDisparity": low,
        "numDisparities": labels,
        "blockSize": 3,
        "P1": 72 * channels,
        "P2": 288 * channels,
        "disp12MaxDiff": 1,
        "preFilterCap": 63,
        "uniquenessRatio": 10,
        "speckleWindowSize": 100,
        "speckleRange": 2,
        "mode": MODES[mode],
    }


def matcher(mode: str, low: int, labels: int, channels: int) -> cv2.StereoSGBM:
    """Returns OpenCV's SGBM with those `parameters`."""
    return cv2.StereoSGBM.create(**parameters(mode, low, labels, channels))


def _nearest_on_the_left(disparity: Array) -> Array:
    """Gives each NaN the nearest value to its left, if its row has one."""
    known_columns = np.where(np.isnan(disparity), 0, np.arange(disparity.shape[1]))
    return np.take_along_axis(disparity, np.maximum.accumulate(known_columns, axis=1), axis=1)


def _filled(disparity: Array) -> Array:
    """Fills each NaN from the background: with the smaller of the nearest values on its two sides."""
    from_left = _nearest_on_the_left(disparity)
    from_right = _nearest_on_the_left(disparity[:, ::-1])[:, ::-1]
    filled: Array = np.fmin(from_left, from_right)
    return filled


def pandora_disparity(scene: Scene) -> Array:
    """Returns Pandora's disparity of a scene in px, (height, width), with its holes filled."""
    left = cv2.cvtColor(scene.left, cv2.COLOR_RGB2GRAY)
    right = cv2.cvtColor(scene.right, cv2.COLOR_RGB2GRAY)
    disparity = _filled(pandora_sgm.disparity(left, right, *scene.range))
    # The rows at the top and bottom, where its window does not fit, copy the nearest one where it does.
    inner_rows = disparity[_PANDORA_HALO:-_PANDORA_HALO]
    return np.pad(inner_rows, ((_PANDORA_HALO, _PANDORA_HALO), (0, 0)), mode="edge")


def dense_disparity(scene: Scene, mode: str) -> Array:
    """Returns OpenCV's disparity of a colour scene in px, (height, width), with its holes filled."""
    low, high = scene.range
    labels = math.ceil((high - low + 1) / _LABELS_STEP) * _LABELS_STEP
    # OpenCV leaves out the columns in which any label falls outside the image, so the views are widened.
    before = max(0, low + labels)
    after = max(0, -low)
    padding = (0, 0), (before, after), (0, 0)
    left = np.pad(scene.left, padding, mode="edge")
    right = np.pad(scene.right, padding, mode="edge")
    widened = matcher(mode, low, labels, channels=3).compute(left, right)
    disparity = widened[:, before : before + scene.left.shape[1]] / _SUBPIXEL
    return _filled(np.where(disparity < low, np.nan, disparity))
