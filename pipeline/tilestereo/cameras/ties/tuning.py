"""The constants of the search for tie points and of the fit. They were tried on Motorcycle and EuRoC."""

OVERVIEW_PIXELS = 1_200_000  # the most in which features are sought at once
SIFT_BYTES = 300  # for each of them: its pyramid is float32, of eleven layers, and starts at twice the size
FEATURES = 4000  # in each view
LEAST_CONTRAST = 0.02  # half of SIFT's default, for haze and dim rooms
RATIO = 0.8  # of the nearest descriptor's distance to the next one's (Lowe, 2004)

# In a larger image, windows around some of the overview's tie points are searched at full size.
WINDOWS_A_SIDE = 6
WINDOW = 384  # px of LEFT, at most
WINDOW_FEATURES = 1000
FEWEST_FINE = 0.25  # of the overview's tie points: with fewer, as in a blurred image, their fit stays

NOISE = 0.5  # px, of the searched image, by which a tie point is out of line
INLIER = 3  # times the noise
FEWEST_INLIERS = 20  # random matches give about 12
MOST_FITTED = 2000  # tie points

# Where the tie points do not tell, the rows stay level and parallel. These count as so many times the noise
# for a radian, and for an epipole at half a diagonal from the middle.
LEVEL_WEIGHT = 0.5
PARALLEL_WEIGHT = 3
DISTORTION_GAIN = 0.75  # a lens is taken to be distorted if that leaves at most this share of the cost
DISTORTION_RANGE = (-0.7, 0.2)  # of the division model's coefficient, with the half diagonal as the unit
LOOSENESS = (8, 3, 1)  # times the noise, in each round of that fit

MOST_PERSPECTIVE = 2.5  # the factor by which the homogeneous coordinate may differ from that in the middle
STEEPEST_PLANE = 0.25  # px of disparity a pixel: the main plane of a steeper scene is made level
LEAST_PARALLAX = 1  # px beside that plane, without which there is no depth to be measured
STRAY_PERCENT = 1  # of the disparities at each end, which may be false
SPARE_WIDTH = 0.05  # of LEFT's, kept beside what both views show
PLANE_PERCENT = 95  # of the tie points, those nearest to the main plane, to which it is fitted again
FURTHEST = 2.5  # half diagonals from the middle, beyond which a rectified view is cut off
