"""How time and memory grow with the image, and change with the workers, the file's layout and the rounds."""

import re
import shutil
import tempfile
from collections.abc import Mapping
from pathlib import Path

from benchmarks import jobs
from benchmarks.jobs import COMMAND, MIB, Measured, Mosaic
from benchmarks.report import paragraphs, prose, table


def _table(runs: Mapping[str, Measured]) -> str:
    """Returns the time and memory of some named runs. A command without workers has an empty cell."""
    rows = [
        [
            name,
            f"{run.seconds:.1f}",
            run.driver_memory // MIB,
            run.worker_memory // MIB or "",
            run.total_memory // MIB,
        ]
        for name, run in runs.items()
    ]
    return table(["job", "seconds", "driver, MiB", "largest worker, MiB", "all processes, MiB"], rows)


def _match(pair: Mosaic, *options: str, workers: int = 2) -> Measured:
    """Matches a mosaic into a new store, so that removing an earlier one is not timed."""
    shutil.rmtree(pair.store, ignore_errors=True)
    return jobs.match(pair, "--workers", workers, "--memory", "1GiB", *options)


def _exported_file(pair: Mosaic) -> Path:
    """Returns where `_export` puts the disparity of a mosaic."""
    return pair.store.with_name(f"{pair.store.stem}-disparity.tif")


def _export(pair: Mosaic) -> Measured:
    """Exports the disparity in a mosaic's store as TIFF."""
    return jobs.measure([*COMMAND, "export", pair.store, _exported_file(pair)])


def _evaluate(pair: Mosaic) -> Measured:
    """Scores a mosaic's store against the file that `_export` has written, since it has no truth."""
    return jobs.measure([*COMMAND, "evaluate", pair.store, _exported_file(pair)])


def scale() -> str:
    """Measures the section "Scale"."""
    runs = {}
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        small = jobs.mosaic(folder, 10)
        large = jobs.mosaic(folder, 100)
        striped = jobs.mosaic(folder, 100, tiled=False)
        _match(small)  # compiles the kernels
        runs["10 MP"] = _match(small)
        runs["100 MP"] = _match(large)
        runs["100 MP, striped"] = _match(striped)
        runs["100 MP, one worker"] = _match(large, workers=1)
        runs["100 MP, exact"] = _match(large, "--rounds", "exact")
        _match(jobs.mosaic(folder, 0.1), "--preset", "accurate", workers=1)  # compiles those of the planes
        runs["10 MP, `fast`"] = _match(small, "--preset", "fast")
        runs["10 MP, `accurate`"] = _match(small, "--preset", "accurate")
        _export(small)
        runs["`evaluate`, 10 MP"] = _evaluate(small)
        _export(large)
        runs["`evaluate`, 100 MP"] = _evaluate(large)
    two_by_one = runs["100 MP"].seconds / runs["100 MP, one worker"].seconds
    projected = re.findall(r"memory (\d+)MiB", runs["100 MP"].stderr)[0]
    return paragraphs(
        prose(f"""
            `make bench-scale`. The command runs once on each deflated TIFF mosaic of the
            [timing pair](#presets), with 128 labels and `--memory 1GiB`. The files are tiled and there are
            two workers, unless the row says otherwise. Memory is each process's peak resident size, and "all
            processes" is the sum of those peaks. The plan projected {projected} MiB for a worker.
        """),
        _table(runs),
        f"At 100 MP, two workers take {two_by_one:.2f} of the time of one.",
    )


def gigapixel() -> str:
    """Measures the section "Gigapixel"."""
    runs = {}
    with tempfile.TemporaryDirectory() as folder:
        _match(jobs.mosaic(Path(folder), 10))  # compiles the kernels
        runs["100 MP"] = _match(jobs.mosaic(Path(folder), 100))
        pair = jobs.mosaic(Path(folder), 1000)
        runs["1000 MP"] = _match(pair)
        runs["`export` to .tif"] = _export(pair)
        runs["`evaluate`"] = _evaluate(pair)
    slowdown = runs["1000 MP"].seconds / (10 * runs["100 MP"].seconds)
    return paragraphs(
        prose("""
            `make bench-gigapixel`. The method is that of [Scale](#scale), at 31,623 px a side. It needs 35 GB
            of disk.
        """),
        _table(runs),
        f"A pixel of the match takes {slowdown:.2f} times as long at 1000 MP as at 100 MP.",
    )
