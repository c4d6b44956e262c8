"""The compiled loops: the only modules that know Numba."""
