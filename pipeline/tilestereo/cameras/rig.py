"""Two calibrated cameras, and their rectification."""

import functools
import math
from typing import NamedTuple, Self

import numpy as np

from tilestereo.cameras.framing import Turned, with_shared_rows
from tilestereo.cameras.lens import Lens, Matrix, as_matrix
from tilestereo.cameras.rectification import Rectification
from tilestereo.errors import InputError
from tilestereo.grid import Box, Shape
from tilestereo.stereo.geometry.pinhole import Cameras
from tilestereo.stereo.plan import VIEWS, View

_MOST_TURN = 60  # degrees between a camera's axis and its rectified one
# Both views get one principal point, so that disparity is 0 at infinity, unless that widens them by more.
_MOST_WIDENING = 1.25


class Camera(NamedTuple):
    """One camera of a rig."""

    lens: Lens
    width: int | None = None  # of its images, if the calibration says
    height: int | None = None

    def shrunk(self, factors: tuple[float, float]) -> Self:
        """Returns the camera for its images made so many times narrower and lower."""
        matrix = np.array(self.lens.matrix) / np.array([*factors, 1])[:, None]
        return self._replace(lens=self.lens.model_copy(update={"matrix": as_matrix(matrix)}))


class Rig(NamedTuple):
    """A point at p in the left camera's frame is at rotation @ p + translation in the right one's."""

    left: Camera
    right: Camera
    rotation: Matrix
    translation: tuple[float, ...]
    unit: str | None = None  # of the translation, if the calibration's format fixes it

    def exchanged(self) -> Self:
        """Returns the rig with its second camera as the left one."""
        back = np.array(self.rotation).T
        return self._replace(
            left=self.right,
            right=self.left,
            rotation=as_matrix(back),
            translation=tuple((-back @ self.translation).tolist()),
        )


@functools.lru_cache(maxsize=16)
def rectified(rig: Rig, left_shape: Shape, right_shape: Shape, view_angle: float) -> Rectification:
    """Turns both cameras so that their rows are parallel to the baseline (Fusiello, Trucco and Verri, 2000).

    The rectified images keep the left camera's resolution at its principal point, and all that both see. A
    rig that is side by side stays upright. Any other is turned so that the right camera is to the right.

    Args:
        rig: The cameras.
        left_shape, right_shape: Of their images.
        view_angle: The degrees, across and down, that the rectified images hold at most.

    Raises:
        InputError: No pair of rectified images can hold what the cameras see.
    """
    rotation = np.array(rig.rotation)
    position = -rotation.T @ rig.translation  # of the right camera, in the left one's frame
    if not position.any():
        raise InputError("it gives no baseline: calibrate the cameras as a pair, and not one by one")
    is_mirrored = -position[0] > abs(position[1])
    baseline = float(np.linalg.norm(position)) * (-1 if is_mirrored else 1)
    x_axis = position / baseline
    optical_axes = np.array([[0, 0, 1], rotation[2]])
    y_axis = np.cross(optical_axes.sum(axis=0), x_axis)
    y_axis /= np.linalg.norm(y_axis) or 1
    z_axis = np.cross(x_axis, y_axis)
    if (optical_axes @ z_axis).min() < math.cos(math.radians(_MOST_TURN)):
        raise InputError("one camera is in front of the other, or they look more than 120 degrees apart")

    focal = rig.left.lens.focal
    from_left_ray = np.stack([focal * x_axis, focal * y_axis, z_axis])
    # A raw pixel falls on a rectified one, so that a turn by 90 degrees blurs nothing.
    place = from_left_ray @ rig.left.lens.rays(np.round(rig.left.lens.centre)[:, None])[:, 0]
    shift_x, shift_y = (-place[:2] / place[2] % 1).tolist()
    from_left_ray += np.outer([shift_x, shift_y, 0], z_axis)
    turned: dict[View, Turned] = {
        "left": Turned(left_shape, rig.left.lens, from_left_ray),
        "right": Turned(right_shape, rig.right.lens, from_left_ray @ rotation.T),
    }
    reach = focal * math.tan(math.radians(view_angle / 2))
    boxes = with_shared_rows({view: turned[view].extent(reach) for view in VIEWS})
    both = Box.around(boxes.values())
    if both.area <= _MOST_WIDENING * max(box.area for box in boxes.values()):
        boxes = dict.fromkeys(VIEWS, both)
    left = boxes["left"]
    cameras = Cameras(
        focal=focal,
        focal_y=focal,
        centre=(shift_x - left.left, shift_y - left.top),
        baseline=baseline,
        doffs=left.left - boxes["right"].left,
        unit=rig.unit,
        rotation=as_matrix(np.column_stack([x_axis, y_axis, z_axis])),
    )
    return Rectification.of({view: turned[view].within(boxes[view]) for view in VIEWS}, cameras)
