"""The time, memory and file size of the exports, the scores and the report, against the match's time."""

import tempfile
from pathlib import Path
from typing import NamedTuple

from benchmarks import jobs
from benchmarks.jobs import COMMAND, MIB
from benchmarks.report import paragraphs, prose, table


class _Output(NamedTuple):
    """A command that takes a store and a file."""

    command: str
    file: str
    options: tuple[object, ...] = ()
    workers: int = 2


class _Cost(NamedTuple):
    """What one output took."""

    seconds: float
    memory: int  # MiB, at the peak of the largest process
    file_size: float  # MiB


_GEOTIFF = "GeoTIFF"
_MATCH = "the match"
_OUTPUTS = {
    "GeoTIFF, without workers": _Output("export", "alone.tif", workers=1),
    _GEOTIFF: _Output("export", "d.tif"),
    "`evaluate`, against that file": _Output("evaluate", "d.tif"),
    "PFM": _Output("export", "d.pfm"),
    "PNG": _Output("export", "d.png"),
    "ASP's three bands": _Output("export", "F.tif", ("--layer", "asp")),
    "coloured PLY": _Output("export", "p.ply", ("--focal", 1000, "--baseline", 0.2)),
    "report": _Output("report", "r.html"),
}


def _cost(measured: jobs.Measured, file_size: int) -> _Cost:
    """Returns a run's figures, with the bytes that it has written or read."""
    return _Cost(
        measured.seconds, max(measured.driver_memory, measured.worker_memory) // MIB, file_size / MIB
    )


def _costs(megapixels: float) -> dict[str, _Cost]:
    """Matches a mosaic, and makes each output of its store once."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        pair = jobs.mosaic(folder, megapixels)
        matched = jobs.match(pair, "--workers", 2)
        costs = {_MATCH: _cost(matched, sum(file.stat().st_size for file in pair.store.rglob("*")))}
        for label, output in _OUTPUTS.items():
            path = folder / output.file
            words = output.command, pair.store, path, *output.options, "--workers", output.workers
            costs[label] = _cost(jobs.measure([*COMMAND, *words]), path.stat().st_size)
            if label != _GEOTIFF:  # which is the next one's truth
                path.unlink()
    return costs


def outputs(small: float = 10, large: float = 100) -> str:
    """Measures the section "Outputs", on mosaics of these two sizes in megapixels."""
    on_small = _costs(small)  # which also compiles the kernels
    on_large = _costs(large)
    figures = "seconds", "memory, MiB", "file, MiB"
    header = ["output", *(f"{size:g} MP: {figure}" for size in (small, large) for figure in figures)]
    share = on_large[_GEOTIFF].seconds / on_large[_MATCH].seconds
    return paragraphs(
        prose("""
            `make bench-scale`. Each command runs once on the store of a default match, at two sizes, with two
            workers. Memory is the peak resident size of the largest process. Seconds are the whole command's,
            the workers' start included.
        """),
        table(header, [[label, *on_small[label], *on_large[label]] for label in on_large]),
        f"At {large:g} MP, the GeoTIFF takes {share:.2f} of the match's time.",
    )
