"""A whole data set from start to end, and what can be made of its results."""
