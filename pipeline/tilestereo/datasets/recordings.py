"""Recordings of a rig, with a folder for each camera: EuRoC and its likes, and KITTI's raw drives."""

import dataclasses
from collections.abc import Iterator

from tilestereo.datasets.folder import Folder, LocatedPair, Say
from tilestereo.datasets.sides import ViewFolders, pairs_in_view_folders

# In order of preference: KITTI has each frame both in colour and in grey.
CAMERA_FOLDERS = (
    ViewFolders("cam0", "cam1"),
    ViewFolders("image_02", "image_03"),
    ViewFolders("image_00", "image_01"),
)
_FRAMES = "data"  # the folder in each camera's that holds them, if there is one
_SENSOR = "sensor.yaml"  # EuRoC's calibration of a camera
_KITTI_CALIBRATION = "calib_cam_to_cam.txt"  # beside the drives of one day


def views_in(folder: Folder) -> list[ViewFolders]:
    """Returns the pairs of cameras of which a folder has both, the preferred one first."""
    return [views for views in CAMERA_FOLDERS if all(folder.below(name) for name in views)]


def _calibration(folder: Folder, cameras: list[Folder]) -> tuple[str, ...]:
    """Returns the files that describe a recording's cameras, if it has any."""
    sensors = [camera.file(_SENSOR) for camera in cameras]
    of_day = (each.file(_KITTI_CALIBRATION) for each, _ in folder.ancestors(2))
    return tuple(filter(None, sensors)) or tuple(filter(None, of_day))[:1]


def pairs_in(folder: Folder, views: ViewFolders, say: Say) -> Iterator[LocatedPair]:
    """Yields a pair for each frame of two cameras in a folder, with their calibration."""
    cameras = [camera for name in views if (camera := folder.below(name))]
    files = _calibration(folder, cameras)
    way_down = (_FRAMES,) if cameras[0].below(_FRAMES) else ()
    for folders, pair in pairs_in_view_folders(folder, views, say, way_down):
        # Neither the frames' folder nor EuRoC's "mav0" tells one recording from another.
        above = [name for name in folders[: len(folder.path.parts)] if name != "mav0"]
        below = folders[len(folder.path.parts) + len(way_down) :]
        yield LocatedPair((*above, *below), dataclasses.replace(pair, cameras=files))
