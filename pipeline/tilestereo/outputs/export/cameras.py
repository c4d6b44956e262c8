"""Finding a store's cameras: its own, or from the export's options and a calibration file."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import numpy as np

from tilestereo.cameras.files.sources import Sources
from tilestereo.cameras.record import stored_rectification
from tilestereo.errors import InputError
from tilestereo.outputs.export.options import ExportOptions
from tilestereo.outputs.export.stored_cameras import stored_cameras
from tilestereo.outputs.left_image import left_location
from tilestereo.outputs.reader import StoreReader
from tilestereo.stereo.geometry.calibration import Calibration
from tilestereo.stereo.geometry.misfit import doubts, focal_misfit, misfit, most_row_error
from tilestereo.stereo.geometry.pinhole import Cameras
from tilestereo.storage.paths import Location

_ENOUGH_POINTS = 2**23  # to tell on which side of the cameras a scene lies
_KITTI_CALIBRATION_FOLDERS = ("calib_cam_to_cam", "calib")
_KITTI_GREY_FOLDERS = ("image_0", "image_00")  # those of the left grey camera


def _calibration_candidates(left_file: Location) -> list[Location]:
    """Returns the paths where Middlebury, ETH3D or KITTI would keep a left image's calibration."""
    if left_file.stem == "im1":  # Middlebury's right view, so its calib.txt is for the other order
        return []
    frame = left_file.stem.partition("_")[0]
    of_frame = [left_file.parent.parent / folder / f"{frame}.txt" for folder in _KITTI_CALIBRATION_FOLDERS]
    return [*of_frame, left_file.with_name("calib.txt")]


def _is_from_kitti_grey_camera(left_file: Location) -> bool:
    """Returns whether one of the two folders above the image is that of KITTI's left grey camera."""
    return any(folder in _KITTI_GREY_FOLDERS for folder in left_file.parts[-3:-1])


def resolve_cameras(
    options: ExportOptions, reader: StoreReader, warn: Callable[[str], None]
) -> tuple[Cameras, str | None]:
    """Returns the cameras for a store's pixels, and the name of any calibration that gave some of them.

    Args:
        options: The export's options. Each value in them replaces that one value of the file.
        reader: The store. Unless it knows its calibration file, one is sought beside the left image.
        warn: Called with the text of each warning.

    Raises:
        InputError: The file is unreadable or cannot belong to the images, or the focal length or the
            baseline is not given anywhere.
    """
    rectification = stored_rectification(reader.attributes)
    file = None
    if rectification and (rectification.views or options.calibration is None):
        cameras = stored_cameras(rectification, options, str(reader.path))
    else:
        cameras, file = _given_cameras(options, reader, warn)
    x, y = cameras.centre
    return replace(cameras, centre=(x - reader.window.left, y - reader.window.top)), file


def _given_cameras(
    options: ExportOptions, reader: StoreReader, warn: Callable[[str], None]
) -> tuple[Cameras, str | None]:
    """Returns the cameras for all of LEFT from the options and a file, as `resolve_cameras` takes them."""
    left_files = [file for file in (options.left, left_location(reader)) if file is not None]
    sources = options.calibration
    if sources is None and (found := reader.own_calibration or _file_beside(left_files)):
        sources = Sources(found)
    calibration = Calibration()
    if sources:
        grey_cameras = any(_is_from_kitti_grey_camera(left_file) for left_file in left_files)
        calibration = _needed_calibration(sources, options, reader, grey_cameras)
    file = sources.name if sources and calibration != Calibration() else None
    for doubt in _doubts(calibration, reader):
        warn(f"{file} {doubt}")
    cameras = _with_typed_values(calibration, options, reader.left_shape, file)
    if cause := focal_misfit(cameras.focal, reader.left_shape):
        raise InputError(f"--focal cannot be right: {cause}")
    if calibration.vertical or cameras.baseline < 0:
        exchanged = _with_typed_values(calibration.exchanged(), options, reader.left_shape, file)
        cameras = _facing_the_scene([cameras, exchanged], reader, warn)
    if calibration.vertical and "--centre" in _not_typed(options):
        warn(f"{file} is of a vertical rig, whose images are taken as transposed: if turned, give --centre")
    return cameras, file


def _doubts(calibration: Calibration, reader: StoreReader) -> list[str]:
    """Returns why a calibration may not be that of a store's images, in phrases to follow its name."""
    found = doubts(calibration, reader.left_shape)
    error = reader.attributes["run"].get("survey", {}).get("row_error", 0)
    state = reader.attributes["settings"].get("geometry", {}).get("images")
    may_be_raw = state != "rectified" and not calibration.is_of_rectified_scene
    if may_be_raw and calibration.focal and error > most_row_error(calibration.focal):
        found.append(
            f"is taken for rectified images, but the store's rows were {error:.1f} px out of line: "
            "depth is wrong if the frames were raw, so give their whole calibration to the match"
        )
    return found


def is_inside_out(cameras: Cameras, reader: StoreReader) -> bool:
    """Returns whether what the match found to be nearer is further away by these cameras."""
    return cameras.contradict(reader.attributes["run"].get("survey", {}).get("nearer"))


def _file_beside(left_files: Sequence[Location]) -> Location | None:
    """Returns the data set's own calibration file, by the first location of the left image that has one."""
    candidates = (candidate for file in left_files for candidate in _calibration_candidates(file))
    return next((candidate for candidate in candidates if candidate.is_file()), None)


def _not_typed(options: ExportOptions) -> list[str]:
    """Returns the options for those values of the cameras that the export needs, and that were not given."""
    needed = ["focal", "baseline", "doffs"]
    if options.content == "points":
        needed.append("centre")
    return [f"--{name}" for name in needed if getattr(options, name) is None]


def _needed_calibration(
    sources: Sources, options: ExportOptions, reader: StoreReader, grey_cameras: bool
) -> Calibration:
    """Reads and checks a file. One that was not asked for and has nothing to add counts as empty."""
    not_typed = _not_typed(options)
    was_found = options.calibration is None
    if was_found and not not_typed:
        return Calibration()
    if was_found:
        remedy = f"give --calibration FILE, or {' and '.join(not_typed)} to do without it"
    else:
        remedy = "give the calibration of these images, or its values in place of the file"
    try:
        calibration = sources.rectified(grey_cameras)
    except InputError as error:
        if was_found:
            raise InputError(f"{error}; {remedy}") from None
        raise
    if was_found and not_typed == ["--doffs"] and not calibration.doffs:
        return Calibration()
    right_width = reader.attributes["inputs"]["right"]["shape"][1]
    if cause := misfit(calibration, reader.left_shape, right_width):
        raise InputError(f"{sources.name} {cause}: {remedy}")
    return calibration


def _with_typed_values(
    calibration: Calibration, options: ExportOptions, shape: tuple[int, int], file: str | None
) -> Cameras:
    """Returns the cameras of a calibration, with the values that the options replace or add."""
    focal = options.focal or calibration.focal
    baseline = options.baseline or calibration.baseline
    if not focal or not baseline:
        required = {"--focal": focal, "--baseline": baseline}
        lacking = " and ".join(name for name, value in required.items() if not value)
        remedy = f"--calibration FILE, or {lacking}" if file is None else f"{lacking}, which {file} lacks"
        raise InputError(f"depth needs the cameras: give {remedy}")
    # The shape of a pixel and the side that the second camera is on are the file's in any case.
    aspect = calibration.focal_y / calibration.focal if calibration.focal and calibration.focal_y else 1
    height, width = shape
    image_middle = ((width - 1) / 2, (height - 1) / 2)
    return Cameras(
        focal=focal,
        focal_y=focal * aspect,
        centre=options.centre or calibration.centre or image_middle,
        baseline=math.copysign(baseline, calibration.baseline or 1),
        doffs=(calibration.doffs or 0) if options.doffs is None else options.doffs,
        unit=None if options.baseline else calibration.unit,
    )


def _facing_the_scene(orders: Sequence[Cameras], reader: StoreReader, warn: Callable[[str], None]) -> Cameras:
    """Returns that order of the cameras in which most of a store's points lie in front of them.

    It is for rigs whose first camera is not the left one, so that either may have been given as LEFT. Of a
    large store it reads windows from all over, until it has enough points.
    """
    surplus = np.zeros(len(orders))  # of points in front over those behind
    points = 0
    windows = reader.windows()
    for index in np.random.default_rng(0).permutation(len(windows)):
        layers = reader.layers(windows[index])
        measured = layers["disparity"][layers["flags"] == 0]
        surplus += [np.sign(cameras.parallax(measured)).sum() for cameras in orders]
        points += measured.size
        if points >= _ENOUGH_POINTS:
            break
    if surplus.min() <= 0:
        return orders[int(surplus.argmax())]
    warn(
        "the points lie in front of the cameras in either order: the match's nearer side decides which holds"
    )
    return min(orders, key=lambda cameras: is_inside_out(cameras, reader))
