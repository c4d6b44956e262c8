"""Matches a rectified pair, and keeps its disparities in scratch."""
