"""The calibration of a rectified pair, in the forms of Middlebury and ETH3D, of KITTI, and of OpenCV."""

import contextlib
import math
from dataclasses import dataclass, replace
from typing import NamedTuple, Self

from tilestereo.errors import InputError
from tilestereo.stereo.geometry.entries import RAW_CAMERA, Entries, Source, read_entries
from tilestereo.storage.paths import Location

_KITTI_CAMERAS = range(4)  # the grey pair, then the colour pair; each left, then right
_KITTI_GREY_LEFT = 0
_KITTI_COLOUR_LEFT = 2
_KITTI_KEYS = {"p0", *(f"p_rect_0{camera}" for camera in _KITTI_CAMERAS)}  # P1 to P3 are OpenCV's too
_OPENCV_KEYS = {"p1", "p2", "q"}
_MIDDLEBURY_KEYS = {"cam0", "cam1", "doffs", "baseline", "ndisp", "vmin", "vmax"}
_FOCAL_TOLERANCE = 1e-4  # the relative difference up to which two focal lengths are equal
_SCALE_TOLERANCE = 0.01  # the same for the scales of depth that Q and P2 give
_OPENCV_REMEDY = (
    "give it to match, as --calibration with the raw frames; for rectified images, save P1 and P2, or Q, "
    "from OpenCV's stereoRectify"
)


class RawCamerasError(InputError):
    """A calibration has no rectified cameras, but seems to have raw ones."""


@dataclass(frozen=True)
class Calibration:
    """What a calibration file says, with None for what it leaves out.

    Depth is focal * baseline / (disparity + doffs), in the baseline's unit.

    Attributes:
        focal: The focal length along x, in pixels.
        focal_y: The focal length along y, in pixels.
        centre: The left view's principal point, as (x, y) in pixels.
        doffs: The x of the right view's principal point less the left view's, in pixels.
        baseline: The distance between the cameras: millimetres in Middlebury and ETH3D, metres in KITTI.
            It is negative if the second camera is to the left of the first. The first is then called left.
        width: The images' width in pixels.
        height: The images' height in pixels.
        ndisp: The number of disparities to search, from 0.
        vmin: The lowest disparity in the scene, in pixels.
        vmax: The highest disparity in the scene, in pixels.
        vertical: Whether one camera is above the other. Everything is then given for transposed images,
            whose rows can be matched.
        unit: Of the baseline, "m" or "mm", if the file's format fixes it.
        has_third_camera: Whether the file has a third rectified camera, which may as well be the right one.
    """

    focal: float | None = None
    focal_y: float | None = None
    centre: tuple[float, float] | None = None
    doffs: float | None = None
    baseline: float | None = None
    width: int | None = None
    height: int | None = None
    ndisp: int | None = None
    vmin: float | None = None
    vmax: float | None = None
    vertical: bool = False
    unit: str | None = None
    has_third_camera: bool = False

    @property
    def is_whole(self) -> bool:
        """Whether it has all that depth needs."""
        return bool(self.focal and self.baseline)

    @property
    def is_of_rectified_scene(self) -> bool:
        """Whether it was written for one pair of rectified images, as only those have a disparity range."""
        return bool(self.ndisp)

    @property
    def range(self) -> tuple[int, int] | None:
        """The lowest and the highest disparity to search, if the file gives `ndisp`.

        One that is the whole width, as in ETH3D's files, says nothing of the scene.
        """
        if self.ndisp is None or self.ndisp == self.width:
            return None
        return 0, self.ndisp - 1

    def exchanged(self) -> Self:
        """Returns the calibration of a whole pair of cameras, with the second as the left view's."""
        assert self.centre and self.baseline
        x, y = self.centre
        doffs = self.doffs or 0
        return replace(self, centre=(x + doffs, y), doffs=-doffs, baseline=-self.baseline)


class _Intrinsics(NamedTuple):
    """One camera's focal lengths and principal point, in pixels."""

    fx: float
    fy: float
    cx: float
    cy: float

    @classmethod
    def of_matrix(cls, matrix: list[float]) -> Self:
        """Returns the intrinsics in a 3 x 3 camera matrix or a 3 x 4 projection matrix, given row by row."""
        columns = len(matrix) // 3
        first_row = matrix[:columns]
        second_row = matrix[columns : 2 * columns]
        return cls(fx=first_row[0], fy=second_row[1], cx=first_row[2], cy=second_row[2])

    def transposed(self) -> Self:
        """Returns the intrinsics with x and y exchanged."""
        return self._replace(fx=self.fy, fy=self.fx, cx=self.cy, cy=self.cx)


def read_range(path: Location) -> tuple[int, int] | None:
    """Returns the lowest and the highest disparity to search, if a calibration file gives `ndisp`.

    What the file says of the cameras is not judged, since a match needs none.
    """
    entries = read_entries(path)
    ndisp = _whole_number(path, entries, "ndisp")
    with contextlib.suppress(InputError):
        return Calibration(ndisp=ndisp, width=_whole_number(path, entries, "width")).range
    return Calibration(ndisp=ndisp).range


def read_calibration(path: Location, grey_cameras: bool = False) -> Calibration:
    """Reads a calibration file in any of the known forms.

    Args:
        path: The file.
        grey_cameras: Whether to prefer KITTI's grey cameras, 0 and 1, to its colour cameras, 2 and 3.
            If the file has only one of these pairs, that one is taken.

    Raises:
        InputError: If the file cannot be read, is no calibration file, or has a doubtful value.
    """
    return calibration_of(path, read_entries(path), grey_cameras)


def calibration_of(path: Source, entries: Entries, grey_cameras: bool) -> Calibration:
    """Returns the calibration in a file's entries, as `read_calibration` does."""
    if _is_kitti(entries):
        calibration = _kitti(path, entries, grey_cameras)
    elif _OPENCV_KEYS & entries.keys():
        calibration = _opencv(path, entries)
    elif _MIDDLEBURY_KEYS & entries.keys():
        calibration = _middlebury(path, entries)
    elif RAW_CAMERA in entries:
        raise RawCamerasError(
            f"{path} describes raw or single cameras, not a rectified pair: {_OPENCV_REMEDY}"
        )
    else:
        raise InputError(
            f"{path} is no calibration file: it has no M1, K, cam0, baseline, ndisp, P2, Q or P_rect_02"
        )
    _check_positive(path, "focal", calibration.focal)
    _check_positive(path, "focal_y", calibration.focal_y)
    return calibration if calibration.width else with_size(calibration, *_stated_size(path, entries))


def _is_kitti(entries: Entries) -> bool:
    """Returns whether the cameras count from 0. In OpenCV's three, it is camera 1 that has no shift."""
    counts_from_one = "p1" in entries and not any(entries["p1"][3::4])
    return bool(_KITTI_KEYS & entries.keys()) or ("p3" in entries and not counts_from_one)


def _stated_size(path: Source, entries: Entries) -> list[int | None]:
    """Returns the images' width and height, as far as a file gives them."""
    if "image_size" in entries:
        width, height = entries["image_size"]
        entries = {"width": [width], "height": [height], **entries}
    return [_whole_number(path, entries, name) for name in ("width", "height")]


def _check_positive(path: Source, name: str, value: float | None) -> None:
    """Raises InputError if a value is given and is not positive."""
    if value is not None and value <= 0:
        raise InputError(f"{path} gives a {name} of {value:g}, which must be positive")


def _whole_number(path: Source, entries: Entries, name: str) -> int | None:
    """Returns the one number of an entry, if there is one. It must be whole and positive."""
    if name not in entries:
        return None
    (value,) = entries[name]
    if not value.is_integer():
        raise InputError(f"{path} gives a {name} of {value:g}, which must be a whole number")
    _check_positive(path, name, value)
    return int(value)


def _middlebury(path: Source, entries: Entries) -> Calibration:
    """Returns the calibration in the entries of a calib.txt from Middlebury or ETH3D."""
    scalars = {key: values[0] for key, values in entries.items() if len(values) == 1}
    _check_positive(path, "baseline", scalars.get("baseline"))
    if "cam0" in entries and entries["cam0"][-3:] != [0, 0, 1]:
        raise InputError(f"{path} has a cam0 that is not of the form [f 0 cx; 0 f cy; 0 0 1]")
    left = _Intrinsics.of_matrix(entries["cam0"]) if "cam0" in entries else None
    right = _Intrinsics.of_matrix(entries["cam1"]) if "cam1" in entries else None
    doffs_of_matrices = right.cx - left.cx if left and right else None
    return Calibration(
        focal=left.fx if left else None,
        focal_y=left.fy if left else None,
        centre=(left.cx, left.cy) if left else None,
        doffs=scalars.get("doffs", doffs_of_matrices),
        baseline=scalars.get("baseline"),
        ndisp=_whole_number(path, entries, "ndisp"),
        vmin=scalars.get("vmin"),
        vmax=scalars.get("vmax"),
        unit="mm" if "baseline" in scalars else None,
    )


def _kitti(path: Source, entries: Entries, grey_cameras: bool) -> Calibration:
    """Returns the calibration of one pair of cameras in the entries of a file from KITTI."""
    matrices = [entries.get(f"p_rect_0{camera}") or entries.get(f"p{camera}") for camera in _KITTI_CAMERAS]
    has_grey = any(matrices[:_KITTI_COLOUR_LEFT])
    has_colour = any(matrices[_KITTI_COLOUR_LEFT:])
    takes_grey = has_grey and (grey_cameras or not has_colour)
    left_camera = _KITTI_GREY_LEFT if takes_grey else _KITTI_COLOUR_LEFT
    right_camera = left_camera + 1
    left_matrix = matrices[left_camera]
    right_matrix = matrices[right_camera]
    if not left_matrix or not right_matrix:
        lacking = right_camera if left_matrix else left_camera
        raise InputError(f"{path} lacks the matrix of camera {lacking}: P{lacking} or P_rect_0{lacking}")
    calibration = of_projections(path, left_matrix, right_matrix, unit="m")
    size = entries.get(f"s_rect_0{left_camera}")
    return with_size(calibration, round(size[0]), round(size[1])) if size else calibration


def _opencv(path: Source, entries: Entries) -> Calibration:
    """Returns the calibration in what OpenCV's stereoRectify gives: from P1 and P2, or else from Q."""
    of_q = _of_reprojection(path, entries["q"]) if "q" in entries else None
    if "p1" in entries and "p2" in entries:
        calibration = of_projections(path, entries["p1"], entries["p2"])
    elif of_q:
        calibration = of_q
    else:
        lacking = "P2" if "p1" in entries else "P1"
        raise InputError(f"{path} has one camera's matrix: it needs {lacking} too, or Q (KITTI's needs P3)")
    if of_q and not math.isclose(_scale(of_q), _scale(calibration), rel_tol=_SCALE_TOLERANCE):
        raise InputError(
            f"{path} contradicts itself: the focal length times the baseline is {_scale(calibration):g} "
            f"by P1 and P2, but {_scale(of_q):g} by Q"
        )
    return replace(calibration, has_third_camera="p3" in entries)


def _scale(calibration: Calibration) -> float:
    """Returns the depth at which disparity + doffs is 1 px."""
    assert calibration.focal is not None and calibration.baseline is not None
    return abs(calibration.focal * calibration.baseline)


def with_size(calibration: Calibration, width: int | None, height: int | None) -> Calibration:
    """Adds the image size that a file states, transposed for a vertical rig."""
    if calibration.vertical:
        width, height = height, width
    return replace(calibration, width=width, height=height)


def of_projections(
    path: Source, first: list[float], second: list[float], unit: str | None = None
) -> Calibration:
    """Returns the calibration in two 3 x 4 projection matrices, each given row by row."""
    for matrix in first, second:
        if matrix[8:11] != [0, 0, 1]:
            raise InputError(
                f"{path} has a projection matrix whose last row does not start with 0 0 1: no rectified pair"
            )
    left = _Intrinsics.of_matrix(first)
    right = _Intrinsics.of_matrix(second)
    # The last column starts with minus the focal length times the camera's position, along x and along y.
    shift = first[3] - second[3]
    shift_y = first[7] - second[7]
    vertical = abs(shift_y) > abs(shift)
    if vertical:
        left = left.transposed()
        right = right.transposed()
        shift = shift_y
    if left.fx == 0 or abs(right.fx / left.fx - 1) > _FOCAL_TOLERANCE:
        raise InputError(f"{path} gives the focal lengths {left.fx:g} and {right.fx:g}: no rectified pair")
    if shift == 0:
        raise InputError(f"{path} gives no baseline: the last columns of its projection matrices are alike")
    return Calibration(
        focal=left.fx,
        focal_y=left.fy,
        centre=(left.cx, left.cy),
        doffs=right.cx - left.cx,
        baseline=shift / left.fx,
        vertical=vertical,
        unit=unit,
    )


def _of_reprojection(path: Source, q: list[float]) -> Calibration:
    """Returns the calibration in a 4 x 4 matrix, given row by row, that takes (x, y, disparity, 1) to 3D.

    Its rows are [1 0 0 -cx], [0 1 0 -cy], [0 0 0 f] and [0 0 1 doffs] / baseline. The whole may be scaled,
    as ROS does it, and the axes y and z may be reversed, as for OpenGL.
    """
    x_row, y_row, z_row, w_row = (q[start : start + 4] for start in range(0, 16, 4))
    must_be_zero = x_row[1], x_row[2], y_row[0], y_row[2], *z_row[:3], *w_row[:2]
    if any(must_be_zero) or not all((x_row[0], y_row[1], z_row[3], w_row[2])):
        raise InputError(f"{path} has a Q that is not of the form [1 0 0 -cx; 0 1 0 -cy; 0 0 0 f; 0 0 a b]")
    return Calibration(
        focal=abs(z_row[3] / x_row[0]),
        focal_y=abs(z_row[3] / y_row[1]),
        centre=(-x_row[3] / x_row[0], -y_row[3] / y_row[1]),
        doffs=w_row[3] / w_row[2],
        baseline=x_row[0] / w_row[2],
    )
