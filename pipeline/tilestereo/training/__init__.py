"""Trains the networks of the learned matcher."""
