"""Turns a rectified pair into the raw frames of a known rig, and writes its calibration in each format.

It uses OpenCV alone, so that it is a check on the package's own geometry.
"""

from collections.abc import Callable, Sequence
from pathlib import Path
from typing import NamedTuple

import cv2
import imageio.v3 as iio
import numpy as np
import yaml

from tilestereo.arrays import Array

_TURNS = np.radians([[1.2, -0.9, 0.8], [-0.9, 0.7, -0.6]])  # of each camera; they differ by 3 degrees
_DISTORTIONS: dict[str, list[list[float]]] = {
    "none": [[0, 0, 0, 0, 0], [0, 0, 0, 0, 0]],
    "pinhole": [[-0.28, 0.07, 0.001, -0.0005, 0], [-0.25, 0.06, -0.0008, 0.001, 0]],
    "fisheye": [[-0.02, 0.01, -0.003, 0], [0.01, -0.005, 0.002, 0]],
}
_FOCAL_FACTORS = [(1.0, 0.995), (1.01, 1.008)]  # of each raw camera, along x and y
_CENTRE_SHIFTS = [(0.004, -0.01), (-0.008, 0.012)]  # as shares of the width
_ITERATIONS = (cv2.TERM_CRITERIA_COUNT, 30, 0)


class CleanCameras(NamedTuple):
    """The cameras of a rectified pair."""

    focal: float  # in px
    centre: tuple[float, float]  # LEFT's principal point
    doffs: float
    baseline: float  # in metres

    def depth(self, disparity: Array) -> Array:
        """Returns the depth in metres."""
        return self.focal * self.baseline / (disparity + self.doffs)


class RawCamera(NamedTuple):
    """One camera of a rig, which stands where a clean one does."""

    matrix: Array
    distortion: Array
    pose: Array  # 4 x 4, from the clean left camera's frame into this one's


class RawRig(NamedTuple):
    """A rig that sees all of a clean pair."""

    clean: CleanCameras
    cameras: list[RawCamera]
    size: tuple[int, int]  # the width and the height of its frames
    is_fisheye: bool

    @classmethod
    def around(
        cls, clean: CleanCameras, shape: Sequence[int], lens: str = "pinhole", vertical: bool = False
    ) -> "RawRig":
        """Returns a rig for clean images of this shape, whose lens is "pinhole", "fisheye" or "none"."""
        height, width = shape[:2]
        margin = round(0.03 * clean.focal + 0.02 * width)
        size = np.array([width, height]) + 2 * margin
        roll = cv2.Rodrigues(np.array([0, 0, np.pi / 2 if vertical else 0.0]))[0]
        cameras = []
        for side in range(2):
            pose = np.eye(4)
            pose[:3, :3] = roll @ cv2.Rodrigues(_TURNS[side])[0]
            pose[:3, 3] = pose[:3, :3] @ [-side * clean.baseline, 0, 0]
            centre = np.add(clean.centre, (side * clean.doffs, 0)) + margin - size / 2
            middle = size[::-1] / 2 if vertical else size / 2
            cx, cy = middle + roll[:2, :2] @ centre + width * np.array(_CENTRE_SHIFTS[side])
            fx, fy = clean.focal * np.array(_FOCAL_FACTORS[side])
            matrix = np.array([[fx, 0, cx], [0, fy, cy], [0, 0, 1]])
            cameras.append(RawCamera(matrix, np.array(_DISTORTIONS[lens][side], float), pose))
        across, down = map(int, size[::-1] if vertical else size)
        return cls(clean, cameras, (across, down), lens == "fisheye")

    @property
    def relative(self) -> Array:
        """The 4 x 4 transform from the left camera's frame into the right one's."""
        return np.asarray(self.cameras[1].pose @ np.linalg.inv(self.cameras[0].pose))

    def clean_pixels(self, side: int) -> Array:
        """Returns float32 (height, width, 2): where each pixel of a raw frame lies in the clean view."""
        matrix, distortion, pose = self.cameras[side]
        x, y = self.clean.centre
        focal = self.clean.focal
        clean_matrix = np.array([[focal, 0, x + side * self.clean.doffs], [0, focal, y], [0, 0, 1]])
        pixels = np.indices(self.size, np.float32).T.reshape(-1, 1, 2)
        undistort = cv2.fisheye.undistortPoints if self.is_fisheye else cv2.undistortPoints
        places = undistort(pixels, matrix, distortion, R=pose[:3, :3].T, P=clean_matrix, criteria=_ITERATIONS)
        return np.asarray(places.reshape(self.size[1], self.size[0], 2))

    def frame(self, side: int, view: Array) -> Array:
        """Returns the raw frame of a clean uint8 view. It is black around it."""
        return np.asarray(cv2.remap(view, self.clean_pixels(side), None, cv2.INTER_LANCZOS4))

    def write_frames(self, folder: Path, left: Array, right: Array) -> tuple[Path, Path]:
        """Writes both raw frames as left.png and right.png."""
        files = folder / "left.png", folder / "right.png"
        for side, view in enumerate([left, right]):
            iio.imwrite(files[side], self.frame(side, view))
        return files

    def in_clean_frame(self, points: Array) -> Array:
        """Returns (n, 3) points of the raw left camera's frame in the clean one's."""
        return np.asarray(points @ self.cameras[0].pose[:3, :3])

    def arrays(self) -> dict[str, Array]:
        """Returns what OpenCV's stereoCalibrate would."""
        left, right = self.cameras
        lenses = {"M1": left.matrix, "D1": left.distortion, "M2": right.matrix, "D2": right.distortion}
        return {**lenses, "R": self.relative[:3, :3], "T": self.relative[:3, 3:]}


def depth_errors(points: Array, clean: CleanCameras, disparity: Array) -> Array:
    """Returns the relative error of each of (n, 3) points of the clean frame that has a true disparity."""
    x, y, z = points.T
    columns = np.rint(clean.focal * x / z + clean.centre[0]).astype(int)
    rows = np.rint(clean.focal * y / z + clean.centre[1]).astype(int)
    inside = (rows >= 0) & (rows < disparity.shape[0]) & (columns >= 0) & (columns < disparity.shape[1])
    truth = disparity[rows[inside], columns[inside]]
    known = np.isfinite(truth)
    return np.asarray(np.abs(z[inside][known] / clean.depth(truth[known]) - 1))


def _write_storage(path: Path, values: dict[str, Array]) -> Path:
    """Writes arrays with OpenCV's FileStorage."""
    storage = cv2.FileStorage(str(path), cv2.FILE_STORAGE_WRITE)
    for name, value in values.items():
        storage.write(name, value)
    storage.release()
    return path


def _write_yaml(path: Path, document: dict[str, object]) -> Path:
    """Writes plain YAML."""
    path.write_text(yaml.safe_dump(document, default_flow_style=None, sort_keys=False))
    return path


def _matrix(values: Array) -> dict[str, object]:
    """Returns a matrix as ROS and EuRoC write one."""
    rows, columns = np.atleast_2d(values).shape
    return {"rows": rows, "cols": columns, "data": values.ravel().tolist()}


def _intrinsics(camera: RawCamera) -> list[float]:
    """Returns fu, fv, pu and pv."""
    return [float(camera.matrix[index]) for index in [(0, 0), (1, 1), (0, 2), (1, 2)]]


def _opencv_yaml(rig: RawRig, folder: Path) -> list[Path]:
    """Writes one file that names no lens model and no size."""
    return [_write_storage(folder / "stereo.yml", rig.arrays())]


def _opencv_xml(rig: RawRig, folder: Path) -> list[Path]:
    """Writes the lenses and the poses apart, as OpenCV's sample does."""
    arrays = rig.arrays()
    poses = {name: arrays.pop(name) for name in ("R", "T")}
    return [
        _write_storage(folder / "intrinsics.xml", arrays),
        _write_storage(folder / "extrinsics.xml", poses),
    ]


def _ros(rig: RawRig, folder: Path) -> list[Path]:
    """Writes a camera_info for each camera. The poses follow from stereoRectify's R and P."""
    arrays = rig.arrays()
    lenses = arrays["M1"], np.zeros(5), arrays["M2"], np.zeros(5)
    rectified = cv2.stereoRectify(*lenses, rig.size, arrays["R"], arrays["T"])
    files = []
    for side, name in enumerate(["left", "right"]):
        document = {
            "image_width": rig.size[0],
            "image_height": rig.size[1],
            "camera_name": f"narrow_stereo/{name}",
            "camera_matrix": _matrix(rig.cameras[side].matrix),
            "distortion_model": "equidistant" if rig.is_fisheye else "plumb_bob",
            "distortion_coefficients": _matrix(rig.cameras[side].distortion),
            "rectification_matrix": _matrix(np.asarray(rectified[side])),
            "projection_matrix": _matrix(np.asarray(rectified[2 + side])),
        }
        files.append(_write_yaml(folder / f"{name}.yaml", document))
    return files


def _kalibr(rig: RawRig, folder: Path) -> list[Path]:
    """Writes a camchain."""
    chain = [
        {
            "cam_overlaps": [1 - side],
            "camera_model": "pinhole",
            "distortion_coeffs": camera.distortion[:4].tolist(),
            "distortion_model": "equidistant" if rig.is_fisheye else "radtan",
            "intrinsics": _intrinsics(camera),
            "resolution": list(rig.size),
            "rostopic": f"/cam{side}/image_raw",
        }
        for side, camera in enumerate(rig.cameras)
    ]
    document = {"cam0": chain[0], "cam1": {"T_cn_cnm1": rig.relative.tolist(), **chain[1]}}
    return [_write_yaml(folder / "camchain.yaml", dict(document))]


def _euroc(rig: RawRig, folder: Path) -> list[Path]:
    """Writes cam0/sensor.yaml and cam1/sensor.yaml. The body is the clean left camera."""
    files = []
    for side, camera in enumerate(rig.cameras):
        document = {
            "sensor_type": "camera",
            "T_BS": _matrix(np.linalg.inv(camera.pose)),
            "resolution": list(rig.size),
            "camera_model": "pinhole",
            "intrinsics": _intrinsics(camera),
            "distortion_model": "equidistant" if rig.is_fisheye else "radial-tangential",
            "distortion_coefficients": camera.distortion[:4].tolist(),
        }
        (folder / f"cam{side}").mkdir(exist_ok=True)
        files.append(_write_yaml(folder / f"cam{side}" / "sensor.yaml", document))
    return files


def _kitti(rig: RawRig, folder: Path) -> list[Path]:
    """Writes a calib_cam_to_cam.txt, in which the grey and the colour pair are both this rig."""
    lines = ["calib_time: 09-Jan-2012 13:57:47", "corner_dist: 9.950000e-02"]
    for number, camera in enumerate(2 * rig.cameras):
        pose = camera.pose @ np.linalg.inv(rig.cameras[0].pose)
        values = {
            "S": np.array(rig.size),
            "K": camera.matrix,
            "D": camera.distortion,
            "R": pose[:3, :3],
            "T": pose[:3, 3],
        }
        for name, numbers in values.items():
            lines.append(f"{name}_0{number}: " + " ".join(f"{each:e}" for each in np.ravel(numbers)))
    path = folder / "calib_cam_to_cam.txt"
    path.write_text("\n".join(lines) + "\n")
    return [path]


# Each writes a rig's calibration into a folder, and returns the files.
FORMATS: dict[str, Callable[[RawRig, Path], list[Path]]] = {
    "OpenCV YAML": _opencv_yaml,
    "OpenCV XML, two files": _opencv_xml,
    "ROS": _ros,
    "Kalibr": _kalibr,
    "EuRoC": _euroc,
    "KITTI raw": _kitti,
}
