"""Scoring disparities against ground truth."""
