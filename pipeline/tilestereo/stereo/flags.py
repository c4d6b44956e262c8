"""The bits of the `flags` layer."""

import enum


class Flag(enum.IntFlag):
    """A reason why a pixel's disparity is not a plain, consistent measurement."""

    NO_DATA = 1  # LEFT has no data here
    NO_COUNTERPART = 2  # x - d lies outside RIGHT, or RIGHT has no data there
    OCCLUDED = 4  # the views disagree, and no pixel of RIGHT leads here
    MISMATCH = 8  # the views disagree otherwise, the images plainly differ, or the pixel is in a speckle
    NO_TEXTURE = 16  # the neighbourhood is blank or only noise, so the value comes from further away
    FILLED = 32  # the value comes from around; with no other flag, the match was faint or overruled
    RANGE_END = 64  # the best label is the first or last one searched


# A pixel with any of these flags is a hole: its own match is not trusted.
HOLE = Flag.NO_COUNTERPART | Flag.OCCLUDED | Flag.MISMATCH | Flag.FILLED
