"""The compiled loops around the refinement network."""
