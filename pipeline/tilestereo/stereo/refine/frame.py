"""The record that the steps of refinement hand on to each other."""

from typing import NamedTuple

from tilestereo.arrays import Array


class Frame(NamedTuple):
    """The arrays of a chunk and its surroundings.

    All have one shape, of whole blocks. Refinement is exact except in the halo of the chunk. Disparities
    are int32 in SUBPIXEL steps, and ABSENT where there is no data. All but `solved` must be C-contiguous.

    Attributes:
        solved: The disparity before the fill.
        filled: The disparity after the fill or, once they have run, after the planes.
        final: The disparity after the filters and the subpixel step.
        flags: uint8 `Flag` bits.
        support: uint8: the mean belief margin around each pixel.
        grey: uint16: the left image.
    """

    solved: Array
    filled: Array
    final: Array
    flags: Array
    support: Array
    grey: Array
