"""Slanted planes for small segments of LEFT, which refine the solved disparities. See docs/planes.md."""
