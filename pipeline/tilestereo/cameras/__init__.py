"""Raw frames: lens models, calibration files, tie points, and the rectification that follows from them."""
