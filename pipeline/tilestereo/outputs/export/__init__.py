"""A store as files for other tools: GeoTIFF, PFM, PNG, PLY and LAS."""
