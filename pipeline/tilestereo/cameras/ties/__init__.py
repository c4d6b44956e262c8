"""Rectifies a pair without a calibration, from tie points."""
