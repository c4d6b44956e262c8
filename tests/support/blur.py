"""A pipeline that is not stereo: it makes noise in tiles, and blurs it into a store.

As a program it takes the store and a folder of signals. Each blurred chunk leaves a file there, named by its
number. While the file `hold` exists, chunks after the first third wait, and their workers leave their ids.
"""

import functools
import os
import sys
import time
import uuid
from pathlib import Path

import numpy as np
from scipy.ndimage import uniform_filter

from tilestereo.grid import Box, Grid
from tilestereo.runtime.backends import RunOptions
from tilestereo.runtime.call import run_pipeline
from tilestereo.runtime.output import Chunk, OutputStage
from tilestereo.runtime.pipeline import Pipeline
from tilestereo.runtime.plan import RunPlan
from tilestereo.runtime.resources import Resources
from tilestereo.runtime.stage import Need, Stage
from tilestereo.storage.patches import patch_name, read_patches, tile_key
from tilestereo.storage.store.layers import Layer

SHAPE = 200, 300
CHUNKS = Grid(SHAPE, (50, 50))
RADIUS = 4


def noise(box):
    """Returns float64 values that depend on the place alone."""
    y, x = np.mgrid[box.slices]
    return (y * 7919 + x * 104_729) ** 2 % 1009 / 1


def blurred(values):
    """Returns the mean over a square, with zeros beyond the border."""
    return uniform_filter(values, 2 * RADIUS + 1, mode="constant")


def _write_noise(scratch, grid, tile):
    core = grid.core(tile)
    scratch.write(tile_key("noise", grid, tile), {patch_name("noise", core): noise(core)})


def _blur_chunk(scratch, noise_grid, signals, chunk):
    # By count and not by number, since chunks become ready in any order.
    while (signals / "hold").exists() and len(list(signals.glob("blurred-*"))) >= len(CHUNKS) // 3:
        (signals / f"waiting-{os.getpid()}").touch()
        time.sleep(0.02)
    window = CHUNKS.core(chunk).grown(RADIUS, RADIUS)
    keys = [tile_key("noise", noise_grid, tile) for tile in noise_grid.touching(window)]
    values = read_patches(scratch, keys, "noise", window, Box(0, 0, *SHAPE), float, outside=0)
    (signals / f"blurred-{chunk}-{uuid.uuid4().hex}").touch()
    return Chunk({"blurred": blurred(values)[RADIUS:-RADIUS, RADIUS:-RADIUS]}, counts=[1])


class NoiseStage(Stage):
    """Leaves noise in scratch."""

    def task(self, storage):
        return functools.partial(_write_noise, storage.scratch, self.grid)

    def resources(self):
        return Resources(32 * self.grid.core(0).area, scratch_bytes=8 * self.grid.image.area)


class BlurStage(OutputStage):
    """Blurs each chunk as soon as the noise around it is there."""

    layers = (Layer("blurred", "float32", np.nan),)

    def __init__(self, source, signals):
        super().__init__("blur", CHUNKS)
        self.source = source
        self.signals = signals

    def needs(self, tile):
        return [Need(self.source, self.grid.window(tile, (RADIUS, RADIUS)))]

    def task(self, storage):
        return functools.partial(_blur_chunk, storage.scratch, self.source.grid, self.signals)

    def task_memory(self):
        return 32 * self.grid.core(0).grown(RADIUS, RADIUS).area


class BlurPipeline(Pipeline):
    """The two stages, on grids that differ."""

    def __init__(self, signals):
        self.signals = signals

    def draft(self):
        return RunPlan(kind="blur", shape=SHAPE, tile=64)

    def stages(self, plan):
        source = NoiseStage("noise", plan.grid)
        return [source, BlurStage(source, self.signals)]

    def record(self, plan, stages):
        return {"chunks": stages[1].counts[0]}


if __name__ == "__main__":
    run_pipeline(BlurPipeline(Path(sys.argv[2])), RunOptions(workers=2), sys.argv[1], progress=True)
    assert not [name for name in sys.modules if name.startswith(("tilestereo.stereo", "tilestereo.settings"))]
