"""The tuned constants of the registration, which docs/design/pointing.md describes.

They were chosen on the lidar and on models of JAX_068, on a model of Réunion, and on synthetic ones.
"""

LEAST_CELLS = 256  # that two rasters must share

# The coarse search, in a window that is halved until it has at most so many cells.
COARSE_CELLS = 160 * 160
LEAST_HALVED_SIDE = 32  # cells; if that fixes too little, it is halved further, down to this
LEAST_SIDE = 12  # cells; a narrower window gives only a height
STEEPEST = 4  # times the median gradient; steeper ones count as this
LEAST_OVERLAP = 0.3  # of the largest at any shift
LEAST_NOISE = 0.02  # metres

# A direction is fixed if the windows' gradients along it
RELIEF_SIGMAS = 7  # correlate by so many standard deviations of chance,
LEAST_RELIEF = 0.002  # share so many metres a cell,
LEAST_RELIEF_RATIO = 0.02  # and have this share of the variance across it

# The least squares.
MOST_STEPS = 8  # at each size
LONGEST_STEP = 1.5  # cells
LEAST_GAIN = 0.25  # a step is taken to go at least this part of the way,
MOST_GAIN = 2.0  # and at most this
SETTLED = 0.04  # cells; a shorter step is the last
PLACE_ERROR = 0.25  # cells by which a wall may be out of place
OUTLIER = 2.5  # times the noise, at which a cell's weight is a quarter
PARTS = 6  # along each side of a window; their scatter gives the shift's standard deviation,
LEAST_SIGMA = 0.02  # which is at least so many cells

# The height.
QUANTILES = 256  # of the differences, that a window reports
MODE_SHARE = 0.25  # the mode is sought where this share of the values lies closest together,
MODE_WIDTHS = 3  # and is a mean over so many times their range to each side,
ROUGH_MODE_WIDTHS = 1.5  # or so many while the windows are out of line, and ground and trees blend

# Pooling windows.
AGREEMENT = 1.5  # cells by which windows may differ, beyond their errors
LEAST_SPREAD = 0.03  # ridges fix both directions if they differ by 20 degrees, which gives this ratio
AMPLE_SPREAD = 0.5  # or if they count as this share of a window in the weaker direction
SMALL_ERROR = 0.25  # cells; a shift with a larger standard deviation
SHIFT_SIGMAS = 3  # must be so many of them long, or it is taken for noise
