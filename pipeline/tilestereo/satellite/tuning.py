"""The constants of a surface model. docs/design/dsm.md says on what they were chosen."""

# The choice of pairs. Angles are in degrees.
LEAST_ANGLE = 1  # between two views; a pixel of disparity is then 57 ground samples of height
BEST_ANGLE = 15
OFF_NADIR_SCALE = 40
DAYS_WEIGHT = 0.2
PAIRS_AN_IMAGE = 3

# Metres by which the ground may pass the tie points' heights, on top of the distance between ties.
BELOW_TIES = 50
ABOVE_TIES = 400  # for a tower on which no tie fell

CONTEXT = 32  # ground samples that are matched around the bounds

STEEPEST = 1.5  # pixels of disparity between neighbouring pixels of one surface
FILL_REACH = 96  # cells

# Alignment
ALIGNMENT_WINDOW = 384  # cells on a side
ALIGNMENT_WINDOWS_A_SIDE = 3
ALIGNMENT_REACH = 60  # ground samples, sideways
