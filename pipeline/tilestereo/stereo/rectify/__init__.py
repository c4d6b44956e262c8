"""Resamples a raw image into a rectified view, in tiles, by any map."""
