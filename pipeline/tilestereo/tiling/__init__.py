"""Integer geometry: boxes, grids of tiles, the links between tiles, and label windows."""
