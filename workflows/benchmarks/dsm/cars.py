"""The peer for surface models: CNES's CARS, with its defaults, in one process."""

import json
import os
import warnings
from collections.abc import Sequence
from pathlib import Path

import numpy as np
import rasterio
from rasterio.errors import NotGeoreferencedWarning

from benchmarks import jobs

# It has an environment of its own, since it pins packages that ours shares.
COMMAND = Path(
    os.environ.get("TILESTEREO_CARS") or Path(__file__).resolve().parents[3] / ".venv-cars/bin/cars"
)
CELL = 0.5  # m

_LUMA = 0.299, 0.587, 0.114


def version() -> str:
    """Returns CARS's version. Raises FileNotFoundError if it is not installed."""
    if not COMMAND.is_file():
        raise FileNotFoundError(f"{COMMAND} does not exist: run `make bench-dsm`, or set TILESTEREO_CARS")
    return jobs.measure([COMMAND, "--version"]).stdout.split()[-1]


def grey_copy(image: Path, folder: Path) -> Path:
    """Writes a colour image's luma with its RPC and its tags, since CARS would match only the first band."""
    copy = folder / image.name
    with (
        warnings.catch_warnings(action="ignore", category=NotGeoreferencedWarning),
        rasterio.open(image) as colour,
    ):
        grey = np.tensordot(_LUMA, colour.read(), 1).astype(np.float32)
        profile = {"height": colour.height, "width": colour.width, "count": 1, "dtype": "float32"}
        with rasterio.open(copy, "w", "GTiff", rpcs=colour.rpcs, **profile) as file:
            file.update_tags(**colour.tags())
            file.write(grey, 1)
    return copy


def surface_model(images: Sequence[Path], folder: Path) -> tuple[Path, jobs.Measured]:
    """Runs CARS in a new folder. Returns its GeoTIFF of heights above the ellipsoid, and what it took."""
    folder.mkdir()
    sensors = {f"view{number}": {"image": str(image.absolute())} for number, image in enumerate(images, 1)}
    configuration = {
        "input": {"sensors": sensors},
        "orchestrator": {"mode": "sequential"},
        "output": {"directory": "out", "resolution": CELL, "geoid": False},
    }
    (folder / "cars.json").write_text(json.dumps(configuration))
    measured = jobs.measure([COMMAND, "--logtype", "plain", "cars.json"], cwd=folder)
    return folder / "out" / "dsm" / "dsm.tif", measured
