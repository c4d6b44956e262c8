"""The benchmarks on a real Dask scheduler: how busy a run keeps many workers, and what a frozen one costs."""
