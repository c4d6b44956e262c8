"""The driver: runs a list of stages in this thread or on Dask, which no other package knows."""
