"""Raw frames of a known rig, made from Motorcycle at half its size."""

import functools

import cv2
import numpy as np

import raw_frames
import scenes
from raw_frames import CleanCameras, RawRig

CLEAN = CleanCameras(focal=497.5, centre=(155.3, 127.2), doffs=15.5, baseline=0.193)
FAST = {"preset": "fast"}


@functools.cache
def clean_scene():
    """Returns LEFT and RIGHT in colour, and the true disparity."""
    scene = scenes.motorcycle()
    left, right = (
        cv2.resize(view[:, :740], (370, 250), interpolation=cv2.INTER_AREA)
        for view in (scene.left, scene.right)
    )
    return left, right, scene.truth[::2, :740:2] / 2


def rig_of(lens="pinhole", vertical=False):
    return RawRig.around(CLEAN, clean_scene()[0].shape, lens, vertical)


@functools.cache
def frames_of(lens="pinhole", vertical=False):
    rig = rig_of(lens, vertical)
    return rig.frame(0, clean_scene()[0]), rig.frame(1, clean_scene()[1])


def share_within_a_percent(points):
    """Returns the share of the pixels with truth for which there is such a point of the clean frame."""
    truth = clean_scene()[2]
    return np.count_nonzero(raw_frames.depth_errors(points, CLEAN, truth) <= 0.01) / np.isfinite(truth).sum()


def clean_calibration():
    """Returns the clean pair's cameras as the arrays P1 and P2."""
    first = np.array(
        [[CLEAN.focal, 0, CLEAN.centre[0], 0], [0, CLEAN.focal, CLEAN.centre[1], 0], [0, 0, 1, 0]]
    )
    second = first.copy()
    second[0, 2:] += CLEAN.doffs, -CLEAN.focal * CLEAN.baseline
    return {"P1": first, "P2": second}
