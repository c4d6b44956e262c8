"""What is lost by matching raw frames, beside the clean pair that they were made from."""

import re
import tempfile
from pathlib import Path
from typing import NamedTuple

import numpy as np

import raw_frames
import scenes
import tilestereo
from benchmarks.report import paragraphs, prose, table
from raw_frames import CleanCameras, RawRig
from scenes import Scene
from tilestereo.arrays import Array

_SCENES = "Motorcycle", "Adirondack", "Pipes", "Playroom"  # the last two are held out
_RIGS = {"distorted": ("pinhole", False), "fisheye": ("fisheye", False), "vertical": ("pinhole", True)}
_TOLERANCE = 0.01  # of the true depth


class Score(NamedTuple):
    """How many points are within the tolerance, in percent."""

    of_points: float  # of those that have a true depth
    of_truth: float  # of the clean pixels that have one

    def __str__(self) -> str:
        return f"{self.of_points:.1f} / {self.of_truth:.1f}"


def _calibration_file(scene: Scene) -> Path:
    """Returns Middlebury's own."""
    return scenes.DATA / "middeval3" / "trainingQ" / scene.name / "calib.txt"


def _clean_cameras(scene: Scene) -> CleanCameras:
    """Returns a scene's cameras, in metres."""
    text = _calibration_file(scene).read_text()
    ((focal, x, y),) = re.findall(r"cam0=\[(\S+) 0 (\S+); 0 \S+ (\S+);", text)
    ((doffs, baseline),) = re.findall(r"doffs=(\S+)\s+baseline=(\S+)", text)
    return CleanCameras(float(focal), (float(x), float(y)), float(doffs), float(baseline) / 1000)


def _score(points: Array, clean: CleanCameras, scene: Scene) -> Score:
    """Scores points in the clean left camera's frame. The rectified images have the clean ones' scale."""
    is_right = raw_frames.depth_errors(points, clean, scene.truth) <= _TOLERANCE
    return Score(100 * is_right.mean(), 100 * is_right.sum() / np.isfinite(scene.truth).sum())


def _calibrated(scene: Scene, rig: RawRig, formats: list[str], folder: Path) -> list[Score]:
    """Returns the score of a rig's frames with its calibration in each of these formats."""
    frames = rig.write_frames(folder, scene.left, scene.right)
    scores = []
    for name in formats:
        result = tilestereo.match(*frames, calibration=raw_frames.FORMATS[name](rig, folder))
        scores.append(_score(rig.in_clean_frame(result.points()), rig.clean, scene))
    return scores


def _rectified(scene: Scene, rig: RawRig, folder: Path) -> int:
    """Returns the pixels that are measured after a rectification from tie points."""
    result = tilestereo.match(*rig.write_frames(folder, scene.left, scene.right), rectify=True)
    return int(result.record["pixels"]["unflagged"])


def raw_cameras() -> str:
    """Measures the section "Raw cameras"."""
    by_scene = []
    by_format: list[list[Score]] = []
    tied = []
    chosen = {scene.name: scene for scene in scenes.middlebury()}
    for scene in (chosen[name] for name in _SCENES):
        clean = _clean_cameras(scene)
        plain = tilestereo.match(scene.left, scene.right, calibration=_calibration_file(scene))
        formats = list(raw_frames.FORMATS) if scene.name == _SCENES[0] else ["Kalibr"]
        with tempfile.TemporaryDirectory() as name:
            rigs = [RawRig.around(clean, scene.left.shape, *kind) for kind in _RIGS.values()]
            scores = [_calibrated(scene, rig, formats, Path(name)) for rig in rigs]
            rigs = [RawRig.around(clean, scene.left.shape, "none", vertical) for vertical in (False, True)]
            rigs.append(RawRig.around(clean, scene.left.shape))
            measured = [_rectified(scene, rig, Path(name)) for rig in rigs]
        by_format = by_format or scores
        of_clean = _score(plain.points() / 1000, clean, scene)
        by_scene.append([scene.name, of_clean, *(each[formats.index("Kalibr")] for each in scores)])
        tied.append([scene.name, *(count / plain.record["pixels"]["unflagged"] for count in measured)])
    return paragraphs(
        prose("""
            `make bench-cameras`. OpenCV turns Middlebury pairs into the raw frames of a known rig, whose
            cameras differ by 3 degrees, in their focal lengths and in their principal points. The distorted
            lens is about EuRoC's, and the vertical rig has it too. All are matched with the default settings
            and no range. A cell has the exported points that are within 1 % of the true depth: in percent of
            the points, and then in percent of the clean pair's pixels that have a true depth.
        """),
        table(["calibration from Kalibr", "clean pair", *_RIGS], by_scene),
        table([_SCENES[0], *_RIGS], zip(raw_frames.FORMATS, *by_format, strict=True)),
        prose("""
            With `--rectify` and no calibration, a cell has the measured pixels over those of the clean pair.
            The first two rigs have no distortion.
        """),
        table(["`--rectify`", "side by side", "vertical", "distorted"], tied),
    )
