"""How long `--dry-run` and `--window` take beside the whole run, and how good the estimate is."""

import re
import tempfile
from pathlib import Path

from benchmarks import jobs
from benchmarks.report import paragraphs, prose, table

_MEGAPIXELS = 100
_WINDOW = 1000, 1000, 800, 600
_JOBS = {
    "`balanced`": ["--range", *jobs.TIMING_RANGE],
    "`balanced`, no range": [],
    "`fast`": ["--preset", "fast", "--range", *jobs.TIMING_RANGE],
}


def _row(pair: jobs.Mosaic, name: str) -> list[object]:
    """Times the dry run, the window and the whole run of one of `_JOBS`."""
    command = [*jobs.COMMAND, "match", *pair, pair.store, "--overwrite", *_JOBS[name]]
    jobs.measure([*command, "--dry-run"])  # compiles the kernels
    dry = jobs.measure([*command, "--dry-run"])
    (estimate,) = map(float, re.findall(r"time: about ([\d.]+) s", dry.stdout))
    window = jobs.measure([*command, "--window", *_WINDOW]).seconds
    whole = jobs.measure(command).seconds
    return [name, whole, dry.seconds, estimate, window, dry.seconds / whole, estimate / whole]


def dry_run(megapixels: float = _MEGAPIXELS) -> str:
    """Measures the section "Dry run"."""
    with tempfile.TemporaryDirectory() as folder:
        pair = jobs.mosaic(Path(folder), megapixels)
        rows = [_row(pair, name) for name in _JOBS]
    header = [
        "job",
        "the run",
        "`--dry-run`",
        "its estimate",
        "`--window`",
        "dry run / run",
        "estimate / run",
    ]
    return paragraphs(
        prose(f"""
            `make bench-frames`. The command matches a tiled TIFF mosaic of {megapixels:g} MP on all cores.
            The window is {_WINDOW[2]} x {_WINDOW[3]} px. Times are the seconds of whole processes.
        """),
        table(header, rows),
    )
