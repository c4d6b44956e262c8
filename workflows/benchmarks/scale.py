"""How time and memory grow with the image, the workers, the file's layout and exact rounds."""

import re
import shutil
import tempfile
from pathlib import Path

from benchmarks import jobs
from benchmarks.jobs import COMMAND, MIB, Measured
from benchmarks.report import bars, prose, table

_HEADER = ["job", "seconds", "driver, MiB", "largest worker, MiB", "all processes, MiB"]


def _row(name: str, measured: Measured) -> tuple[object, ...]:
    memory = measured.driver, measured.worker, measured.together
    return name, f"{measured.seconds:.1f}", *(size // MIB or "" for size in memory)


def _match(pair: list[Path], workers: int = 2, *options: str) -> Measured:
    shutil.rmtree(jobs.store_of(pair), ignore_errors=True)
    return jobs.match(pair, "--workers", workers, "--memory", "1GiB", *options)


def _evaluate(pair: list[Path]) -> tuple[Measured, Measured]:
    """The store's export, and the store scored against that."""
    store = jobs.store_of(pair)
    file = store.with_name(f"{store.stem}-disparity.tif")
    return jobs.measure([*COMMAND, "export", store, file]), jobs.measure([*COMMAND, "evaluate", store, file])


def scale() -> str:
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        small, large, striped = (
            jobs.mosaic(folder, 10),
            jobs.mosaic(folder, 100),
            jobs.mosaic(folder, 100, tiled=False),
        )
        _match(small)  # compiles
        runs = {"10 MP": _match(small), "100 MP": _match(large), "100 MP, striped": _match(striped)}
        runs |= {
            "100 MP, one worker": _match(large, 1),
            "100 MP, exact": _match(large, 2, "--rounds", "exact"),
        }
        _match(jobs.mosaic(folder, 0.1), 1, "--preset", "accurate")  # compiles
        for preset in "fast", "accurate":
            runs[f"10 MP, `{preset}`"] = _match(small, 2, "--preset", preset)
        runs |= {"`evaluate`, 10 MP": _evaluate(small)[1], "`evaluate`, 100 MP": _evaluate(large)[1]}
    base, tenth = runs["100 MP"], runs["10 MP"]
    projected = re.findall(r"memory (\d+)MiB", base.stderr)[0]
    return "\n\n".join([
        prose(f"""
            `make bench-scale`. The command on deflated TIFF mosaics of the timing pair: 128 labels,
            `--memory 1GiB`, tiled and with two workers unless stated, one run each. Memory is each
            process's peak resident size, and "all processes" the sum of those peaks. The plan projected
            {projected} MiB for a worker.
        """),
        table(_HEADER, (_row(name, measured) for name, measured in runs.items())),
        bars([
            ("100 MP / 10 MP: time", base.seconds / tenth.seconds, 11),
            ("100 MP / 10 MP: peak memory", base.together / tenth.together, 1.15),
            ("100 MP: all processes, GiB", base.together / 2**30, 2.5),
            ("the largest worker of any run, MiB", max(run.worker for run in runs.values()) / MIB, 1024),
            ("two workers / one: time", base.seconds / runs["100 MP, one worker"].seconds, 0.6),
            ("striped / tiled: time", runs["100 MP, striped"].seconds / base.seconds, 1.25),
            ("exact / default rounds: time", runs["100 MP, exact"].seconds / base.seconds, 3),
        ]),
    ])  # fmt: skip


def gigapixel() -> str:
    with tempfile.TemporaryDirectory() as folder:
        pair = jobs.mosaic(Path(folder), 1000)
        runs = {"1000 MP": _match(pair)}
        runs["`export` to .tif"], runs["`evaluate`"] = _evaluate(pair)
    return "\n\n".join([
        prose("`make bench-gigapixel`. As under Scale, at 31,623 px a side. It needs 30 GB of disk."),
        table(_HEADER, (_row(name, measured) for name, measured in runs.items())),
        bars([("all processes, GiB", runs["1000 MP"].together / 2**30, 2.5)]),
    ])  # fmt: skip
