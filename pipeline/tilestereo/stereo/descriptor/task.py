"""The descriptors of one chunk: reads its grey, describes it, and leaves the pieces in scratch."""

import numpy as np

from tilestereo.stereo.descriptor.windows import LAYER, chunk_key, weights_of
from tilestereo.stereo.ingest.pieces import WINDOW_CUTS, boxes_of_pieces, cut_into_pieces, has_data
from tilestereo.stereo.ingest.windows import read_grey
from tilestereo.stereo.job import Job
from tilestereo.stereo.plan import View, chunk_grid
from tilestereo.stereo.units import DESCRIPTOR_REACH, NO_DESCRIPTOR
from tilestereo.storage.patches import patch_name, rims_first

_EMPTY_PATCH = np.full((1, 1), NO_DESCRIPTOR, np.uint32)


def describe_chunk(job: Job, view: View, chunk: int) -> None:
    """Writes a chunk's descriptors, unless they are there. A piece without data becomes one pixel."""
    from tilestereo.stereo.descriptor.describe import describe  # a kernel, which the driver can do without

    key = chunk_key(job.plan, view, chunk)
    if job.scratch.is_left_over(key):
        return
    core = chunk_grid(job.plan, view).core(chunk)
    window = core.grown(DESCRIPTOR_REACH, DESCRIPTOR_REACH)
    grey = read_grey(job, view, window)
    pieces = boxes_of_pieces(core, WINDOW_CUTS)
    with_data = [piece for piece in pieces if has_data(grey[piece.within(window)])]
    patches = {patch_name(LAYER, piece): _EMPTY_PATCH for piece in pieces}
    # A full chunk is described at once, since the halos of its pieces overlap.
    for part in [core] if with_data == pieces else with_data:
        with_halo = part.grown(DESCRIPTOR_REACH, DESCRIPTOR_REACH)
        descriptors = describe(grey[with_halo.within(window)], weights_of(job).descriptor)
        patches |= cut_into_pieces(LAYER, descriptors, part, WINDOW_CUTS)
    job.scratch.write(key, rims_first(patches, core))
