"""Resamples a pair of raw images so that their rows are epipolar curves."""
