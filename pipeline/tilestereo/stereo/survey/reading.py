"""Reads the images for the coarse match and the tie points: with narrow gaps in their data bridged.

Their windows are wide, and count only if they are whole. So stripes, dead pixels or a speckled mask
would else hide all the ground between them. The solve reads no such invented pixel.
"""

import numpy as np

from tilestereo.arrays import Array
from tilestereo.grid import Box
from tilestereo.stereo.ingest import windows
from tilestereo.stereo.ingest.image_copy import copy_of
from tilestereo.stereo.job import Job
from tilestereo.stereo.plan import View
from tilestereo.stereo.survey import tuning
from tilestereo.stereo.units import NO_DATA


def _bridged(grey: Array, box: Box, image: Box) -> Array:
    """Returns a box of an image with its narrow gaps bridged. It may change `grey`."""
    from tilestereo.stereo.survey.kernels.bridging import bridge  # the driver can do without kernels

    inside = box.clipped(image)
    if inside.area and grey[inside.within(box)].min() == NO_DATA:
        grey = np.ascontiguousarray(grey)
        bridge(grey, tuning.WIDEST_BRIDGE)
    return grey


def read_stored(job: Job, view: View, box: Box) -> Array:
    """Returns a window of the grey, with any vertical offset still in it."""
    return _bridged(windows.read_copy(job, view, box), box, Box(0, 0, *job.plan.shapes[view]))


def read_small(job: Job, view: View, box: Box, offsets: Array | None = None) -> Array:
    """Returns a window of the grey that is reduced by `plan.factors`.

    Args:
        job: The run.
        view: The image to read.
        box: The window, in reduced pixels.
        offsets: A grid of vertical offsets to take out, in full-size pixels.
    """
    copy = copy_of(job.plan, view)
    image = copy.units.image.reduced(copy.factors)

    def read(part: Box) -> Array:
        return _bridged(copy.read_small(job.scratch, part), part, image)

    if offsets is None:
        return read(box)
    return windows.align_rows(read, box, offsets / copy.factors[0], image.shape)
