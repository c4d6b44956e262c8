"""The constants of a surface model. docs/design/dsm.md says on what they were chosen."""

# The choice of pairs. Angles are in degrees.
LEAST_ANGLE = 1  # between two views; a pixel of disparity is then 57 ground samples of height
MOST_UNLIKE_SAMPLES = 8  # the ratio of two images' ground samples
LIKE_SAMPLES = 1.5  # the ratio beyond which a coarser pair loses weight
BEST_ANGLE = 22
OBLIQUE_ANGLE = 45  # from the nadir
HALVING_DAYS = 30  # out of season, at which a pair has half the weight
DAYS_FOR_A_YEAR = 30  # that a whole year between two images counts as
UNKNOWN_DAYS = 30  # that are assumed for an image without a date
PAIRS_AN_IMAGE = 2

# Metres by which the ground may pass the tie points' heights, on top of the distance between ties.
BELOW_TIES = 50
ABOVE_TIES = 400  # for a tower on which no tie fell
MOST_TIE_SPACING = 1000  # the most that this distance counts for

MOST_ENLARGEMENT = 1.25  # of the right image in the epipolar frame
CONTEXT = 32  # ground samples that are matched around the bounds
LEAST_SIDE = 300  # ground samples, to which small bounds are widened for the tie points and the alignment

# The pixels that are drawn
SURE_MATCH = 0.5  # the confidence from which a match is sure
SURE_FILL = 0.8  # and a pixel that the matcher has filled
SQUARE = 16  # pixels: the ground around an unsure match is 3 x 3 such squares

# Pixels by which a pair's pointing is corrected. Its error along the curves is unseen, but likely as large.
USUAL_SHIFT = 2
LARGE_SHIFT = 20  # beyond which a model's position is in doubt
STRAY_SHIFT = 64  # beyond which a pair is left out, if another has no large one

# Alignment
ALIGNMENT_WINDOW = 384  # cells on a side
ALIGNMENT_WINDOWS_A_SIDE = 3
ALIGNMENT_REACH = 60  # ground samples, sideways
