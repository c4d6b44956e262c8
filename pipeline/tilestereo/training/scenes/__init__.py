"""Generates rectified grey stereo pairs of rooms, streets and land seen from above, with true disparities."""

from tilestereo.training.scenes.pairs import Kind, Rendered, render
from tilestereo.training.scenes.sensor import photograph

__all__ = ["Kind", "Rendered", "photograph", "render"]
