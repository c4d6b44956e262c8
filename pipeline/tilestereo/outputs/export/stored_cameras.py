"""The cameras that a match was given, which its store keeps."""

import math
from dataclasses import replace

from tilestereo.cameras.rectification import Rectification
from tilestereo.errors import InputError
from tilestereo.outputs.export.options import ExportOptions
from tilestereo.stereo.geometry.pinhole import Cameras


def stored_cameras(rectification: Rectification, options: ExportOptions, store: str) -> Cameras:
    """Returns a store's own cameras, with the values that the options replace.

    Raises:
        InputError: It has none, or the options describe raw images in place of the rectified ones.
    """
    cameras = rectification.cameras
    if cameras is None:
        raise InputError(
            f"{store} was rectified without a calibration, so its disparities give no depth: match again "
            "with --calibration FILE, or export --layer matches and triangulate those"
        )
    for name in ("calibration", "focal", "doffs", "centre"):
        if rectification.views and getattr(options, name) is not None:
            raise InputError(f"{store} holds the cameras of its rectified images: leave out --{name}")
    focal = options.focal or cameras.focal
    return replace(
        cameras,
        focal=focal,
        focal_y=cameras.focal_y * focal / cameras.focal,
        centre=options.centre or cameras.centre,
        baseline=math.copysign(options.baseline or cameras.baseline, cameras.baseline),
        doffs=cameras.doffs if options.doffs is None else options.doffs,
        unit=None if options.baseline else cameras.unit,
    )
