"""Tie points between two raw images, and the correction of their relative pointing."""
