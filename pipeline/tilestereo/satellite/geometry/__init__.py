"""Where the images lie and look, and the maps between them, the epipolar frames and the ground."""
