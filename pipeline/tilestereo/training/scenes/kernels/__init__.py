"""The renderer's kernels."""
