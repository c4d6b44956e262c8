"""Markdown for the results."""

import os
import platform
import textwrap
from collections.abc import Iterable, Sequence
from importlib import metadata
from pathlib import Path

import llvmlite.binding

DOCS = Path(__file__).resolve().parents[2] / "docs"


def prose(text: str) -> str:
    return textwrap.fill(" ".join(text.split()), 110, break_on_hyphens=False)


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    def line(cells: Sequence[object]) -> str:
        return (
            "| "
            + " | ".join(f"{cell:.2f}" if isinstance(cell, float) else str(cell) for cell in cells)
            + " |"
        )

    return "\n".join([line(header), "|---" * len(header) + "|", *map(line, rows)])


def bars(rows: Iterable[tuple[str, float, float]]) -> str:
    """Rows of what was measured, its value, and the most that it may be."""
    verdicts = [(what, value, f"≤ {bar:g}", "yes" if value <= bar else "**no**") for what, value, bar in rows]
    return table(["what", "measured", "bar", "met"], verdicts)


def machine() -> str:
    versions = ", ".join(
        f"{name} {metadata.version(name)}" for name in ("numba", "dask", "zarr", "opencv-python-headless")
    )
    processor = f"{len(os.sched_getaffinity(0))} {llvmlite.binding.get_host_cpu_name()} cores"
    return prose(f"Measured on {processor}, with Python {platform.python_version()}, {versions}.")
