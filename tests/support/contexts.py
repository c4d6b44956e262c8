"""Made contexts of the refinement network, and the candidates and channels that follow from them."""

from typing import NamedTuple

import numpy as np

from tilestereo.mrf.units import SUBPIXEL
from tilestereo.nets.reference import from_planes
from tilestereo.nets.schedule import STRIP
from tilestereo.stereo.flags import Flag
from tilestereo.stereo.refine.learned import layout
from tilestereo.stereo.refine.learned.candidates import Candidates
from tilestereo.stereo.refine.learned.context import MARGIN, NOWHERE, Context, Left, Right
from tilestereo.stereo.units import NO_DATA, NO_DESCRIPTOR

AREA = np.s_[MARGIN:-MARGIN, MARGIN:-MARGIN]


def _view(rng, shape, level):
    """Returns the disparity, grey and descriptors of patches around `level` px, some without data."""
    rows, columns = np.indices(shape)
    patch = rows // 23, (columns + rows // 3) // 70
    depths = rng.uniform(-9, 9, shape)[patch]
    disparity = SUBPIXEL * (level + depths + 0.05 * columns - 0.03 * rows + rng.normal(0, 0.15, shape))
    grey = rng.uniform(200, 3800, shape)[patch] + rng.normal(0, 60, shape)
    is_absent = (rng.random(shape) < 0.03) | (rng.random(shape) < 0.1)[rows // 9, columns // 11]
    descriptors = np.bitwise_and.reduce(rng.integers(0, 2**32, (2, *shape), np.uint32))
    return (
        np.where(is_absent, NOWHERE, disparity).astype(np.int32),
        np.where(is_absent, NO_DATA, grey.clip(1)).astype(np.uint16),
        np.where(is_absent, np.uint32(NO_DESCRIPTOR), descriptors),
    )


def random_context(seed, height, width, level=0):
    """Returns the context of an area with disparities around `level` px. Its first columns miss RIGHT."""
    rng = np.random.default_rng(seed)
    shape = height + 2 * MARGIN, width + 2 * MARGIN
    filtered, grey, descriptors = _view(rng, shape, level)
    is_absent = grey == NO_DATA
    is_flagged = rng.random(shape) < np.linspace(1.4, 0.3, shape[1])  # far from any trusted pixel at first
    flags = np.where(is_absent, Flag.NO_DATA.value, is_flagged * rng.choice([2, 4, 8, 32], shape))
    flags |= ~is_absent * rng.choice([0, Flag.NO_TEXTURE.value], shape)
    margin, support = (rng.random((2, *shape)) ** 2 * 256).astype(np.uint8)
    solved = np.where(is_absent, NOWHERE, filtered + rng.integers(-300, 300, shape)).astype(np.int32)
    left = Left(filtered, grey, descriptors, margin, support, flags.astype(np.uint8))
    return Context(left, solved, Right(*_view(rng, (shape[0], width - 5), level)), level - MARGIN)


class Inputs(NamedTuple):
    """What the network gets over a whole area."""

    offsets: np.ndarray  # (CANDIDATES, height, width)
    channels: np.ndarray  # (4 * GROUPS, height, width)

    def group(self, number):
        return self.channels[4 * number : 4 * number + 4]


def inputs_of(context):
    """Returns what the kernels write for a context."""
    candidates = Candidates(context)
    height, width = candidates.shape
    offsets = np.empty((height, layout.CANDIDATES, width), np.int32)
    planes = np.empty((layout.GROUPS, STRIP, width + 3), np.uint32)
    strips = []
    for top in range(0, height, STRIP):
        candidates.write(top, offsets[top : top + STRIP], planes)
        strips.append(from_planes(planes[:, :, :width]))
    return Inputs(offsets.transpose(1, 0, 2), np.hstack(strips))
