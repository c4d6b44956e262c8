"""What a worker does. Every task can be repeated: each key that it writes has one possible content."""
