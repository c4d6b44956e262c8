"""The compiled parts of the learned descriptor."""
