"""The ways in which a calibration may belong to two images.

Files do not say whether frames are raw, nor always which camera is which, or what the lens is. The images do:
`cameras.trial` tries the readings on them.
"""

import contextlib
import math
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from tilestereo.cameras.files.fields import fields_of, unknown_matrices, unnamed_distortions
from tilestereo.cameras.files.rigs import Description
from tilestereo.cameras.files.sources import Sources
from tilestereo.cameras.lens import Lens, as_matrix
from tilestereo.cameras.opencv import opencv
from tilestereo.cameras.rectification import Rectification
from tilestereo.cameras.rig import Camera, Rig, rectified
from tilestereo.errors import InputError
from tilestereo.grid import Shape
from tilestereo.stereo.geometry.calibration import Calibration, RawCamerasError, calibration_of
from tilestereo.stereo.geometry.entries import known_entries
from tilestereo.stereo.geometry.misfit import doubts, misfit, resizing
from tilestereo.stereo.geometry.pinhole import Cameras
from tilestereo.stereo.plan import VIEWS, View

_KITTI_GREY_FOLDERS = {"image_0", "image_00", "image_1", "image_01"}
_OF_RAW_CAMERAS = ("distortion", "rotation")  # the fields that no rectified pair needs
_EXCHANGED = "LEFT is the second camera of the calibration, and RIGHT the first: depth is from that of LEFT"
RECTIFIED_ALREADY = (
    "the images are rectified already, as far as their rows show, so the lenses of the calibration are not "
    "applied: set geometry.images to raw or rectified"
)


class Reading(NamedTuple):
    """One way."""

    rectification: Rectification
    is_raw: bool  # whether it takes the images for raw frames
    warnings: tuple[str, ...] = ()
    is_known_rectified: bool = False  # then rows that are out of line do not hint at raw frames
    starts_at_zero: bool = False  # whether the first camera's disparities are positive, as `ndisp` says
    doubts: tuple[str, ...] = ()  # phrases to follow the calibration's name
    resized: Rectification | None = None  # of raw frames whose size is in doubt: that for resized ones

    def with_warning(self, warning: str) -> "Reading":
        """Returns it with one more warning, before its others."""
        return self._replace(warnings=(warning, *self.warnings))


class _MisfitError(InputError):
    """A reading cannot hold. The message is a phrase to follow the calibration's name."""


class Frames(NamedTuple):
    """What is known of the images before they are read."""

    shapes: Mapping[View, Shape]
    names: Sequence[str]  # their paths, whose folders may name their cameras
    view_angle: float  # as `rig.rectified` takes it
    state: str = "auto"  # or "raw" or "rectified", if the user says


# Makes a reading, or raises _MisfitError.
_Read = Callable[[], Reading]
# Readings that are alike in how likely they are, and whether their cameras are exchanged.
_Way = tuple[list[_Read], bool]


class CalibrationFiles:
    """The raw and the rectified cameras of one calibration, which is given as `Sources` takes it.

    Raises:
        InputError: It cannot be read, or describes no pair of cameras.
    """

    def __init__(self, given: Any) -> None:
        self._sources = Sources(given)
        self.name = self._sources.name
        self.digest = self._sources.digest
        fields = self._sources.fields()
        self._raw = Description(self.name, fields)
        try:
            self._refuse_useless_sources()
            self._check_raw_cameras()
        except RawCamerasError:
            raise InputError(self._no_known_cameras()) from None
        # It tells of raw cameras, but not enough to rectify frames.
        self._lacks_raw_parts = not self._raw.count and any(field.kind in _OF_RAW_CAMERAS for field in fields)
        if not any(field.kind == "distortion" for field in fields):
            self._refuse_unnamed_distortions()

    def _refuse_useless_sources(self) -> None:
        """Raises InputError for a source that says nothing of raw cameras, nor of rectified ones."""
        for name, entries in self._sources.entries:
            if not fields_of(name, entries):
                calibration_of(name, known_entries(name, entries), grey_cameras=False)

    def _check_raw_cameras(self) -> None:
        """Raises InputError if the raw cameras are incomplete, or drops them if rectified ones are there."""
        try:
            self._raw.check()
        except InputError:
            if not self._rectified_cameras(grey_cameras=False):
                raise
            self._raw = Description(self.name, [])

    def _no_known_cameras(self) -> str:
        """Returns the message for cameras whose keys are not known."""
        keys = [key for name, entries in self._sources.entries for key in unknown_matrices(name, entries)]
        unknown = f" (not {', '.join(keys)})" if keys else ""
        return (
            f"{self.name} has no camera matrix under a key that is read{unknown}: "
            "raw cameras need M1, D1, M2, D2, R and T, and rectified ones P1 and P2, or Q"
        )

    def _refuse_unnamed_distortions(self) -> None:
        """Raises InputError if each raw camera seems to have a distortion under an unknown key.

        Its lens would be taken for a perfect one, which the images often do not show to be wrong.
        """
        places = [place for source in self._sources.entries for place in unnamed_distortions(*source)]
        if 0 < self._raw.count <= len(places):
            raise InputError(
                f"{places[0]} looks like a lens's distortion, but its key is unknown: "
                "call the distortions D1 and D2, and make them zeros if the lenses have none"
            )

    def _rectified_cameras(self, grey_cameras: bool) -> Calibration | None:
        """Returns the rectified cameras. Only beside raw ones may they be missing."""
        try:
            calibration = self._sources.rectified(grey_cameras)
        except InputError:
            if self._raw.count:
                return None
            raise
        if calibration.is_whole:
            return calibration
        if self._raw.count:
            return None
        raise InputError(f"{self.name} lacks the focal length or the baseline: it needs cam0 and baseline")

    @property
    def tells_of_raw_cameras(self) -> bool:
        """Whether it says anything of the cameras before their rectification."""
        return bool(self._raw.count or self._lacks_raw_parts)

    def is_of_rectified_pair(self, frames: Frames) -> bool:
        """Returns whether it has rectified cameras, and the user or the images' sizes rule out raw ones."""
        if not self._rectified_cameras(grey_cameras=False):
            return False
        if frames.state != "auto":
            return frames.state == "rectified"
        groups, _ = _groups(self._raw_ways(frames))
        return not (groups or self._lacks_raw_parts)

    def readings(self, frames: Frames) -> list[list[Reading]]:
        """Returns the readings that the images' sizes allow, in groups that are alike in how likely they are.

        Those for raw frames come first, and in each kind the likelier ones.

        Raises:
            InputError: There is none.
        """
        raw, causes = _groups(self._raw_ways(frames) if frames.state != "rectified" else [])
        as_given, later_causes = _groups(self._rectified_ways(frames) if frames.state != "raw" else [])
        if not (raw or as_given):
            causes += later_causes
            raise InputError(f"{self.name} {causes[0] if causes else _lack_of(frames.state)}")
        warning = RECTIFIED_ALREADY if raw else None
        if self._lacks_raw_parts and frames.state == "auto":
            warning = (
                f"the images are taken as rectified, since {self.name} has only a part of the raw cameras: "
                "for raw frames give M1, D1, M2, D2, R and T, or else set geometry.images to rectified"
            )
        if warning:
            as_given = [[reading.with_warning(warning) for reading in group] for group in as_given]
        return raw + as_given

    def _raw_ways(self, frames: Frames) -> list[_Way]:
        """Returns the raw rigs as they are, and then exchanged."""
        rigs = [rig for pair in self._raw.pairs(frames.names) for rig in self._raw.rigs(pair)]
        return [
            ([partial(_of_rig, rig, frames) for rig in rigs], False),
            ([partial(_of_rig, rig.exchanged(), frames) for rig in rigs], True),
        ]

    def _rectified_ways(self, frames: Frames) -> list[_Way]:
        """Returns the same for rectified cameras. A vertical rig's images may still have to be turned."""
        is_grey = any(_KITTI_GREY_FOLDERS & set(name.split("/")[-3:-1]) for name in frames.names)
        calibration = self._rectified_cameras(is_grey)
        if not calibration:
            return []
        ways: list[_Way] = []
        if calibration.vertical:
            rig = _vertical_rig(calibration)
            ways += [
                ([partial(_of_rig, rig, frames, is_raw=False)], False),
                ([partial(_of_rig, rig.exchanged(), frames, is_raw=False)], True),
            ]
        return [
            *ways,
            ([partial(_as_given, calibration, frames)], False),
            ([partial(_as_given, calibration.exchanged(), frames)], True),
        ]


def _lack_of(state: str) -> str:
    """Returns the phrase for a calibration without the kind of cameras that the user has asked for."""
    needed = "M1, D1, M2, D2, R and T" if state == "raw" else "P1 and P2, or Q"
    return f"has no {state} cameras, as geometry.images asks: it needs {needed}"


def _groups(ways: Sequence[_Way]) -> tuple[list[list[Reading]], list[str]]:
    """Returns the readings that can hold, way by way, and why each of the others cannot."""
    groups = []
    causes = []
    for reads, is_exchanged in ways:
        group = []
        for read in reads:
            try:
                group.append(read().with_warning(_EXCHANGED) if is_exchanged else read())
            except _MisfitError as error:
                causes.append(str(error))
        if group:
            groups.append(group)
    return groups, causes


def _check(calibration: Calibration, shape: Shape, right_width: int, view: str) -> None:
    """Raises _MisfitError if a camera cannot have taken an image."""
    if cause := misfit(calibration, shape, right_width, view.upper()):
        raise _MisfitError(f"{cause}: give the calibration of these images, or the images at their own size")


def _calibration_of(camera: Camera, shape: Shape) -> Calibration:
    """Returns what `misfit` judges of one camera, for an image of this shape."""
    lens, width, height = camera
    middle = shape[1] / 2, shape[0] / 2
    if (width, height) == shape and math.dist(lens.centre, middle) < math.dist(lens.centre, middle[::-1]):
        width, height = height, width  # it was saved as NumPy's shape
    return Calibration(lens.focal, centre=lens.centre, width=width, height=height)


def _of_rig(rig: Rig, frames: Frames, is_raw: bool = True) -> Reading:
    """Returns the reading for frames that have to be resampled."""
    calibrations = {}
    for view, camera in zip(VIEWS, rig[:2], strict=True):
        shape = frames.shapes[view]
        calibrations[view] = _calibration_of(camera, shape)
        _check(calibrations[view], shape, shape[1], view)
    opencv()  # whose absence is no misfit
    reading = Reading(_rectified(rig, frames), is_raw)
    for view, calibration in calibrations.items():
        if factors := resizing(calibration, frames.shapes[view]):
            reading = reading._replace(doubts=tuple(doubts(calibration, frames.shapes[view], view.upper())))
            shrunk = rig._replace(left=rig.left.shrunk(factors), right=rig.right.shrunk(factors))
            with contextlib.suppress(_MisfitError):
                return reading._replace(resized=_rectified(shrunk, frames))
    return reading


def _rectified(rig: Rig, frames: Frames) -> Rectification:
    """Returns a rig's rectification, or raises _MisfitError if it has none."""
    try:
        return rectified(rig, frames.shapes["left"], frames.shapes["right"], frames.view_angle)
    except InputError as error:
        raise _MisfitError(f"describes a rig that cannot be rectified: {error}") from None


def _as_given(calibration: Calibration, frames: Frames) -> Reading:
    """Returns the reading for images that are rectified as they are."""
    left, right = (frames.shapes[view] for view in VIEWS)
    _check(calibration, left, right[1], "left")
    if left[0] != right[0]:
        raise _MisfitError(f"is of a rectified pair, but LEFT is {left[0]} px high and RIGHT {right[0]}")
    assert calibration.focal and calibration.focal_y and calibration.centre and calibration.baseline
    cameras = Cameras(
        calibration.focal,
        calibration.focal_y,
        calibration.centre,
        calibration.baseline,
        calibration.doffs or 0,
        calibration.unit,
    )
    return Reading(
        Rectification(shapes=dict(frames.shapes), cameras=cameras),
        is_raw=False,
        is_known_rectified=frames.state == "rectified" or calibration.is_of_rectified_scene,
        starts_at_zero=bool(calibration.ndisp),
        doubts=tuple(doubts(calibration, left, "LEFT")),
    )


def _vertical_rig(transposed: Calibration) -> Rig:
    """Returns the cameras of a vertical rig's rectified images, from their calibration as it is read."""
    assert transposed.centre and transposed.baseline and transposed.doffs is not None
    y, x = transposed.centre
    left, right = (
        Camera(
            Lens(matrix=as_matrix(np.array([transposed.focal_y, 0, x, 0, transposed.focal, row, 0, 0, 1]))),
            transposed.height,
            transposed.width,
        )
        for row in (y, y + transposed.doffs)
    )
    return Rig(left, right, as_matrix(np.eye(3)), (0, -transposed.baseline, 0), transposed.unit)
