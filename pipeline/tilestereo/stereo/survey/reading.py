"""Reads the images for the coarse match and the tie points: with narrow gaps in their data bridged."""

from tilestereo.arrays import Array
from tilestereo.grid import Box
from tilestereo.stereo.ingest import windows
from tilestereo.stereo.ingest.image_copy import copy_of
from tilestereo.stereo.ingest.narrow_gaps import bridged, has_gaps
from tilestereo.stereo.job import Job
from tilestereo.stereo.plan import View


def _bridged(grey: Array, box: Box, image: Box) -> Array:
    """Returns a box of an image with its narrow gaps bridged. Most have none but what lies outside it."""
    return bridged(grey) if has_gaps(grey[box.clipped(image).within(box)]) else grey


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
