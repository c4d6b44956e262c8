"""The tuned constants of the survey, which docs/design/survey.md describes.

The project chooses its constants on the scenes in `FITTING` of `workflows/scenes.py`, and keeps the others as
a check. Those of the strength are an exception: they were chosen with all the data sets in view, and with
noise, blur, changes and hills added to them. Only one satellite pair among those has truth.

Costs are in the units of the default matching cost. A reduced pixel is one of the images that are smaller by
`plan.factors`.
"""

from typing import NamedTuple

from tilestereo.settings import Cost, Smoothness
from tilestereo.stereo.ingest.tuning import MAX_OFFSET
from tilestereo.stereo.units import COARSE_REACH, GREY_LEVEL, SURVEY_BLUR

# Reliable matches: which of BP's results in the reduced images count. The thresholds hold for this model.

COARSE_COST = Cost(kind="census", blur=SURVEY_BLUR)
COARSE_SMOOTHNESS = Smoothness(steps=(16,), cap=140, edge=0.3, edge_contrast=8)
TARGET_CONTRAST = 6 * GREY_LEVEL  # between neighbours; fine texture, which reduction fades, is raised to this
MAX_CONTRAST_GAIN = 32
MIN_MARGIN = 30  # cost by which a match must lead
MIN_REGION = 16  # reduced pixels; a match must belong to a region of this size
AGREEMENT_RADIUS = 5  # reduced pixels around a match in which the views' detail is compared
MIN_AGREEMENT = 4.4  # standard deviations above chance
SCANT_SHARE = 0.05  # of the pixels; if no more have matched,
MANY_LABELS = 4 * COARSE_REACH  # or if more labels than this were tried,
LONELY_SHARE = 0.2  # or if no more than this share has matched
LONELY_RADIUS = 12  # within so many reduced pixels,
SCANT_MIN_AGREEMENT = 6.5  # they need this many standard deviations
FAINT_FEATURES = 16  # if fewer pixels within that radius have FEATURE_CONTRAST,
FAINT_MIN_AGREEMENT = 7.5  # a match needs this many standard deviations
LABELS_PER_COST = 4  # where a disparity is preferred, each so many labels from it add 1 to the cost

# The coarse search. Shares are of the pixels that are being matched.

CHUNK_CONTEXT = 8  # reduced pixels that are matched around a chunk
HARMLESS_OFFSET = 0.25  # reduced rows; a smaller vertical offset is not worth matching a chunk again
WELL_MATCHED_SHARE = 0.3  # so many matches show the span of disparities
REPEATING_SHARE = 0.15  # if so many more pixels agree in detail than lead, the pattern may repeat
PREFERENCE_GAIN = 0.3  # by which preferring a disparity must raise the share of matches
MOSTLY_MATCHED_SHARE = 0.75  # with so many matches, the check of a given range makes no far search
FAR_PROBES = 4  # gaps in a chunk that are sought within FAR_REACH
FAR_PROBE_RADIUS = 11  # reduced pixels around a gap's centre that are sought
GAP_INSET = 1  # reduced pixels; a gap starts so far from the nearest match
MIN_FAR_MATCHES = 48  # reduced pixels that the search around a probe's disparity must find
SPAN_MARGIN = 4  # labels to each side of the matches' span, when that alone is searched again
CROSS_CHECK_MARGIN = 2  # columns of RIGHT that are solved beyond those that the matches meet
EDGE_OF_RANGE = COARSE_REACH // 2  # labels; matches this close to an end extend the range there
GAP_RATIO = 50  # a disparity with so many times fewer matches than the commonest is a gap between surfaces
WIDEST_ALIAS_RADIUS = COARSE_REACH // 2  # labels; aliases are sought beyond this radius, then half of it,
NARROWEST_ALIAS_RADIUS = COARSE_REACH // 16  # and so on down to this one
ALIASED_SHARE = 0.7  # of the matches beyond a radius; they are aliases if so many also match within it
CONFLICT_DISTANCE = 2  # labels between two matches of one pixel that contradict each other
CONFLICT_RATIO = 2  # a far search that contradicts over so many times the matches it adds found an alias
POORLY_MATCHED_SHARE = 0.2  # of the pixels that are not faint; with fewer, other rows are tried
TRIAL_OFFSETS = (-2.5, 2.5)  # full-size pixels by which they are moved
MIN_SPAN_SHARE = 0.1  # with so many matches, such a trial is first made within their span,
TRIAL_GAIN = 1.2  # and must give so many times as many there

# Gaps: places with texture but no match. Distances are in reduced pixels.

FEATURE_CONTRAST = 3 * GREY_LEVEL  # a mixed second difference that reduced noise hardly reaches
MIN_GAP_FEATURES = 16  # pixels with that contrast that a gap needs,
GAP_RADIUS = 7  # within this distance of its centre
GAP_SPACING = 24  # between two centres
BLANK_RIM = 3  # a match without contrast counts for the range only further than this from a gap
FEATURE_RARITY = 256  # in a small image, one such pixel in this many is enough to be worth a search

# Tie points.


class TieSearch(NamedTuple):
    """How tie points are sought."""

    rows: int  # pixels up and down
    columns: int  # pixels to each side
    points: int  # about this many in a whole chunk
    rival_ratio: float  # how many times further from a correlation of 1 the best match in other rows must be


# At full size. The last two look so many rows beyond the offsets that they expect.
CLOSE_SEARCH = TieSearch(rows=MAX_OFFSET, columns=5, points=150, rival_ratio=1.5)
CONFIRMING_SEARCH = TieSearch(rows=5, columns=8, points=700, rival_ratio=1.5)  # in the patches of probes
DENSE_SEARCH = TieSearch(rows=MAX_OFFSET, columns=6, points=1100, rival_ratio=1.5)
# In the reduced images.
PROBE_SEARCH = TieSearch(rows=6, columns=COARSE_REACH, points=60, rival_ratio=2)  # on untied ground
WIDE_SEARCH = TieSearch(rows=32, columns=COARSE_REACH, points=40, rival_ratio=2)
MIN_POINT_SPACING = 4  # reduced pixels; the side of the smallest square that gets a point
LEVEL_SPREAD = 2  # pixels of disparity; 3 x 3 coarse matches within this hold no edge in depth,
LEVEL_PREFERENCE = 64  # and a corner there counts so many times
MIN_CORRELATION = 0.6
RIVAL_DISTANCE = 3  # rows from the best match at which its rivals start
RIVAL_MARGIN = 0.02  # of correlation, on top of `rival_ratio`
MIN_PATCH_NOISE = 0.002  # the least variance of a patch's noise, as a share of the patch's own
FULL_WEIGHT_PRECISION = 32  # mean squared vertical gradient over noise variance that gives a weight of 1
ENOUGH_TIES_SHARE = 0.25  # of the points that were tried; with no more, the wide search is made
DISPARITY_SAMPLES = 512  # about this many coarse matches stand for a chunk that matches throughout

# Parts that are out of line. A level is an offset that several tie points share. Distances are in pixels.

LEVEL_WIDTH = 1  # within which its points lie
MIN_LEVEL_POINTS = 4
LEVEL_SPACING = 2  # the least between two levels
MAX_LEVELS = 5  # in one chunk
TIE_REACH = 6  # reduced pixels; ground that is further from every tie is untied
PROBE_MARGIN = 6  # reduced pixels that a probe looks beyond the disparities of a well-matched chunk
STRAY_DISTANCE = 1  # from the plate, beyond which a tie is a stray
MIN_STRAY_TIES = 8  # so many strays that agree with most of their neighbours show such a part
NEIGHBOUR_TIES = 8
SUPPORTING_TIES = 3  # a tie is false unless so many of its neighbours lie within LEVEL_SPACING of it
MEDIAN_TIES = 3  # the nearest to a node, whose median is its level,
SMOOTHING_TIES = 16  # and the nearest of which those at that level are averaged
FINE_NODE_SPACING = 16
MAX_FINE_NODES = 129  # along the longer side; the plan holds them all
TIED_DISTANCE = 128  # from a node to the nearest tie, within which its offset counts as measured
IN_LINE_SHARE = 0.25  # of those nodes; if so many share a small offset, the pair is not refused

# The check of the geometry.

CHECKED_CHUNKS_A_SIDE = 24  # of the lattice of chunks that is checked
MATCHED_CHUNK_RATIO = 2  # a chunk is well matched unless the best has so many times its matches
COARSE_ERROR = 4  # pixels by which a coarse match may be off
STRAY_MATCHES = 500  # one coarse match in this many, at each end, is left out of the range that was seen
LEAST_MATCHES_FOR_SHARE = 24  # the share outside a given range is of at least this many matches
MAX_ROW_OFFSET = 5  # pixels; a point that is further out of line speaks against the rectification
UNUSUAL_OFFSET = 3.8  # pixels: 3, and what a tie point can be off by
CHANCE_POINTS = 4  # chance can give up to about so many tie points
OUT_OF_LINE_SHARE = 0.15  # of the tie points; so many beyond MAX_ROW_OFFSET refuse the pair
WIDE_MAJORITY = 2  # points of the wide search that are out of line must outnumber the others so many times
RUNAWAY_OFFSET = MAX_ROW_OFFSET + 1  # pixels; the thin plate runs away if it passes this
RUNAWAY_SHARE = 0.25  # at more than this share of its nodes
MIN_TREND_POINTS = 2 * CHANCE_POINTS
TREND_SIGNIFICANCE = 0.01  # a trend counts if chance would give it less often
SAME_OFFSET_SPREAD = 4  # pixels; a message gives offsets that are closer as one number
MIN_JUDGED_SIDE = 64  # pixels; a smaller pair is never called unrelated
MIN_TEXTURED = 400  # reduced pixels; nor is one with less texture
MIN_TEXTURE_DIFFERENCE = 2  # intensity steps; a mixed second difference up to this is never texture
UNRELATED_SHARE = 0.1  # of the textured pixels; unrelated pairs match up to 0.06, the hardest real ones 0.3

# The model's strength. Slopes are in pixels of disparity for each pixel.

STRENGTH_CHUNKS = 35  # every 17th of a full lattice, which falls in every column
STRENGTH_BLOCK_ROWS = (2, 12)  # in each chunk, at the first try and at the second
ROUGH_MISMATCH = 1.5  # the factor within which the first try holds; it settles most pairs
TILT_BASELINE = 12  # reduced pixels over which the slopes of the mean tilt are taken
HILL_BASELINE = 4  # and those that show hills,
HILL_LAG = 6  # of which each is multiplied by the one so many reduced pixels further
MAX_SLOPE = 0.4  # anything steeper is an edge in depth, and is left out
TOWN_HILLINESS = 0.03  # the slope of the hills that a level town seems to have
MIN_SAMPLES = 32  # pairs of pixels for a tilt, or blocks for a mismatch
USUAL_MISMATCH = 12.5  # the cost up to which level ground keeps a strength of 1
MISMATCH_PER_TILT = 150  # by which that rises for a slope of 1
MISMATCH_PER_STRENGTH = 11  # the cost above it that adds 1 to the strength
STREET_TILT = 0.09  # from this slope on, the strength is 1
MAX_STRENGTH = 3.0

# Full-size costs: those of the default model, without its ceiling.

CENSUS_WEIGHT = 4  # for each bit that differs
GRADIENT_WEIGHT = 6  # for each grey level between two gradients,
GRADIENT_CAP = 6  # up to so many
MISSING_COST = 100  # of a pixel whose counterpart has no data
CHANCE_COST = 75  # of two unrelated pixels

# Thin structures.

THIN_LABELS = 512  # disparities for which a cell's pixels can vote
ONE_SIDED_DISPARITY = 12  # pixels; a median so far from zero may show that all disparities have one sign,
ONE_SIDED_STRAY_PERCENT = 5  # if no more of them than this lie KNOWN_DISTANCE past zero
MIN_OUTWARD_SHIFT = THIN_LABELS // 4  # labels by which the vote then moves away from zero, at least
EXPLAINED_COST = 36  # a pixel that costs no more at the coarse disparities is explained
GOOD_COST = 40  # a vote is half of what a match costs less than this
MAX_VOTERS = 256  # pixels of a cell; of more, an even sample votes
KNOWN_DISTANCE = 10  # pixels; a disparity this close to the coarse ones around it is known already
BACKGROUND_PERCENTILE = 90  # of a cell's votes over its labels; a peak is measured against this,
STRAY_VOTES = 120  # plus so many votes,
MIN_PEAK_RATIO = 1.15  # and must be so many times as high
MAX_PEAKS = 16  # that are tested in a chunk, both within its span of coarse disparities and outside it
MIN_STROKE_GAIN = 15  # mean cost that a stroke's pixels must save before it adds to a shape's score
MIN_SHAPE_SCORE = 700  # that a peak needs,
SHAPE_SCORE_PER_LABEL = 4  # plus this for each label from the known ones: a distant false find costs more
RIVAL_SHIFT = 8  # pixels; what a shape scores so far to either side of its peak is needed too,
RIVAL_WEIGHT = 2  # so many times
REPEAT_DIFFERENCE = 0.2  # two profiles of gradients that differ by less than this share are copies

# Label windows.

WINDOW_SPREAD = 2  # cells over which a disparity that was seen is expected
WINDOW_MARGIN = 8  # labels to each side of what was seen,
SPAN_PER_MARGIN_LABEL = 8  # and one more for each so many labels of its span
NEAR_ZERO_PERCENT = 125  # past zero a window reaches only this much of what was seen there, plus the margin
MAX_WINDOW_PADDING = 2 * WINDOW_MARGIN  # labels that are added if the last vector has room for them
LEAST_LABELS = 32  # of a window, so that flat ground has room for small things that were not seen
# Cells share a window in squares. For each side in cells, what such squares cost in time and risk, in labels:
SQUARE_OVERHEADS = {16: 0, 8: 24, 4: 48, 2: 96, 1: 160}
# One label window for all cells is safer and has less overhead. It is used up to this many labels,
FEW_LABELS = 128
SMALL_VOLUME = 2**28  # or pixels times labels,
LITTLE_SAVED = 1.25  # or times the labels of the mean cell.
