"""Puts the fields of one or two files together into rigs."""

import itertools
import re
from collections.abc import Sequence

import numpy as np

from tilestereo.arrays import Array
from tilestereo.cameras.files.fields import Field
from tilestereo.cameras.files.lenses import lenses_of
from tilestereo.cameras.lens import as_matrix
from tilestereo.cameras.opencv import opencv
from tilestereo.cameras.rig import Camera, Rig
from tilestereo.errors import InputError

_ROTATION_TOLERANCE = 0.01  # by which a matrix may differ from a rotation, as one with few digits does
_KITTI_CAMERAS = 4
_KITTI_PAIRS = [(2, 3), (0, 1)]  # colour, then grey
_CAMERA_FOLDER = re.compile(r"(?i)(?:cam|image_0?)(\d)")
_KITTI_KEY = re.compile(r": t_0\d$")
_POSES = ("from_previous", "from_body", "to_body")  # all in metres


class Description:
    """The fields of a calibration, by camera. Cameras count from 0, in the order of their numbers or sides.

    Fields that name no camera belong to one camera after the other, as in two files of ROS or EuRoC.
    """

    def __init__(self, name: str, fields: Sequence[Field]) -> None:
        """Takes the fields of all the files, which messages call `name`."""
        self.name = name
        self._fields = fields
        self.count = len(self._of_kind("matrix"))

    def check(self) -> None:
        """Raises InputError unless there are two cameras or more, and their poses."""
        if self.count < 2:
            raise InputError(f"{self.name} describes one camera: give the other's file too")
        self.poses()

    def _of_kind(self, kind: str) -> list[Field]:
        """Returns the fields of a kind in the cameras' order. If some name a camera, only those count."""
        fields = [field for field in self._fields if field.kind == kind]
        named: dict[int, Field] = {}
        for field in fields:
            if field.camera is not None and named.setdefault(field.camera, field)[3:] != field[3:]:
                raise InputError(f"{field.place} is given twice, with different values")
        return [named[camera] for camera in sorted(named)] or fields

    def of_each(self, kind: str) -> list[Field]:
        """Returns a field for each camera, or none at all."""
        fields = self._of_kind(kind)
        return fields if len(fields) == self.count else []

    def of_camera(self, camera: int) -> dict[str, Field]:
        """Returns the fields of a camera's lens and images. One that is given once holds for all."""
        found = {}
        for kind in {field.kind for field in self._fields}:
            fields = self._of_kind(kind)
            if len(fields) == self.count:
                found[kind] = fields[camera]
            elif kind == "distortion":
                raise InputError(f"{self.name} gives the distortion of {len(fields)} of {self.count} cameras")
            else:
                found[kind] = fields[0]
        return found

    def size(self, camera: int) -> list[int | None]:
        """Returns the width and the height of a camera's images, as far as they are given."""
        fields = self.of_camera(camera)
        if "size" in fields:
            return [round(side) for side in fields["size"].numbers]
        return [round(fields[kind].numbers[0]) if kind in fields else None for kind in ("width", "height")]

    def of_rig(self, kind: str) -> Field | None:
        """Returns the one field of a kind that names no camera, if there is just one."""
        fields = [field for field in self._fields if field.kind == kind and field.camera is None]
        return fields[0] if len({tuple(field.numbers) for field in fields}) == 1 else None

    def poses(self) -> tuple[list[Array], str | None]:
        """Returns the 4 x 4 transform from a common frame into each camera's, and its unit if known."""
        chain = self._of_kind("from_previous")
        if len(chain) == self.count - 1:
            steps = [np.eye(4), *map(_transform, chain)]
            return list(itertools.accumulate(steps, lambda pose, step: step @ pose)), "m"
        if fields := self.of_each("to_body"):
            return [np.linalg.inv(_transform(field)) for field in fields], "m"
        if fields := self.of_each("from_body"):
            return [_transform(field) for field in fields], "m"
        rotation = self.of_rig("rotation")
        translation = self.of_rig("translation")
        if self.count == 2 and rotation and translation:
            return [np.eye(4), _pose(rotation, translation.numbers)], None
        if self.count == 2 and (transform := self.of_rig("transform")):
            return [np.eye(4), _transform(transform)], None
        rotations = self.of_each("rotation")
        if rotations and (translations := self.of_each("translation")):
            poses = [_pose(*each) for each in zip(rotations, (t.numbers for t in translations), strict=True)]
            return poses, "m" if _KITTI_KEY.search(translations[0].place) else None
        if rotations and (projections := self.of_each("projection")):
            is_ros = all(field.camera is None for field in projections)
            poses = [_before_rectification(*each) for each in zip(rotations, projections, strict=True)]
            return poses, "m" if is_ros else None
        raise InputError(
            f"{self.name} does not say how the cameras stand to each other: it needs R and T, as "
            "OpenCV's stereoCalibrate gives them; if they are in another file, give that too"
        )

    def pairs(self, images: Sequence[str]) -> list[tuple[int, int]]:
        """Returns the pairs of cameras that may have taken two images. Their folders may tell which."""
        found = [_CAMERA_FOLDER.findall(image) for image in images]
        if self.count > 2 and all(found):
            left, right = (int(numbers[-1]) for numbers in found)
            if left != right and max(left, right) < self.count:
                return [(left, right)]
        if self.count == _KITTI_CAMERAS and not any(self._of_kind(kind) for kind in _POSES):
            return _KITTI_PAIRS
        return list(itertools.combinations(range(self.count), 2))

    def rigs(self, pair: tuple[int, int]) -> list[Rig]:
        """Returns the rig of two cameras, or one for each lens model that the files leave open."""
        poses, unit = self.poses()
        left, right = (self.of_camera(camera) for camera in pair)
        relative = poses[pair[1]] @ np.linalg.inv(poses[pair[0]])
        left_lenses = lenses_of(left)
        right_lenses = lenses_of(right)
        lenses = [
            each for each in itertools.product(left_lenses, right_lenses) if each[0].model == each[1].model
        ]
        return [
            Rig(
                Camera(left_lens, *self.size(pair[0])),
                Camera(right_lens, *self.size(pair[1])),
                as_matrix(relative[:3, :3]),
                tuple(relative[:3, 3].tolist()),
                unit,
            )
            for left_lens, right_lens in lenses or [(left_lenses[0], right_lenses[0])]
        ]


def _rotation(field: Field, values: Array) -> Array:
    """Returns the rotation that is nearest to a 3 x 3 matrix, or raises InputError if none is near."""
    u, _, vt = np.linalg.svd(values)
    nearest: Array = u @ vt
    if np.abs(nearest - values).max() > _ROTATION_TOLERANCE or np.linalg.det(nearest) < 0:
        raise InputError(f"{field.place} holds no rotation")
    return nearest


def _pose(rotation: Field, translation: Sequence[float] | Array) -> Array:
    """Returns a 4 x 4 transform. The rotation is a matrix, or a vector as OpenCV's Rodrigues takes it."""
    values = np.array(rotation.numbers)
    if len(values) == 3:
        values, _ = opencv().Rodrigues(values)
    pose = np.eye(4)
    pose[:3, :3] = _rotation(rotation, values.reshape(3, 3))
    pose[:3, 3] = translation
    return pose


def _transform(field: Field) -> Array:
    """Returns a 3 x 4 or 4 x 4 transform as 4 x 4."""
    rows = np.reshape(field.numbers, (-1, 4))
    if len(rows) == 4 and rows[3].tolist() != [0, 0, 0, 1]:
        raise InputError(f"{field.place} is no transform: its last row is not 0 0 0 1")
    return _pose(field._replace(numbers=rows[:3, :3].ravel().tolist()), rows[:3, 3])


def _before_rectification(rotation: Field, projection: Field) -> Array:
    """Returns a raw camera's pose in the rectified frame, from the R and P of ROS or of stereoRectify."""
    matrix = np.reshape(projection.numbers, (3, 4))
    if not np.linalg.det(matrix[:, :3]):
        raise InputError(f"{projection.place} is empty: is the camera calibrated?")
    shift = np.eye(4)
    shift[:3, 3] = np.linalg.solve(matrix[:, :3], matrix[:, 3])
    return np.asarray(_pose(rotation, np.zeros(3)).T @ shift)
