"""The time and memory of `dsm` on large rendered pairs, against those of `match` on as many pixels.

Usage, for other sizes than the page's: python -m benchmarks.dsm.scale SIDE...
"""

import contextlib
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np

from benchmarks import jobs
from benchmarks.dsm.seams import seams
from benchmarks.jobs import COMMAND, MIB, Measured
from benchmarks.report import paragraphs, prose, table
from rendered import Scene, render, render_rectified
from rendered.score import score

SIDES = 6000, 20_000  # px

_OPTIONS = "--workers", 2, "--memory", "1GiB"
_WARM_UP_SIDE = 400
_SCORED_A_SIDE = 1000  # cells


@contextlib.contextmanager
def _inputs_folder() -> Iterator[Path]:
    """Yields the folder that TILESTEREO_RENDERED names, whose images are kept, or else a temporary one."""
    with tempfile.TemporaryDirectory() as temporary:
        yield Path(os.environ.get("TILESTEREO_RENDERED") or temporary)


def _run(command: str, images: Sequence[Path]) -> tuple[Path, Measured]:
    """Runs `dsm` or `match` into a new store beside its images, so that no removal is timed."""
    store = images[0].with_name(f"{command}.zarr")
    shutil.rmtree(store, ignore_errors=True)
    return store, jobs.measure([*COMMAND, command, *images, store, *_OPTIONS])


def _costs(run: Measured) -> list[object]:
    """Returns a run's cells of the first table."""
    return [
        f"{run.seconds:.1f}",
        f"{run.cpu_seconds:.1f}",
        run.driver_memory // MIB,
        run.worker_memory // MIB,
    ]


def _measure(folder: Path, side: int) -> tuple[list[list[object]], list[object]]:
    """Returns one size's rows of the first table, and its row of the second."""
    scene = Scene(side=side)
    site = render(folder / str(side), scene)
    _, matched = _run("match", render_rectified(site.folder, scene))
    store, modelled = _run("dsm", site.images)
    costs = [
        [f"`match`, {side:,} px", *_costs(matched), ""],
        [f"`dsm`, {side:,} px", *_costs(modelled), modelled.seconds / matched.seconds],
    ]
    found = score(site, store, step=max(side // _SCORED_A_SIDE, 1))
    offset = float(np.abs(found.offset).max() / scene.ground_sample)
    return costs, [f"{side:,}", *seams(site, store), found.clear.right, f"{offset:.3f}"]


def large_surface_models(sides: Sequence[int] = SIDES) -> str:
    """Measures the section "Large surface models"."""
    with _inputs_folder() as folder:
        small = Scene(side=_WARM_UP_SIDE)  # compiles the kernels
        _run("dsm", render(folder / str(small.side), small).images)
        _run("match", render_rectified(folder / str(small.side), small))
        costs, results = zip(*(_measure(folder, side) for side in sides), strict=True)
    return paragraphs(
        prose("""
            `make bench-dsm`. Each command runs once, with two workers, `--memory 1GiB` and no other option.
            `dsm` gets a [rendered pair](../design/development.md#the-rendered-scene) with 0.5 m pixels, over
            mountains about 400 m high. `match` gets a rectified pair of the same size, rendered from the same
            ground with the same disparities. Memory is each process's peak resident size.
        """),
        table(
            ["job", "seconds", "CPU seconds", "driver, MiB", "largest worker, MiB", "time / `match`'s"],
            [row for rows in costs for row in rows],
        ),
        prose("""
            A seam is measured by the difference between the model's hillshade and the true one, as a mean
            along lines that run beside the borders. The figure is the worst line within three cells of the
            borders, over the median line within 24, so 1 is no seam. The matcher's tiles are followed onto
            the map. The other columns are as for the rendered scenes [above](#surface-models), on a lattice
            of a million cells.
        """),
        table(
            ["side, px", "seam at chunks", "seam at tiles", "within 1 m, %", "largest offset, cells"], results
        ),
    )


if __name__ == "__main__":
    print(large_surface_models([int(side) for side in sys.argv[1:]]))
