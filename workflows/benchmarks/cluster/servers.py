"""Starts a Dask scheduler and other processes on loopback, and ends them."""

import contextlib
import json
import subprocess
import sys
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import psutil

LOOPBACK = "--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"
POLL_SECONDS = 0.1


@contextlib.contextmanager
def process(*words: object, **options: Any) -> Iterator[psutil.Popen]:
    """Yields a process that runs a Python module, and kills it afterwards."""
    command = [sys.executable, "-m", *map(str, words)]
    with psutil.Popen(command, cwd=Path(__file__).parents[2], **options) as child:
        try:
            yield child
        finally:
            with contextlib.suppress(psutil.NoSuchProcess):
                child.kill()


@contextlib.contextmanager
def scheduler(folder: Path) -> Iterator[tuple[psutil.Popen, str]]:
    """Yields the process and the address of a `dask scheduler` with Dask's own settings."""
    file = folder / "scheduler.json"
    file.unlink(missing_ok=True)
    words = "dask", "scheduler", "--scheduler-file", file, "--port", 0, *LOOPBACK
    with process(*words, stderr=subprocess.DEVNULL) as child:
        while not (file.exists() and file.stat().st_size):
            time.sleep(POLL_SECONDS)
        yield child, json.loads(file.read_text())["address"]
