"""What is made from a store: files for other tools, scores and a summary."""
