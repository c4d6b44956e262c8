"""What the refinement network reads and gives, and how far it sees. The weights are trained for all of it.

The driver imports this module, so it must not import Numba.
"""

from tilestereo.grid import Box
from tilestereo.mrf.units import SUBPIXEL

# The candidates. Each is held as its offset from the filtered disparity, which is the first.
FILTERED = 0
SOLVED = 1
TRUSTED = 2  # four: the nearest trusted match to the left, to the right, above and below
BEYOND = 6  # four: in the same directions, the surface beyond the nearest edge in depth
NARROW_PLANE = 10
WIDE_PLANE = 11
CANDIDATES = 12
DIRECTIONS = 4

# The groups of four input channels. The first CANDIDATES have one candidate each.
SOURCES = (
    12  # four, one for each direction: how far away its two candidates lie, and how unlike their grey is
)
MATCH = 16  # the margin, the support, the check, and the presence of data
IMAGE = 17  # LEFT's gradients and curvature, and what its gradient says about the fraction
SURFACE = 18  # the slopes of the filtered disparity, and the costs one pixel to each side of it
CONTEXT = 19  # how well the planes fit, the brightness, and the signed difference between the views
GROUPS = 20

# The outputs, after a score for each candidate.
RESIDUAL = 12
CONFIDENCE = 13
OUTPUTS = 16
SCORE_UNIT = 1 / 8  # of a byte, in log odds
RESIDUAL_UNIT = 1 / SUBPIXEL  # px
CONFIDENCE_UNIT = 1 / 16  # log odds

SAME_SURFACE = 3 * SUBPIXEL // 2  # the candidates within this of the best one are averaged

CANDIDATE_REACH = 56  # px: how far a candidate reads
NETWORK_REACH = 64  # px: how far the network reads its inputs, and 1 px for the median after it
ALIGNMENT = 16  # px: the network's coarsest pixels, which are anchored to the image


def area_for(wanted: Box, image: Box) -> Box:
    """Returns the network's area: the pixels whose inputs it reads, to give its outputs in a box."""
    return wanted.grown(NETWORK_REACH, NETWORK_REACH).clipped(image).aligned(ALIGNMENT)
