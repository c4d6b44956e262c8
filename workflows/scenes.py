"""The pairs that the benchmarks and tests use: public data sets, and scenes made here."""

import os
import re
from collections.abc import Iterable
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING

import imageio.v3 as iio
import numpy as np
import rasterio
from scipy.ndimage import gaussian_filter

from tilestereo.arrays import Array
from tilestereo.storage.images.gdal import gdal_session

if TYPE_CHECKING:
    import cv2

DATA = Path(os.environ.get("TILESTEREO_DATA") or Path(__file__).resolve().parents[2] / "shared" / "data")
# Constants are chosen on these scenes alone, and on the top half of US3D's one pair. The rest are the check.
_FITTING_MIDDLEBURY = (
    "Adirondack",
    "Jadeplant",
    "Motorcycle",
    "Piano",
    "PianoL",
    "Recycle",
    "Shelves",
    "Teddy",
)
_FITTING_MIDDLEBURY_CLASSIC = "tsukuba", "teddy"
_FITTING_KITTI = "000001_10", "000104_10"
FITTING = _FITTING_MIDDLEBURY + _FITTING_MIDDLEBURY_CLASSIC + _FITTING_KITTI
_FITTED_UNDER_OTHER_LIGHT = "MotorcycleE"  # no check, and the networks also learn from it
_US3D_PAIR = "JAX_079_006_007_LEFT_DSP"

_VISIBLE = 255  # in Middlebury's masks of occlusion
_KITTI_SCALE = 256  # stored steps in one pixel of disparity
_US3D_UNKNOWN = -999  # in its truth
_EUROC_SIZE = 752, 480  # width and height, in px


@dataclass(frozen=True)
class Scene:
    """A rectified pair with its true disparities."""

    name: str
    left: Array  # (height, width), or (height, width, 3) in colour
    right: Array
    range: tuple[int, int]  # the lowest and highest disparity to search, in px
    truth: Array  # (height, width): LEFT's disparity in px, not finite where unknown
    visible: Array | None = None  # bool (height, width): where LEFT is not occluded, if that is known


def _with_half_of_truth(scene: Scene, top: bool) -> Scene:
    """Returns the whole scene, with truth only for its top half or only for its bottom half."""
    height = len(scene.truth)
    in_top_half = np.arange(height)[:, None] < height // 2
    kept = in_top_half if top else ~in_top_half
    return replace(scene, truth=np.where(kept, scene.truth, np.nan))


def fitting(group: Iterable[Scene]) -> list[Scene]:
    """Returns the scenes that constants may be chosen on. US3D's pair has truth for its top half only."""
    chosen = []
    for scene in group:
        if scene.name == _US3D_PAIR:
            chosen.append(_with_half_of_truth(scene, top=True))
        elif scene.name in FITTING:
            chosen.append(scene)
    return chosen


def held_out(group: Iterable[Scene]) -> list[Scene]:
    """Returns the scenes that are kept as a check. US3D's pair has truth for its bottom half only."""
    chosen = []
    for scene in group:
        if scene.name == _US3D_PAIR:
            chosen.append(_with_half_of_truth(scene, top=False))
        elif scene.name not in (*FITTING, _FITTED_UNDER_OTHER_LIGHT):
            chosen.append(scene)
    return chosen


def _in_pixels(stored: Array, scale: int) -> Array:
    """Converts truth that is stored as `scale` steps to the pixel, with 0 for unknown, to px and NaN."""
    return np.where(stored == 0, np.nan, stored / scale)


def _middlebury_scene(folder: Path) -> Scene:
    """Reads one scene that is laid out as Middlebury 2014's are."""
    (labels,) = re.findall(r"ndisp=(\d+)", (folder / "calib.txt").read_text())
    return Scene(
        name=folder.name,
        left=iio.imread(folder / "im0.png"),
        right=iio.imread(folder / "im1.png"),
        range=(0, int(labels) - 1),
        truth=iio.imread(folder / "disp0GT.pfm", plugin="pillow"),
        visible=iio.imread(folder / "mask0nocc.png") == _VISIBLE,
    )


def middlebury() -> list[Scene]:
    """Reads the training scenes of Middlebury 2014 (MiddEval3) at quarter size."""
    return [_middlebury_scene(folder) for folder in sorted((DATA / "middeval3" / "trainingQ").iterdir())]


def eth3d() -> list[Scene]:
    """Reads the grey two-view scenes of ETH3D, which are all held out."""
    folders = sorted((DATA / "eth3d").iterdir())
    # They are laid out as Middlebury's, but their `ndisp` is only the width.
    return [replace(_middlebury_scene(folder), range=(0, 63)) for folder in folders]


def _middlebury_classic_scene(folder: Path) -> Scene:
    """Reads one scene of Middlebury 2001-2003."""
    scale, highest = (folder / "info.txt").read_text().split()
    return Scene(
        name=folder.name,
        left=iio.imread(folder / "imL.png", mode="RGB"),
        right=iio.imread(folder / "imR.png", mode="RGB"),
        range=(0, int(highest)),
        truth=_in_pixels(iio.imread(folder / "groundtruth.png", mode="L"), int(scale)),
        visible=iio.imread(folder / "nonocc.png", mode="L") == _VISIBLE,
    )


def middlebury_classic() -> list[Scene]:
    """Reads the scenes of Middlebury 2001-2003."""
    return [_middlebury_classic_scene(folder) for folder in sorted((DATA / "middlebury-2001-2003").iterdir())]


def _kitti_scene(truth_path: Path) -> Scene:
    """Reads the frame of KITTI 2015 that a file of truth belongs to."""
    folder = truth_path.parents[1]
    return Scene(
        name=truth_path.stem,
        left=iio.imread(folder / "image_2" / truth_path.name),
        right=iio.imread(folder / "image_3" / truth_path.name),
        range=(0, 127),
        truth=_in_pixels(iio.imread(truth_path), _KITTI_SCALE),
    )


def kitti() -> list[Scene]:
    """Reads the frames of KITTI 2015 that have truth."""
    return [_kitti_scene(path) for path in sorted((DATA / "kitti2015").glob("disp_*/*.png"))]


def kitti_more() -> list[Scene]:
    """Reads ten more frames of KITTI 2015, which are all held out. Their truth leaves out occlusions."""
    return [_kitti_scene(path) for path in sorted((DATA / "kitti2015-more").glob("disp_*/*.png"))]


def _read_tiff(path: str) -> Array:
    """Reads a TIFF as (height, width, bands), or as (height, width) if it has one band."""
    with gdal_session(), rasterio.open(path) as image:
        return np.ascontiguousarray(np.moveaxis(image.read(), 0, -1).squeeze())


def _us3d_scene(truth_path: Path) -> Scene:
    """Reads the pair of US3D that a file of truth belongs to."""
    truth = _read_tiff(str(truth_path))
    return Scene(
        name=truth_path.stem,
        left=_read_tiff(str(truth_path).replace("LEFT_DSP", "LEFT_RGB")),
        right=_read_tiff(str(truth_path).replace("LEFT_DSP", "RIGHT_RGB")),
        range=(-48, 47),
        truth=np.where(truth == _US3D_UNKNOWN, np.nan, truth),
    )


def us3d() -> list[Scene]:
    """Reads the satellite pairs of US3D."""
    return [_us3d_scene(path) for path in sorted((DATA / "us3d").glob("*_LEFT_DSP.tif"))]


def _numbers(node: "cv2.FileNode") -> Array:
    """Returns a list of numbers in a file that OpenCV has opened."""
    return np.array([node.at(index).real() for index in range(node.size())])


def euroc() -> list[Scene]:
    """Reads the raw frames of EuRoC's nearly still rig, and rectifies them with OpenCV.

    They have no truth. Nothing in them is nearer than about 48 px.
    """
    import cv2

    folders = [DATA / "euroc" / camera for camera in ("cam0", "cam1")]
    lenses = []  # each camera's matrix and distortion
    to_body = []  # each camera's pose, 4 x 4
    for folder in folders:
        sensor = cv2.FileStorage(str(folder / "sensor.yaml"), cv2.FILE_STORAGE_READ)
        fx, fy, cx, cy = _numbers(sensor.getNode("intrinsics"))
        matrix = np.array([[fx, 0, cx], [0, fy, cy], [0, 0, 1]])
        lenses.append((matrix, _numbers(sensor.getNode("distortion_coefficients"))))
        to_body.append(_numbers(sensor.getNode("T_BS").getNode("data")).reshape(4, 4))
    left_to_right = np.linalg.inv(to_body[1]) @ to_body[0]
    rectified = cv2.stereoRectify(
        *lenses[0], *lenses[1], _EUROC_SIZE, left_to_right[:3, :3], left_to_right[:3, 3:], alpha=0
    )
    grids = [
        cv2.initUndistortRectifyMap(*lens, rotation, projection, _EUROC_SIZE, cv2.CV_32FC1)
        for lens, rotation, projection in zip(lenses, rectified[:2], rectified[2:4], strict=True)
    ]
    frames = []
    for path in sorted((folders[0] / "data").iterdir()):
        left, right = (
            cv2.remap(iio.imread(folder / "data" / path.name), *grid, cv2.INTER_LINEAR)
            for folder, grid in zip(folders, grids, strict=True)
        )
        frames.append(Scene(path.stem, left, right, (0, 63), truth=np.full(left.shape, np.nan)))
    return frames


def motorcycle() -> Scene:
    """Returns Middlebury 2014's Motorcycle at quarter size, as scikit-image ships it."""
    from skimage import data

    left, right, truth = data.stereo_motorcycle()
    return Scene("Motorcycle", left, right, (0, 69), truth)


def blank_square(tile: int, disparity: int = 11, seed: int = 0) -> Scene:
    """Makes a textured plane eight tiles wide, with a blank square of six. Only the square has truth.

    Args:
        tile: The side of a tile, in px.
        disparity: The plane's, in px.
    """
    side = 8 * tile
    square = slice(tile, 7 * tile)
    plane = np.random.default_rng(seed).integers(0, 256, (side, side + disparity), np.uint8)
    plane[square, square] = 128
    truth = np.full((side, side), np.nan)
    truth[square, square] = disparity
    return Scene("blank square", plane[:, :side], plane[:, disparity:], (0, 31), truth)


def slope(
    shape: tuple[int, int], relief: float, grain: float = 1, across: float = 0.5, seed: int = 0
) -> Scene:
    """Makes a textured, slanted plane, whose disparity is 0 at the top left corner.

    Args:
        shape: The height and width, in px.
        relief: The rise of the disparity from there to the opposite corner, in px.
        grain: The sigma of the Gaussian blur that turns white noise into the texture, in px.
        across: The share of `relief` that is gained along a row. The rest is gained down a column.
    """
    height, width = shape
    texture_width = width + int(relief) + 2  # RIGHT sees beyond LEFT's last column
    texture = np.random.default_rng(seed).standard_normal((height, texture_width), np.float32)
    texture = gaussian_filter(texture, grain)
    texture = (128 + 40 / texture.std() * texture).clip(1, 255).astype(np.uint8)

    columns = np.arange(width)
    rise_per_column = relief * across / width
    at_first_column = np.linspace(0, relief * (1 - across), height)[:, None]
    right = np.empty(shape, np.uint8)
    for y in range(height):
        # This solves x_right = x_left - disparity(x_left) for x_left.
        in_left = (columns + at_first_column[y]) / (1 - rise_per_column)
        right[y] = np.interp(in_left, np.arange(texture_width), texture[y]).round()
    truth = (at_first_column + rise_per_column * columns).astype(np.float32)
    return Scene("slope", texture[:, :width], right, (0, int(relief) + 1), truth, visible=columns >= truth)
