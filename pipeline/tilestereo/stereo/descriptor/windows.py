"""What tasks read of the learned matcher: windows of the descriptors in scratch, and the weights."""

import numpy as np

from tilestereo.arrays import Array
from tilestereo.grid import Box
from tilestereo.stereo.descriptor import given
from tilestereo.stereo.descriptor.weights import SHIPPED, Weights, from_bytes
from tilestereo.stereo.job import Job
from tilestereo.stereo.plan import MatchPlan, View, chunk_grid
from tilestereo.stereo.units import NO_DESCRIPTOR
from tilestereo.storage.patches import expect_rims, read_patches, tile_key

LAYER = "descriptor"
DESCRIPTOR_BYTES = 4

_last_weights: dict[str | None, Weights] = {}  # by `MatchPlan.weights`


def folder_of(view: View) -> str:
    """Returns the folder in scratch of a view's descriptors, which is also the name of their stage."""
    return f"describe-{view}"


def chunk_key(plan: MatchPlan, view: View, chunk: int) -> str:
    """Returns the key of one chunk's descriptors."""
    return tile_key(folder_of(view), chunk_grid(plan, view), chunk)


def read_descriptors(job: Job, view: View, box: Box) -> Array:
    """Returns a window of a view's descriptors, in the rows of `read_grey`.

    They are uint32, and NO_DESCRIPTOR outside the image and where it has no data.
    """
    grid = chunk_grid(job.plan, view)
    cores = {chunk_key(job.plan, view, chunk): grid.core(chunk) for chunk in grid.touching(box)}
    expect_rims(job.scratch, cores, box, DESCRIPTOR_BYTES)
    return read_patches(job.scratch, cores, LAYER, box, grid.image, np.uint32, NO_DESCRIPTOR)


def weights_of(job: Job) -> Weights:
    """Returns the weights of a match. A process keeps the last ones that it has read."""
    digest = job.plan.weights
    weights = _last_weights.get(digest)
    if weights is None:
        weights = from_bytes(given.content_in(job.scratch) if digest else SHIPPED.read_bytes())
        _last_weights.clear()
        _last_weights[digest] = weights
    return weights
