"""Runs on a cluster, and tasks that make their workers sick."""

import os
import signal
import subprocess

from support.command import COMMAND
from tilestereo.runtime.executor import Work


def started(pair, store, *more):
    """Starts `match` on the pair, and returns its process."""
    words = "match", *pair, store, "--range", 0, 69, "--tile", 256, *more
    return subprocess.Popen([*COMMAND, *map(str, words)], stderr=subprocess.PIPE, text=True)


def read_until(child, text):
    """Reads a process's stderr up to the first line that contains `text`."""
    return next(line for line in child.stderr if text in line)


def numbered(function, **options):
    """Returns a work that calls the function with each task's number."""
    return Work(function, lambda number: number, lambda number: f"task {number}", **options)


def is_first(file):
    """Returns whether this is the first call with a file, in any process."""
    try:
        file.touch(exist_ok=False)
    except FileExistsError:
        return False
    return True


def freeze(folder):
    """Stops this process."""
    signal.raise_signal(signal.SIGSTOP)  # in this very thread, which another would only stop a moment later


def block(folder):
    """Blocks this thread in a read of the folder's named pipe, while the rest of the process goes on."""
    if not (folder / "pipe").exists():
        os.mkfifo(folder / "pipe")
    (folder / "pipe").read_bytes()
