"""From raw satellite images to a surface model: one folder a step, around the steps of `stereo`."""
