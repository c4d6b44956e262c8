"""What a run will do, fixed before it starts: its stages, their sizes and its identity."""
