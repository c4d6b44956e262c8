"""A store's scores against ground truth."""

import contextlib
from pathlib import Path
from typing import Any

import numpy as np

from tilestereo.errors import InputError
from tilestereo.metrics import Tally
from tilestereo.outputs.whole import WholeStore
from tilestereo.storage.truth import open_raster, open_truth


def evaluate(
    store: Path, truth: Path, mask: Path | None = None, divisor: float | None = None
) -> dict[str, Any]:
    if divisor is not None and not 0 < divisor < np.inf:
        raise InputError(f"the divisor must be a positive number, not {divisor:g}")
    whole, tally = WholeStore(store), Tally()
    grid = whole.grid
    with contextlib.ExitStack() as files:
        read_truth = files.enter_context(open_truth(truth, grid.shape, divisor))
        read_mask = files.enter_context(open_raster(mask, grid.shape)) if mask else None
        if read_mask:  # white may be 1, 255 or 65535, and Middlebury's grey means occluded
            white = max(
                np.nanmax(read_mask(*grid.core(chunk).slices), initial=0) for chunk in range(len(grid))
            )
            if not white:
                raise InputError(f"the mask {mask} is black all over, so there is nothing to score")
        for window, disparity in whole.disparity():
            tally.add(disparity, read_truth(*window), read_mask(*window) == white if read_mask else None)
    if not tally.pixels:
        raise InputError(
            f"{truth} has no known disparity{' inside the mask' * bool(mask)}, so there is nothing to score"
        )
    return {"mask": str(mask) if mask else "all pixels with truth", **tally.scores()}
