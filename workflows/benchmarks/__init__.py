"""The measurements behind docs/benchmarks.md. Each returns its section as Markdown."""
