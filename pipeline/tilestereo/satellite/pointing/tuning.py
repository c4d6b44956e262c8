"""The tuned constants of the search for tie points, which docs/design/pointing.md describes.

They were chosen on the seven WorldView-3 views of JAX_068, on two Pléiades pairs, and on rendered scenes.
Pixels are those of the coarser image of a pair, unless the left one is named.
"""

from typing import NamedTuple

# Where to search.

BLOCK = 512  # pixels of the left image; the longest side of what one task searches
HEIGHT_MARGIN_SHARE = 0.25  # of the RPCs' range of heights: the ground is sought so far above and below it,
LEAST_HEIGHT_MARGIN = 250  # metres; or so far, if that is more,
EARTH_HEIGHTS = (-1000, 9500)  # but the margins end at these
MAX_SCALE = 8  # how many times larger the pixels of one image may be than those of the other
LEAST_PARALLAX = 0.5  # pixels, over half of those heights; with less, a curve has no direction


class Try(NamedTuple):
    """One pass over the overlap."""

    blocks: int  # at most
    step: int  # by which the images are reduced for the coarse search
    reach: int  # pixels by which the pointing may be off
    points: int  # about so many are tried in a small pair
    ample: int  # with ties on the ground in so many places, no further try is made


TRIES = (
    Try(blocks=64, step=8, reach=128, points=600, ample=150),
    Try(blocks=256, step=8, reach=128, points=2000, ample=40),  # for two dates, a coast, or gaps in cloud
    Try(blocks=32, step=4, reach=128, points=2000, ample=40),  # for steep or much changed ground
    Try(blocks=32, step=8, reach=512, points=2000, ample=40),  # for poor RPCs
    Try(blocks=2048, step=8, reach=128, points=2000, ample=0),  # for an island
)
AMPLE_SHARE = 0.25  # of a small image's places; so many are ample too
MOST_TIES = 20_000  # if so many disagree, more will not settle it
USUAL_MISS = 8  # pixels; a larger correction may be a cloud's, so a large scene gets the second try
MOST_SPACING = 48  # pixels between the points that are tried
LEAST_SPACING = 12
LEAST_COARSE_SIDE = 48  # reduced pixels; a small image is reduced no further
MOST_COARSE_ROWS = 64  # to each side; this shortens the reach in a small image

# The search of a block.

COARSE_STRIDE = 8  # reduced pixels between patches
PIECE_POSITIONS = 2048  # half of the positions at which a patch is tried at once; this bounds the memory
READ_SIDE = 768  # pixels of an image; windows that start within such a square are read together
MIN_COARSE_CORRELATION = 0.5
FINE_ROWS = 7  # pixels to either side of the coarse match that are searched at full size, across the curve
FINE_COLUMNS = 16  # and along it
MIN_FINE_CORRELATION = 0.7
LEAST_SQUARES_STEPS = 2
SETTLED = 0.2  # pixels; the last step must be shorter
LEAST_NEIGHBOURS = 2  # so many other matches must agree with a tie,
NEIGHBOUR_SPACINGS = 2.5  # within so many spacings,
STEEPEST = 0.4  # and differ from it by at most this disparity a pixel

# The vote.

TOLERANCE = 1.0  # pixels across the curve within which ties agree
GROUP_GAP = 3.0  # pixels; ties that are nearer to a group are its strays, and form no other
MOST_GROUPS = 8
PLACE = 16  # pixels of the left image; the ties in such a square count once
LEAST_PLACES = 12
LEAD = 1.5  # the ground has so many times the places of all other groups together, clouds aside
REGION = 128  # pixels of the left image
LEAST_REGIONS = 4  # a group in so many such squares may be the ground under a larger cloud,
CLOUD_HEIGHT = 100  # if their heights differ by so many metres
MAX_DRIFT = 1e-3  # pixels a pixel by which the pointing error may change over a scene
DRIFT_RIDGE = 1e-2

# The fit.

LEAST_SCATTER = 0.1  # pixels; a residual below this always has some weight
LEAST_BLOCK_TIES = 4  # a block with so many ties is a measurement of the drift
LEAST_DRIFT_BLOCKS = 8
DRIFT_SIGMAS = 5  # standard deviations by which a drift must stand out
LEAST_DRIFT = 0.2  # pixels from one side of the ties to the other
STRAY_HEIGHTS = 200  # one tie in so many is left out at each end of the heights,
MOST_STRAY_HEIGHTS = 4  # up to this number
