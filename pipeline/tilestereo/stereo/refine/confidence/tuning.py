"""The tuned constants of confidence.

They were chosen by leaving out groups of the fitting scenes of `workflows/scenes.py` in turn. The weights of
the networks are fitted to the features that these constants define, so run `workflows/fit_confidence.py`
after changing a feature. docs/design/confidence.md describes each feature.

A square is 2 x 2 px. Disparities are in SUBPIXEL steps, and intensities in steps of 1 / GREY_LEVEL. Offsets
are (rows, columns).
"""

from tilestereo.mrf.units import SUBPIXEL
from tilestereo.stereo.units import GREY_LEVEL

# Wide means.
WIDE_RADIUS = 9  # squares: of the means behind "slope", "doubt" and the planes' "... around"
SLOPE_CUT = 2 * SUBPIXEL  # a step between squares counts as at most this; a power of two
DOUBT_MARGIN = 42  # "doubt" is how far margins fall short of this
DOUBT_GAIN = 6  # stretches that shortfall over a byte

# Rings: a pixel's neighbours in eight directions, at one or two distances.
TOUCHING_RING = (1,)  # px
CLOSE_RING = (1, 2)  # squares
NEAR_RING = (3, 5)  # squares
FAR_RING = (9, 14)  # squares
RING_MAX_CONTRAST = 20 * GREY_LEVEL  # a neighbour whose grey differs by this much has no weight
RING_PRIOR_WEIGHT = 4  # draws the weighted means towards 0; a neighbour of equal grey weighs 12
RING_MAX_STEP = 2 * SUBPIXEL - 1  # the most that a step in disparity adds to "sag" and "bend"
RING_MAX_GLOW = 32 * GREY_LEVEL - 4  # the most that a difference in grey adds to "glow"

# Regions of like grey.
REGION_MAX_CONTRAST = 64 * GREY_LEVEL - 1  # between neighbouring squares: here their link has fallen to zero

# The agreement of LEFT with the warped RIGHT. A gradient is the sum of the pixels at some offsets, less the
# sum at the opposite ones. A cut is the difference in gradient that counts as wholly wrong; a power of two.
CENSUS_RADIUS = 2  # px: of the mean behind "census"
DETAIL_OFFSETS = ((0, 1),)  # px
DETAIL_CUT = 4 * GREY_LEVEL
DETAIL_RADIUS = 3  # px: of the means behind "detail lead"
SHADING_OFFSETS = ((-1, 1), (-1, 2), (0, 1), (0, 2), (1, 1), (1, 2))  # squares
SHADING_CUT = 32 * GREY_LEVEL
SHADING_RADIUS = 2  # squares: of the means behind "shading cost" and "shading lead"
SHADING_WIDE_RADIUS = 5  # squares: of the means behind "shading lead around"
LEAD_OFFSET = 16  # added to a lead, so that a byte can also hold a small deficit

# Log odds are tempered only above this strength of the model. A change of lighting needs no more.
INDOOR_STRENGTH = 1.5
# The rate and the limit of `log_odds.tempering` for the learned matcher, and for surface models. They are
# those that were fitted for the census.
TEMPERING = 10, -0.43

# Two caps on the probability, which are not fitted.
# Water, cloud and sky have only their surroundings' value and margin. On a bare wall that is often right, but
# the images do not tell one from the other, so NO_TEXTURE is capped where the views share next to nothing.
NO_TEXTURE_CAP = 0.3
CHANCE_LIKENESS = 136  # that cap holds below this `Texture.likeness`, in which 128 is chance
# Only LEFT sees an occluded pixel, so its value is a guess however plain the ground beside it is.
OCCLUDED_CAP = 0.94
