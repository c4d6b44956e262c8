"""The integer units that the whole method works in, so that every machine gives the same bits."""

GREY_LEVEL = 16  # intensity steps in one level of a well-exposed 8-bit image
NO_DATA = 0  # the intensity of a pixel without data
ABSENT = -(2**30)  # the disparity of a pixel without data, far from any real one

CENSUS_REACH = 2  # px: the radius of the census window, which is 5 x 5
IMAGE_REACH = CENSUS_REACH + 1  # px: the radius that a cost reads, with the blur over three rows before it

INPUT_REACH = 8  # px: the radius of the widest mean among the inputs of the learned descriptor
DESCRIPTOR_REACH = INPUT_REACH + 3  # px: the radius that it reads, with its three 3 x 3 layers
NO_DESCRIPTOR = 0x80000000  # the descriptor of a pixel without data; no other has this top byte

SURVEY_BLUR = 3  # the survey's `cost.blur`, for which its thresholds hold
COARSE_REACH = 64  # reduced px that the search for the range first looks to each side
FAR_REACH = 1024  # reduced px that the search looks to each side if it finds little within COARSE_REACH
