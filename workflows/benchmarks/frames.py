"""A camera's frames: `Matcher` against OpenCV on one core and on two, and `batch` against `Matcher`."""

import functools
import statistics
import tempfile
from collections.abc import Callable, Sequence
from pathlib import Path

import cv2
import numpy as np

import scenes
import tilestereo
from benchmarks import jobs, peer
from benchmarks.report import paragraphs, prose, table
from benchmarks.timing import pinned, wall_seconds
from tilestereo.arrays import Array

_FRAMES = 100
_WIDTH = 752
_HEIGHT = 480
_LABELS = 64
_RANGE = 0, _LABELS - 1
_TURNS = 3  # that whatever is compared takes, so that a drift in the machine's speed affects all alike
_NOISE = 2  # grey levels

Frames = Sequence[Sequence[Array]]


def _frames(count: int) -> Frames:
    """Returns pairs of uint8 frames, no two alike: Motorcycle in grey, tilting, with noise."""
    scene = scenes.motorcycle()
    scale = _WIDTH / scene.left.shape[1]
    greys = [cv2.cvtColor(view, cv2.COLOR_RGB2GRAY) for view in (scene.left, scene.right)]
    views = np.array([cv2.resize(grey, None, fx=scale, fy=scale) for grey in greys])
    rng = np.random.default_rng(0)
    tops = np.linspace(0, views.shape[1] - _HEIGHT, count).astype(int)
    noisy = (rng.normal(views[:, top : top + _HEIGHT], _NOISE) for top in tops)
    return [list(pair.clip(0, 255).astype(np.uint8)) for pair in noisy]


def _milliseconds(loops: dict[str, Callable[[], object]], frames: int) -> dict[str, float]:
    """Returns each loop's median time for a frame."""
    turns = [{name: wall_seconds(loop) for name, loop in loops.items()} for _ in range(_TURNS)]
    return {name: 1000 * statistics.median(turn[name] for turn in turns) / frames for name in loops}


def _loop(match: Callable[[Array, Array], object], frames: Frames) -> None:
    """Matches every frame."""
    for left, right in frames:
        match(left, right)


def _row(cores: int, frames: Frames, dataset: Path) -> list[object]:
    """Times every way to match the frames on so many cores."""

    def batch() -> None:
        with tempfile.TemporaryDirectory() as folder:
            tilestereo.batch(dataset, folder, _RANGE, "fast")

    def command() -> None:
        with tempfile.TemporaryDirectory() as folder:
            jobs.measure([*jobs.COMMAND, "batch", dataset, folder, "--preset", "fast", "--range", *_RANGE])

    with pinned(cores):
        cv2.setNumThreads(cores)
        matchers: dict[str, Callable[[Array, Array], object]] = {
            "OpenCV": peer.matcher("3WAY", 0, _LABELS, channels=1).compute,
            "match": functools.partial(tilestereo.match, disparity_range=_RANGE, preset="fast"),
            "Matcher": tilestereo.Matcher(_RANGE, "fast", threads=cores).match,
        }
        for match in matchers.values():
            _loop(match, frames[:2])  # imports and compiles
        loops = {name: functools.partial(_loop, match, frames) for name, match in matchers.items()}
        times = _milliseconds({**loops, "batch": batch, "command": command}, len(frames))
    ratios = [
        times["Matcher"] / times["OpenCV"],
        *(times[name] / times["Matcher"] for name in ("batch", "command")),
    ]
    return [cores, *(f"{each:.1f}" for each in times.values()), *ratios]


def frames(count: int = _FRAMES) -> str:
    """Measures the section "Frames"."""
    pairs = _frames(count)
    with tempfile.TemporaryDirectory() as folder:
        for side, views in zip(("left", "right"), zip(*pairs, strict=True), strict=True):
            Path(folder, side).mkdir()
            for number, view in enumerate(views):
                cv2.imwrite(f"{folder}/{side}/{number:03}.png", view)
        rows = [_row(cores, pairs, Path(folder)) for cores in (1, 2)]
    times = ["SGBM 3WAY", "`match`", "`Matcher`", "`tilestereo.batch`", "the command `batch`"]
    ratios = ["`Matcher` / SGBM", "`tilestereo.batch` / `Matcher`", "the command / `Matcher`"]
    return paragraphs(
        prose(f"""
            `make bench-frames`. {count} different grey frames of {_WIDTH} x {_HEIGHT} px are matched with
            `fast` and {_LABELS} labels. OpenCV and `Matcher` have a thread for each core, and the command a
            worker; `match` and `tilestereo.batch` work in the calling thread. A batch reads PNG files and
            writes a store for each frame, and the command's time includes its start. Times are milliseconds
            a frame, and medians of {_TURNS} turns.
        """),
        table(["cores", *times, *ratios], rows),
    )
