"""The kinds of ground that a solved block can have, which decide how far changes of its messages travel."""

SQUARE = 32  # px: the side of the squares that each have one kind

NOISE = 0  # the labels follow the noise, as on water, so messages carry no answer across it
BARE = 1  # the labels are smooth, but the costs hardly tell them from others, as on a wall
EVIDENCE = 2  # the costs bear the labels out
