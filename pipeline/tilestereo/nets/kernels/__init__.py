"""The compiled steps of a network."""
