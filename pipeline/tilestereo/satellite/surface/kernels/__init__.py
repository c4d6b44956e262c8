"""The loops over every pixel and every cell of a surface model."""
