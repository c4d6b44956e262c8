"""The compiled loops of the search for tie points."""
