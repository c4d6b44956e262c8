"""Aligns the pairs to each other, and the model to a reference surface."""
