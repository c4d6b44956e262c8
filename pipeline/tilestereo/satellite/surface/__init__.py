"""Draws the pairs' disparities on the map, fuses them, fills small holes, and writes the layers."""
