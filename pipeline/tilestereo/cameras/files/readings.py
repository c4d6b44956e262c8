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
import xxhash

from tilestereo.cameras.files.fields import fields_of, unnamed_distortions
from tilestereo.cameras.files.rigs import Description
from tilestereo.cameras.lens import Lens, as_matrix
from tilestereo.cameras.opencv import opencv
from tilestereo.cameras.rectification import Rectification
from tilestereo.cameras.rig import Camera, Rig, rectified
from tilestereo.errors import InputError
from tilestereo.grid import Shape
from tilestereo.stereo.geometry.calibration import Calibration, calibration_of, of_projections
from tilestereo.stereo.geometry.entries import RawEntry, array_entries, known_entries, raw_entries
from tilestereo.stereo.geometry.misfit import misfit
from tilestereo.stereo.geometry.pinhole import Cameras
from tilestereo.stereo.plan import VIEWS, View
from tilestereo.storage.paths import location

_MOST_SOURCES = 4  # the lenses, the rig, and its rectification, as OpenCV's samples save them
_KITTI_GREY_FOLDERS = {"image_0", "image_00", "image_1", "image_01"}
_EXCHANGED = "LEFT is the second camera of the calibration, and RIGHT the first: depth is from that of LEFT"
_RECTIFIED = "the images are rectified already, so the lenses of the calibration are not applied"


class Reading(NamedTuple):
    """One way."""

    rectification: Rectification
    warning: str | None = None  # if it is not what was asked for
    starts_at_zero: bool = False  # whether the first camera's disparities are positive, as `ndisp` says


class _MisfitError(InputError):
    """A reading cannot hold. The message is a phrase to follow the calibration's name."""


class Frames(NamedTuple):
    """What is known of the images before they are read."""

    shapes: Mapping[View, Shape]
    names: Sequence[str]  # their paths, whose folders may name their cameras
    view_angle: float  # as `rig.rectified` takes it


# Makes a reading's rectification, or raises _MisfitError.
_Rectify = Callable[[], Rectification]


class CalibrationFiles:
    """The content of the files, or of the dicts of arrays, that make up one calibration.

    Raises:
        InputError: One cannot be read, or they describe no pair of cameras.
    """

    def __init__(self, sources: Sequence[str | Mapping[str, Any]]) -> None:
        if len(sources) > _MOST_SOURCES:
            raise InputError(f"a calibration is one file or two, not {len(sources)}")
        names = [source if isinstance(source, str) else "the calibration" for source in sources]
        self.name = " with ".join(dict.fromkeys(names))
        self._entries: list[tuple[str, list[RawEntry]]] = [
            (name, raw_entries(location(source)) if isinstance(source, str) else array_entries(source))
            for name, source in zip(names, sources, strict=True)
        ]
        said = [(entry.name, entry.tokens) for _, entries in self._entries for entry in entries]
        self.digest = xxhash.xxh3_64_hexdigest(str(said).encode())
        fields = []
        for name, entries in self._entries:
            found = list(fields_of(name, entries))
            if not found:
                calibration_of(name, known_entries(name, entries), grey_cameras=False)  # or it is of no use
            fields += found
        self._raw = Description(self.name, fields)
        try:
            self._raw.check()
        except InputError:
            # Raw cameras may be missing or incomplete, if rectified ones are there.
            if not self._rectified_cameras(grey_cameras=False):
                raise
            self._raw = Description(self.name, [])
        if not any(field.kind == "distortion" for field in fields):
            self._refuse_unnamed_distortions()

    def _refuse_unnamed_distortions(self) -> None:
        """Raises InputError if each raw camera seems to have a distortion under an unknown key.

        Its lens would be taken for a perfect one, which the images often do not show to be wrong.
        """
        places = [place for name, entries in self._entries for place in unnamed_distortions(name, entries)]
        if 0 < self._raw.count <= len(places):
            raise InputError(
                f"{places[0]} looks like a lens's distortion, but its key is unknown: "
                "call the distortions D1 and D2, and make them zeros if the lenses have none"
            )

    def _rectified_cameras(self, grey_cameras: bool) -> Calibration | None:
        """Returns the rectified cameras. Only beside raw ones may they be missing."""
        errors = []
        for name, entries in self._entries:
            try:
                calibration = calibration_of(name, known_entries(name, entries), grey_cameras)
                if calibration.focal and calibration.baseline:
                    return calibration
                raise InputError(f"{name} lacks the focal length or the baseline: it needs cam0 and baseline")
            except InputError as error:
                errors.append(error)
        projections = self._raw.of_each("projection")
        with contextlib.suppress(InputError):
            if len(projections) == 2:  # of ROS, whose second has the baseline
                first, second = sorted((field.numbers for field in projections), key=lambda p: any(p[3::4]))
                return of_projections(self.name, first, second, unit="m")
        if self._raw.count:
            return None
        raise errors[0]

    def readings(self, frames: Frames) -> list[list[Reading]]:
        """Returns the readings that the images' sizes allow, in groups that are alike in how likely they are.

        Raises:
            InputError: There is none.
        """
        rigs = [rig for pair in self._raw.pairs(frames.names) for rig in self._raw.rigs(pair)]
        ways = self._of_rigs(rigs, frames)
        is_grey = any(_KITTI_GREY_FOLDERS & set(name.split("/")[-3:-1]) for name in frames.names)
        calibration = self._rectified_cameras(is_grey)
        if calibration:
            ways += self._of_rectified(calibration, frames)
        starts_at_zero = bool(calibration and calibration.ndisp)
        groups = []
        causes = []
        for rectifiers, warning in ways:
            group = []
            for rectify in rectifiers:
                try:
                    group.append(Reading(rectify(), warning, starts_at_zero))
                except _MisfitError as error:
                    causes.append(str(error))
            if group:
                groups.append(group)
        if not groups:
            raise InputError(f"{self.name} {causes[0]}")
        if any(reading.rectification.views for reading in groups[0]):
            groups = [[_with_warning_if_not_raw(reading) for reading in group] for group in groups]
        return groups

    def _of_rigs(self, rigs: Sequence[Rig], frames: Frames) -> list[tuple[list[_Rectify], str | None]]:
        """Returns the rigs as they are, and then exchanged."""
        return [
            ([partial(_of_rig, rig, frames) for rig in rigs], None),
            ([partial(_of_rig, rig.exchanged(), frames) for rig in rigs], _EXCHANGED),
        ]

    def _of_rectified(
        self, calibration: Calibration, frames: Frames
    ) -> list[tuple[list[_Rectify], str | None]]:
        """Returns the same for rectified cameras. A vertical rig's images may still have to be turned."""
        ways = self._of_rigs([_vertical_rig(calibration)], frames) if calibration.vertical else []
        return [
            *ways,
            ([partial(_as_given, calibration, frames)], None),
            ([partial(_as_given, calibration.exchanged(), frames)], _EXCHANGED),
        ]


def _with_warning_if_not_raw(reading: Reading) -> Reading:
    """Returns a reading for images that might have been raw."""
    if reading.rectification.views:
        return reading
    return reading._replace(warning="; ".join(filter(None, [_RECTIFIED, reading.warning])))


def _check(calibration: Calibration, shape: Shape, right_width: int, view: str) -> None:
    """Raises _MisfitError if a camera cannot have taken an image."""
    if cause := misfit(calibration, shape, right_width, view.upper()):
        raise _MisfitError(f"{cause}: give the calibration of these images, or the images at their own size")


def _of_rig(rig: Rig, frames: Frames) -> Rectification:
    """Returns the rectification of raw frames."""
    for view, (lens, width, height) in zip(VIEWS, rig[:2], strict=True):
        shape = frames.shapes[view]
        middle = shape[1] / 2, shape[0] / 2
        if (width, height) == shape and math.dist(lens.centre, middle) < math.dist(lens.centre, middle[::-1]):
            width, height = height, width  # it was saved as NumPy's shape
        _check(Calibration(lens.focal, centre=lens.centre, width=width, height=height), shape, shape[1], view)
    opencv()  # whose absence is no misfit
    try:
        return rectified(rig, frames.shapes["left"], frames.shapes["right"], frames.view_angle)
    except InputError as error:
        raise _MisfitError(f"describes a rig that cannot be rectified: {error}") from None


def _as_given(calibration: Calibration, frames: Frames) -> Rectification:
    """Returns the cameras of images that are rectified as they are."""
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
    return Rectification(shapes=dict(frames.shapes), cameras=cameras)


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
