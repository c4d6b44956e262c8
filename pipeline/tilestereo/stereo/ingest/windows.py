"""Reads windows of the copy of the images that ingest leaves in scratch.

A window may reach outside its image, where it has no data. Grey is uint16, with NO_DATA for no data.
"""

import functools
from collections.abc import Callable

import numpy as np

from tilestereo.arrays import Array
from tilestereo.grid import Box
from tilestereo.stereo.ingest import radiometry
from tilestereo.stereo.ingest.image_copy import copy_of
from tilestereo.stereo.ingest.pieces import CHROMA_LAYERS
from tilestereo.stereo.job import Job
from tilestereo.stereo.plan import View


def align_rows(read: Callable[[Box], Array], box: Box, offsets: Array, shape: tuple[int, int]) -> Array:
    """Calls `resample.align_rows`, whose import loads Numba, which the driver can do without."""
    from tilestereo.stereo.ingest import resample

    return resample.align_rows(read, box, offsets, shape)


def read_copy(job: Job, view: View, box: Box, layer: str = "grey", step: int = 1) -> Array:
    """Returns every `step`-th row of a window of one layer as it is stored, with any vertical offset."""
    return copy_of(job.plan, view).read(job.scratch, box, layer, step)


def _read_aligned(job: Job, view: View, box: Box, layer: str, step: int = 1) -> Array:
    """Returns every `step`-th row of a window of one layer, with RIGHT's vertical offset taken out."""
    read = functools.partial(read_copy, job, view, layer=layer)
    offsets = job.plan.applied_offsets if view == "right" else None
    if offsets is None:
        return read(box, step=step)
    return align_rows(read, box, np.array(offsets), job.plan.shapes[view])[::step]


def read_grey(job: Job, view: View, box: Box, step: int = 1) -> Array:
    """Returns every `step`-th row of a window of the grey as it is matched: in line with LEFT's rows."""
    return _read_aligned(job, view, box, "grey", step)


def read_chroma(job: Job, view: View, box: Box) -> Array:
    """Returns int16 (2, height, width): red and blue less the grey, on the scale and rows of `read_grey`.

    It is zero where there is no data. It is zero throughout unless the planes use colour and both views have
    some.
    """
    if not job.plan.image_stats[view].colour:
        return np.zeros((len(CHROMA_LAYERS), *box.shape), np.int16)
    layers = (_read_aligned(job, view, box, layer) for layer in CHROMA_LAYERS)
    return np.stack([radiometry.signed_chroma(levels) for levels in layers])
