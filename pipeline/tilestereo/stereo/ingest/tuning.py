"""The tuned constants of ingest.

The project chooses its constants on the scenes in `FITTING` of `workflows/scenes.py`, and keeps the others as
a check. docs/design/survey.md describes the tone curve, the border fill and the vertical offset.
"""

# The sample, from which the exposure and the tone curve are found.

PIXELS_PER_POINT = 200  # of the lattice, but an image of any size has
LEAST_POINTS = 2**13  # about so many at least
MOST_POINTS = 2**17  # and so many at most
SPAN_PER_CONTRAST = 25  # in a usual image; it stands in where no point has data
# A cost that compares brightness itself bears far less error in the views' exposures than the census does.
DENSITY_WITHOUT_CENSUS = 8  # the factor by which the lattice is then denser

# The exposure of RIGHT against LEFT.

UNSHARED_PERCENTS = (2, 5, 10, 15, 20, 25, 30, 35, 40, 45, 50)  # of one view, that trials leave out
EXPOSURE_PERCENTILES = (10, 90)  # of the rest, which a trial lines up
EXPOSURE_EDGES = (1, 99, 25)  # of the histogram's bins: the first and last percentile of LEFT, and how many
EQUAL_EXPOSURE_LEAD = 0.02  # in the likeness of the histograms, by which a trial must beat equal exposures

# The tone curve.

MAX_BANDS = 32  # groups of points of like brightness
LEAST_BAND_POINTS = 256
END_BANDS = 5  # times that the first and the last band are halved,
END_BAND_POINTS = 16  # while that leaves so many points
CONTRAST_PERCENT = 75  # this much of a band's lowest contrasts is its texture; the rest is edges
NOISE_PERCENT = 75  # this much of its lowest second differences is noise; the rest is edges and texture
CONTRAST = 8.5  # grey levels to which a band's contrast is brought,
MAX_NOISE = 3  # unless its noise would pass so many,
MAX_BRIGHTNESS = 250  # or its distance from black so many, were the gain the same all the way,
MAX_COUNT = 4  # or one count of the sensor so many
# The noise may reach MAX_NOISE where the contrast is so many times as large. White noise alone has 0.6.
CLEAR_CONTRAST_RATIO = 1.5
LEAST_NOISE_SHARE = 0.4  # of MAX_NOISE, that even such ground may reach
BLACK_PERCENTILE = 0.5  # of the sampled values
BLACK_DEPTH = 60  # the most by which black lies below the median, in units of the usual contrast
FINE_TEXTURE_RATIO = 8  # "noise" of so many times the faint contrast is a fine texture, such as random dots
SMOOTHING_LEVELS = 72  # grey levels to each side over which a band's weight in the mean of gains falls to 0
MAX_BAND_LEVELS = 8  # a band that covers more grey levels weighs no more
SMOOTHING_PASSES = 2
# How a band's gain fades where no other band is near: the grey levels that it would give, and those it does.
FADING = ((0, 0), (64, 64), (128, 104), (256, 144), (1024, 192), (4096, 224), (32768, 256))

# Contrasts and values that are next to nothing.

FAINT_SHARE = 0.02  # of the brightness; a smaller contrast may be the sensor's own
MIN_FAINT_COUNTS = 2  # the floor of that contrast
LARGEST_FRACTION = 2  # an image with no larger median is in fractions, and not in counts of the sensor
WHITE_PERCENTILE = 99.5  # "nearly black" is the faint contrast at this percentile,
WHITE_RATIO = 4  # or at so many times the median, if that is less

# Border fill: whether a stretch of lines that start with zeros is fill or a clipped shadow.

MIN_FILL_LINES = 12  # a shorter stretch is never fill
LONG_FILL_LINES = 48  # a shorter stretch must cut off a corner
STRAIGHT_SPAN = 5  # lines to each side over which the outline's straightness is measured
MAX_OUTLINE_BEND = 2  # pixels; the largest second difference of an outline that counts as straight
VERY_ABRUPT_RATIO = 3  # a run ends very abruptly at a value over so many times "nearly black"
# Shares of a stretch's lines. Any stretch is fill if it reaches both of these:
FILL_ABRUPT_SHARE = 0.5
FILL_STRAIGHT_SHARE = 0.87
# A long stretch is also fill if it reaches one of these:
LONG_FILL_STRAIGHT_SHARE = 0.98
LONG_FILL_VERY_ABRUPT_SHARE = 0.97
# Or if it reaches the first of these, and one of the other two:
LONG_FILL_ABRUPT_SHARE = 0.95
LONG_FILL_CURVED_SHARE = 0.99  # straight over one line to each side
LONG_FILL_STEPPED_SHARE = 0.9  # as deep as the line before

WIDEST_BRIDGE = 8  # pixels, full-size or reduced: the widest gap in the data that is interpolated

# Vertical offset: the thin plate through the tie points.

MAX_OFFSET = 8  # pixels; tie points are first sought no further up or down, and the plate is clipped here
MIN_NODE_SPACING = 96  # pixels
USUAL_NODES = 13  # along the longer side, where that spacing allows
LARGE_IMAGE_NODE_SPACING = 1024  # pixels; a large image gets more nodes, to keep them this close
MAX_NODES = 25  # along the longer side
MIN_FIT_POINTS = 4  # fewer tie points show no offset
MAX_FIT_POINTS = 4096  # of more, an even sample is fitted
STIFFNESSES = (100, 3, 0.1, 0.01, 0.001)  # weights of the bending energy, tried from stiff to soft
TENSION = 0.001  # weight of the slope's energy, which levels the plate off far from the points
RIDGE = 1e-6  # weight of the offset's own energy, which keeps the system solvable
BEST_POINT_ERROR = 0.05  # pixels; the standard error of a tie point with a weight of 1
OUTLIER_SCALE = 3  # at so many times its expected residual, a point keeps half its weight
SOFTER_PLATE_GAIN = 3  # by how much a softer plate must lower the loss
ANY_PLATE_GAIN = 8  # by how much the best plate must lower the loss of no offset at all
INLIER_DISTANCE = 0.7  # pixels; a point that is closer to the plate agrees with it
MIN_INLIER_SHARE = 0.5  # of the points; with fewer, the plate is not trusted
MIN_OFFSET_SHARE = 0.25  # of the points; the plate must reach `geometry.tolerance` at so many
MIN_STEP = 3  # pixels; the offset has a step if it changes by more than this
STEP_REACH = 12  # from so many pixels before a place to so many after it
