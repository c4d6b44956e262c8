"""The constants of the steps on the map. docs/design/dsm.md says on what they were chosen.

Lengths are in the cells in which the model is computed, which are one to two ground samples wide by default.
"""

HALO = 128  # around a chunk
STEEPEST = 1.5  # pixels of disparity between neighbouring pixels of one surface

# The slope of the ground, and large holes, are found in blocks.
BLOCK = 16
SLOPE_SAMPLING = 4  # between the samples of a slope, and from each to the two heights that give it
LEAST_SLOPE_SAMPLES = 24  # of the 144 in 3 x 3 blocks
VOID_RADIUS = 2  # blocks
VOID_DENSITY = 0.15  # the share of cells with a height, below which a hole is large

# Fusion
LOW_QUANTILE = 0.25
AGREEMENT = 0.7  # pixels of disparity, within which a pair agrees with a height
LEAST_AGREEMENT = 2  # cells of height, within which any does
QUORUM = 0.25  # of the weight of the pairs that cover a cell

STRAY_DISTANCE = 2  # to the eight neighbours that must bear a height out
LEAST_AGREEING = 4
RUGGED_TOLERANCE = 4.5  # times the steepness around, if that is more: only a town has walls on level ground
STRAY_TOLERANCE = 1.1  # of height, within which a neighbour agrees

FILL_REACH = 48
FILL_TOLERANCE = 1  # of height, within which the borders of a hole are one surface
PINHOLE_REACH = 12
STEEP_SLOPES = 0.15, 0.4  # between which the fill goes over from the low side to the mean of all sides
WALL_SLOPE = 1.0  # across a hole and beyond the ground's own, above which the low side counts even there
LOW_SHARE = 0.04  # of the rays' weight, that may lie below the surface which fills a hole

MEDIAN_RADIUS = 4

# Flat surfaces
PATCH = 8
# Patches on a window's side, and how many times their mean variance it may have about its plane.
FLAT_WINDOWS = (8, 14), (14, 22)
MOST_NOISE = 0.22  # pixels of disparity
FLAT_REACH = 4  # times that noise, beyond which a height is not on a plane
OWN_WEIGHT = 0.003  # of a height against the flat windows around it, which together weigh at most 1
HOLE_VARIANCE = 1e6  # square metres, so that no window with a hole is flat

# Sigma
SURE_ERROR = 0.15  # pixels of disparity, at a confidence of 1
UNSURE_ERROR = 0.7  # and of 0
EDGE_DISTANCE = 5
EDGE_SHARE = 0.65  # of the second difference over that distance
DOUBT_SHARE = 0.5  # of the differences around a filled cell
