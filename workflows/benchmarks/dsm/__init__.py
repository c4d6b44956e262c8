"""Benchmarks of `tilestereo dsm`: against lidar, a pyramid, other tools and a rendered scene."""
