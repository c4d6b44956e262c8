"""The limits on what the network may do, which training does not know of.

They were chosen on the fitting scenes of `workflows/scenes.py`, and on gentle and on blank ground.
"""

from tilestereo.mrf.units import SUBPIXEL

# A residual only mends a fraction. Ground without texture gets none, since nothing there could show it.
LARGEST_RESIDUAL = 7 * SUBPIXEL // 8

# The subpixel step is precise and unbiased where the match is clear, while the network's own fraction leans
# towards flat surfaces. So there a move of up to DEAD_ZONE is dropped. The zone shrinks with the support.
DEAD_ZONE = SUBPIXEL // 4
CLEAR_SUPPORT = 140
UNCLEAR_SUPPORT = 80
