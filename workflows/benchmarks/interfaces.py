"""Every command and Python call with its defaults, on a small and a large input that nothing was tuned to."""

import contextlib
import re
import shutil
import statistics
import sys
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Any, NamedTuple

import cv2
import imageio.v3 as iio
import numpy as np

import tilestereo
from benchmarks import jobs
from benchmarks.report import paragraphs, prose, table
from benchmarks.timing import wall_seconds
from rendered import Scene, render
from scenes import DATA
from tilestereo import graphs

_LARGE_SIDE = 4096  # px, of the large pair
_ENLARGED = 4  # times, of the large raw frames
_LARGE_SITE = 3000  # px a side, of the rendered satellite images
_REPEATS = 3  # of a job on the small input; one on the large input runs once
_EUROC_FRAME = "1403715273262142976.png"
_CAMERAS: dict[str, Any] = {"focal": 1000, "baseline": 0.2, "doffs": 64}  # all points lie in front
_CAMERA_OPTIONS = [word for name, value in _CAMERAS.items() for word in (f"--{name}", value)]


class _Inputs(NamedTuple):
    """The files for the jobs at one size."""

    pair: Sequence[Path]  # rectified
    frames: Sequence[Path]  # raw
    sensors: Sequence[Path]  # their calibration
    photos: Sequence[Path]  # without a calibration
    views: Sequence[Path]  # from a satellite
    data_set: Path
    model: Path  # in UAI's format


class _Job(NamedTuple):
    """One piece of work through both interfaces. It writes into the working folder."""

    command: Sequence[object] | None  # a program that is installed beside Python, and its arguments
    call: Callable[[], object] | None


def _small_inputs() -> _Inputs:
    """Returns real files as they are."""
    cameras = [DATA / "euroc" / camera for camera in ("cam0", "cam1")]
    return _Inputs(
        pair=[DATA / "eth3d" / "delivery_area_1s" / name for name in ("im0.png", "im1.png")],
        frames=[camera / "data" / _EUROC_FRAME for camera in cameras],
        sensors=[camera / "sensor.yaml" for camera in cameras],
        photos=[DATA / "eth3d" / "delivery_area_2s" / name for name in ("im0.png", "im1.png")],
        views=[DATA / "satellite" / "reunion" / name for name in ("img_01.tif", "img_02.tif")],
        data_set=DATA / "eth3d",
        model=DATA / "uai2014" / "Segmentation_11.uai",
    )


def _enlarged_sensor(text: str) -> str:
    """Returns the calibration of EuRoC's camera for frames that are `_ENLARGED`."""

    def scaled(found: re.Match[str]) -> str:
        values = _ENLARGED * np.array(found[2].split(","), float)
        if found[1] == "intrinsics":
            values[2:] += (_ENLARGED - 1) / 2  # a pixel's centre moves
        return f"{found[1]}: [{', '.join(f'{value:g}' for value in values)}]"

    return re.sub(r"(resolution|intrinsics): \[(.*)\]", scaled, text)


def _large_inputs(folder: Path) -> _Inputs:
    """Writes larger files, most of them made from real ones."""
    small = _small_inputs()
    pair, frames, sensors = (
        [folder / f"{side}{suffix}" for side in ("left", "right")] for suffix in (".tif", ".png", ".yaml")
    )
    for path, source in zip(pair, sorted((DATA / "no-truth" / "gaofen7").iterdir()), strict=True):
        jobs.write_square(path, iio.imread(source), _LARGE_SIDE)
    for path, source in zip(frames, small.frames, strict=True):
        frame = iio.imread(source)
        cv2.imwrite(str(path), cv2.resize(frame, None, None, _ENLARGED, _ENLARGED, cv2.INTER_CUBIC))
    for path, source in zip(sensors, small.sensors, strict=True):
        path.write_text(_enlarged_sensor(source.read_text()))
    data_set = folder / "scenes"
    for copy in range(5):
        for scene in small.data_set.iterdir():
            shutil.copytree(scene, data_set / f"{scene.name}-{copy}", copy_function=shutil.copyfile)
    views = render(folder / "site", Scene(side=_LARGE_SITE)).images
    photos = [DATA / "no-truth" / "artroom1" / name for name in ("im0.png", "im1.png")]
    return _Inputs(pair, frames, sensors, photos, views, data_set, DATA / "uai2014" / "linkage_14.uai")


def _matches(inputs: _Inputs) -> dict[str, _Job]:
    """Returns the jobs that start from images."""
    pair, frames, sensors, photos, views, data_set, _ = inputs
    calibration = [word for sensor in sensors for word in ("--calibration", sensor)]

    def match(images: Sequence[Path], options: Sequence[object], **named: Any) -> _Job:
        command = ["tilestereo", "match", *images, "out.zarr", *options]
        return _Job(command, lambda: tilestereo.match(*images, "out.zarr", **named))

    return {
        "`match`, `fast`": match(pair, ["--preset", "fast"], preset="fast"),
        "`match`": match(pair, []),
        "`match`, `accurate`": match(pair, ["--preset", "accurate"], preset="accurate"),
        "`match`, in memory": _Job(None, lambda: tilestereo.match(*pair)),
        "`match --dry-run`": match(pair, ["--dry-run"], dry_run=True),
        "`match --window`": match(pair, ["--window", 100, 100, 400, 300], window=(100, 100, 400, 300)),
        "`match --calibration`": match(frames, calibration, calibration=list(sensors)),
        "`match --rectify`": match(photos, ["--rectify"], rectify=True),
        "`dsm`": _Job(["tilestereo", "dsm", *views, "out.zarr"], lambda: tilestereo.dsm(views, "out.zarr")),
        "`batch`": _Job(["tilestereo", "batch", data_set, "out"], lambda: tilestereo.batch(data_set, "out")),
        "`tilestereo-asp`": _Job(["tilestereo-asp", *pair, "out.tif"], None),
        "`tilestereo-middlebury`": _Job(["tilestereo-middlebury", *pair, 64, "out"], None),
    }


def _outputs(inputs: _Inputs, folder: Path) -> dict[str, _Job]:
    """Makes a match and a surface model in a folder, and returns the jobs that start from them."""
    match, model, truth, heights = (folder / name for name in ("m.zarr", "s.zarr", "m.tif", "s.tif"))
    result = tilestereo.match(*inputs.pair, match)
    tilestereo.export(result, truth)
    tilestereo.export(tilestereo.dsm(inputs.views, model), heights)

    def export(store: Path, file: str, options: Sequence[object] = (), **named: Any) -> _Job:
        command = ["tilestereo", "export", store, file, *options]
        return _Job(command, lambda: tilestereo.export(store, file, **named))

    def evaluate(store: Path, file: Path) -> _Job:
        return _Job(["tilestereo", "evaluate", store, file], lambda: tilestereo.evaluate(store, file))

    def report(store: Path) -> _Job:
        return _Job(["tilestereo", "report", store, "out.html"], lambda: tilestereo.report(store, "out.html"))

    depth_options = ["--layer", "depth-mm", "--baseline-unit", "m", *_CAMERA_OPTIONS]
    return {
        "`info`, and `open`": _Job(["tilestereo", "info", match], lambda: tilestereo.open(match)),
        "`export`, GeoTIFF": export(match, "out.tif"),
        "`export`, PFM": export(match, "out.pfm"),
        "`export`, depth as PNG": export(
            match, "out.png", depth_options, layer="depth-mm", baseline_unit="m", **_CAMERAS
        ),
        "`export`, PLY": export(match, "out.ply", _CAMERA_OPTIONS, **_CAMERAS),
        "`evaluate`": evaluate(match, truth),
        "`report`": report(match),
        "`depth()`": _Job(None, lambda: result.depth(**_CAMERAS)),
        "`points()`": _Job(None, lambda: result.points(**_CAMERAS)),
        "`to_xarray().load()`": _Job(None, lambda: result.to_xarray().load()),
        "`export`, hillshade": export(model, "out.tif", ["--layer", "hillshade"], layer="hillshade"),
        "`export`, LAS": export(model, "out.las"),
        "`evaluate`, heights": evaluate(model, heights),
        "`report`, heights": report(model),
    }


def _inference(model: Path) -> dict[str, _Job]:
    """Returns the job on a factor graph."""
    command = ["tilestereo", "infer", model, "--task", "MAR", "--method", "bp"]
    return {"`infer`, BP": _Job(command, lambda: graphs.sum_product(graphs.read_uai(model)))}


def _seconds(work: Callable[[], object] | None, repeats: int) -> float | str:
    """Returns the median time of some runs, each in an empty working folder, or "" without work."""
    if work is None:
        return ""
    times = []
    for _ in range(repeats):
        with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
            times.append(wall_seconds(work))
    return statistics.median(times)


def _cells(job: _Job, repeats: int) -> list[float | str]:
    """Returns the seconds of the command and of the call."""

    def command() -> None:
        assert job.command
        program, *arguments = job.command
        jobs.measure([Path(sys.executable).with_name(str(program)), *arguments])

    return [_seconds(command if job.command else None, repeats), _seconds(job.call, repeats)]


def _column(inputs: _Inputs, repeats: int) -> dict[str, list[float | str]]:
    """Times every job on one size of input."""
    with tempfile.TemporaryDirectory() as folder:
        all_jobs = _matches(inputs) | _outputs(inputs, Path(folder)) | _inference(inputs.model)
        return {name: _cells(job, repeats) for name, job in all_jobs.items()}


def interfaces() -> str:
    """Measures the section "Interfaces"."""
    small = _column(_small_inputs(), _REPEATS)  # whose first runs import and compile
    with tempfile.TemporaryDirectory() as folder:
        large = _column(_large_inputs(Path(folder)), 1)
    inputs = [
        ["a rectified pair", "ETH3D's delivery_area_1s, 0.3 MP", "Gaofen-7's, 16 bits, repeated to 17 MP"],
        ["raw frames", "EuRoC's, 0.4 MP", f"the same, enlarged {_ENLARGED} times to 6 MP"],
        ["two photos", "ETH3D's delivery_area_2s, 0.3 MP", "Middlebury's artroom1, 2 MP"],
        ["satellite images", "Réunion's, 1 MP", "rendered, 9 MP"],
        ["a data set", "ETH3D's 11 pairs", "five copies of them"],
        ["a factor graph", "UAI's Segmentation_11", "UAI's linkage_14"],
    ]
    header = ["job", "small: command", "small: Python", "large: command", "large: Python"]
    return paragraphs(
        prose(f"""
            `make bench-interfaces`. Every job runs with its defaults, so a command may use all cores, and a
            Python call works in the calling thread. A command's seconds are those of its whole process, and a
            call's leave out the imports. On the small input they are medians of {_REPEATS} runs, and on the
            large one those of one run. `evaluate` scores a store against its own export. `Matcher` is under
            [Frames](#frames), and `mrf.solve` under [Volumes](#volumes).
        """),
        table(["input", "small", "large"], inputs),
        table(header, [[name, *small[name], *large[name]] for name in small]),
    )
