"""The tuned constants of refinement.

Unless a group says otherwise, they were chosen on the fitting scenes of `workflows/scenes.py`. The distances
that add to a chunk's halo stand in `halo.py`. The planes and confidence have constants of their own.

Disparities are in SUBPIXEL steps and intensities in steps of 1 / GREY_LEVEL, unless another unit is given.
The driver imports this module, so it must not import Numba.
"""

from tilestereo.mrf.units import SUBPIXEL
from tilestereo.stereo.units import GREY_LEVEL

# The vote on which side is nearer (depth_order.py), also chosen on satellite pairs without a check set.
VOTE_CHUNKS = 16  # at most so many vote
VOTE_ROWS = 125  # so many rows of a square image are enough
VOTE_MIN_ROW_STEP = 3  # at most one row in this many votes
VOTE_MAX_ROW_STEP = 12  # at least one row in this many votes
VOTE_MIN_JUMP = 3  # px: the least rise in disparity across a gap that votes
VOTE_LENGTH_FACTOR = 2  # a gap's length must be within this factor of that rise, as an occlusion's is
VOTE_SURFACE = 7  # px: to each side of a gap that must be matches,
VOTE_SURFACE_SPREAD = 3 * SUBPIXEL // 2  # and lie within this of each other
VOTE_EDGE_INSIDE = 2  # px: an edge at a gap's end is sought from so far inside the gap
VOTE_EDGE_BEYOND = 5  # to so far beyond it
VOTE_CONTRAST_FACTOR = 1.5  # a gap votes if the edge at one end is more than this many times as strong
VOTE_SPACING = 16  # px: of the lattice on which peaks and signs are counted
VOTE_PEAK_DISTANCES = (1, 2)  # lattice points from a peak to the neighbours that it lies above,
VOTE_PEAK_HEIGHT = 2  # by more than so many px
VOTE_ONE_SIGN_FACTOR = 9  # disparities have one sign if it is more than this many times as common
# The outlines' lead, from -1 to 1, is the unit in which the evidence is added.
VOTE_OUTLINE_DOUBT = 20  # undecided votes that are added, so that a few count for little
VOTE_PEAK_DOUBT = 50
VOTE_PEAK_GAIN = 1.5  # the factor of the peaks' lead,
VOTE_PEAK_LEAD = 0.22  # which then counts up to this
VOTE_SIGN_LEAD = 0.28  # what it counts that the disparities have one sign
VOTE_USUAL_LEAD = 0.05  # what "larger" gets if they do not

# The check of photo-consistency (photo_check.py). Unrelated ground has 50 % of its gradients opposed.
PHOTO_OPPOSED_PERCENT = 8  # more than this is a mismatch, in a pair whose tie points fit perfectly
PHOTO_PERCENT_PER_ROOT = 260  # that limit rises by so much times the root of their misfit
PHOTO_MOST_OPPOSED_PERCENT = 31  # a pair with a higher limit is not checked for that
PHOTO_NOISE = 3 * GREY_LEVEL // 2  # each gradient counts as if so much more of it agreed
PHOTO_LOST_FACTOR = 4  # RIGHT hides the ground where its gradients are so many times weaker than LEFT's,
PHOTO_LEAST_LOST = 48 * GREY_LEVEL  # by this much in all over a square, which a coarser view seldom reaches
PHOTO_CONFIDENCE_CAP = 0.5

# The fill (kernels/fill.py).
FILL_SAME_SURFACE = 3 * SUBPIXEL // 2  # the most that a median may move the value at a hole's edge
FILL_MAX_BEND = 3 * SUBPIXEL // 2  # the most that the three points of a slope may bend
FILL_MIN_RISE = SUBPIXEL // 2  # a slope is level unless its outer points differ by more than this
FILL_MAX_SLOPE = SUBPIXEL // 4  # for each column: a steeper slope is not continued
# A match in the margin that RIGHT does not show fills no hole that is longer than an occlusion could be.
FILL_LEAST_JUMP = 3  # px: by which the hole's ends must differ for that,
FILL_LONG_HOLE = 20  # and by which its length must exceed that jump

# The weighted median (kernels/filters.py).
MEDIAN_MAX_CONTRAST = 40 * GREY_LEVEL  # a neighbour whose grey differs by this much has no weight
MEDIAN_FULL_SUPPORT = 64  # the support at which a neighbour's weight has doubled, and stops rising
MEDIAN_SURE_MARGIN = 48  # a match with at least this margin is sure
MEDIAN_MAX_SURE_MOVE = 3 * SUBPIXEL  # a sure match is not moved further than this

# The wide mean (kernels/filters.py). Its tolerance is `mean.looseness` / (support + WIDE_LEAST_SUPPORT).
WIDE_MAX_CONTRAST = 10 * GREY_LEVEL  # a neighbour whose grey differs by this much does not count
WIDE_LEAST_SUPPORT = 12

# The subpixel step (subpixel.py, which has the formula). Gentle ground was among the scenes.
SUBPIXEL_FAINT = 2 * GREY_LEVEL  # a sample with a smaller gradient and residual than this has less say
SUBPIXEL_PRIOR = 0.01  # for each sample, whose other terms add up to at most 1
SUBPIXEL_DOUBT = 1.25  # the step is halved where the signal is only so many times the noise

# Ground without texture (texture.py, which defines curvature and likeness). Water and cloud were generated.
TEXTURE_SOFT = 13  # grey levels: ground is soft up to this mean coarse curvature
TEXTURE_SOFT_GAIN = 3  # or up to this many times the image's `ImageStats.faint`, if that is more
# Ground is white noise up to this coarse curvature, in percent of the fine one. Pure white noise has 100,
# and structure 200 or more.
TEXTURE_WHITE_PERCENT = 135
# Soft or white ground is only noise if its likeness and its mean support together fall short.
TEXTURE_LEAST_EVIDENCE = 0.25  # as a likeness, which in noise is within about 0.05 of zero
TEXTURE_LIKENESS_PER_MARGIN = 0.005
# A match near such ground stands if it has enough support. Loud noise gives false matches more of it than
# quiet ground does, so the need rises with the mean of shortfall x (curvature / TEXTURE_LOUD)² around it.
TEXTURE_SURE_SUPPORT = 12  # the least
TEXTURE_SURE_PER_SHORTFALL = 420  # more for each unit by which the evidence falls short
TEXTURE_LOUD = 3  # grey levels: the mean coarse curvature from which noise counts as no louder
TEXTURE_UNCHECKED_SUPPORT = 1.7  # without a right view to check them, false matches have so many times more
# The learned cost also finds support in noise that is too quiet for the census. So pure white noise, which a
# wall's shading is not, counts as so many times louder.
TEXTURE_LEARNED_LOUDNESS = 3
TEXTURE_PURE_PERCENT = 115  # as TEXTURE_WHITE_PERCENT
# Below this mean coarse curvature the census sees nothing, and any support has only spread from the shore.
TEXTURE_SILENT = 7 * GREY_LEVEL // 16
TEXTURE_SILENT_LOUDNESS = 1.5  # so such ground counts as even louder than TEXTURE_LOUD
TEXTURE_RANGE_PER_CURVATURE = 5  # the widest range of grey in a census window that is put down to the noise

# The last two groups were chosen on seven Middlebury scenes and two KITTI pairs (docs/design/surface.md).

# The variance of a pixel's own value (variance.py), fitted to the 68th percentile of the errors.
VARIANCE_SCALE = 40  # a match with support m has SCALE² / (SUPPORT_FLOOR² + m²) px²
VARIANCE_SUPPORT_FLOOR = 20
VARIANCE_HOLE_FLOOR = 1  # px²: the least that a hole has on top
VARIANCE_SPREAD_SHARE = 0.5  # of the spread of the disparities around a hole, as a standard deviation
VARIANCE_SPREAD_RADIUS = 3  # px: over which that spread is taken
VARIANCE_MOVE_SHARE = 0.125  # of the distance that the fill moved a hole, as a standard deviation

# The membrane of the surface step (surface.py), chosen for the lowest error. A membrane flattens slopes, and
# the ground slopes down the rows, so it is much less stiff in that direction.
SURFACE_STIFFNESS_ACROSS = 32  # 1 / px²: between neighbours in a row
SURFACE_STIFFNESS_DOWN = 4  # 1 / px²: between neighbours in a column
SURFACE_HALF_CONTRAST = 8 * GREY_LEVEL  # the contrast between neighbours that halves the stiffness
