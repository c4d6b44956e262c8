"""The loops that apply a map to every pixel."""
