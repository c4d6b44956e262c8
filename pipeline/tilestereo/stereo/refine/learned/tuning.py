"""The limits on what the network may do, which training does not know of.

They were chosen on the fitting scenes of `workflows/scenes.py`, and on gentle and on blank ground.
"""

from tilestereo.mrf.units import SUBPIXEL

# A residual only mends a fraction. Blank ground gets none: the network would take it for the sky.
LARGEST_RESIDUAL = SUBPIXEL
BLANK_DISTANCE = 2  # px: a pixel is blank if the grey so far away is the same

# The subpixel step is precise and unbiased where the match is clear, while the network's own fraction leans
# towards flat surfaces. So there a move of up to DEAD_ZONE is dropped. The zone shrinks with the support.
DEAD_ZONE = SUBPIXEL // 4
CLEAR_SUPPORT = 140
UNCLEAR_SUPPORT = 80

# Without texture, a probability from this on is not capped. The network gives so much to bare walls and
# floors, and to some calm water between level shores, but hardly ever to cloud or sky.
BARE_SURFACE = 0.9
