"""What a match loses when one of its two workers is stopped in the middle of it."""

import contextlib
import signal
import subprocess
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

import numpy as np
import psutil

from benchmarks import jobs
from benchmarks.cluster import servers
from benchmarks.report import paragraphs, prose, table
from tilestereo.storage.store.store import Store

_MEGAPIXELS = 16


def _match_and_freeze(
    pair: jobs.Mosaic, store: Path, victim: Callable[[psutil.Popen], psutil.Process], *options: object
) -> float:
    """Returns the seconds of a match, whose `victim` is stopped once the first tile has been solved."""
    started = time.perf_counter()
    words = "tilestereo", "match", *pair, store, "--range", *jobs.TIMING_RANGE, *options
    with servers.process(*words, stderr=subprocess.PIPE, text=True) as command:
        while command.poll() is None and not any(store.glob(".scratch/*/solve-left/*")):
            time.sleep(servers.POLL_SECONDS)
        victim(command).send_signal(signal.SIGSTOP)
        stderr = command.communicate()[1]
        if command.returncode or "stuck" not in stderr:
            raise RuntimeError(stderr)
    return time.perf_counter() - started


def _local_worker(command: psutil.Popen) -> psutil.Process:
    """Returns the command's child that has computed most."""
    return max(command.children(recursive=True), key=lambda child: child.cpu_times().user)


def _on_shared_cluster(pair: jobs.Mosaic, store: Path) -> float:
    """Returns the seconds of a match on a `dask scheduler` with two workers, of which one is stopped."""
    with contextlib.ExitStack() as parts:
        _, address = parts.enter_context(servers.scheduler(store.parent))
        words = "dask", "worker", address, "--no-nanny", "--nthreads", 1, *servers.LOOPBACK
        workers = [parts.enter_context(servers.process(*words, stderr=subprocess.DEVNULL)) for _ in range(2)]
        return _match_and_freeze(pair, store, lambda _: workers[0], "--scheduler", address)


def frozen_worker() -> str:
    """Measures the section "Frozen worker"."""
    rows = []
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        jobs.match(jobs.mosaic(folder, 0.1), "--workers", 1)  # compiles the kernels
        pair = jobs.mosaic(folder, _MEGAPIXELS)
        alone = jobs.match(pair, "--workers", 1).seconds
        wanted = np.asarray(Store(pair.store).checksums())
        seconds = {
            "local": _match_and_freeze(pair, folder / "local", _local_worker, "--workers", 2),
            "shared": _on_shared_cluster(pair, folder / "shared"),
        }
        for cluster, each in seconds.items():
            checksums = np.asarray(Store(folder / cluster).checksums())
            is_same = "yes" if np.array_equal(checksums, wanted) else "no"
            rows.append([cluster, f"{each:.1f}", f"{each - alone:.1f}", is_same])
    return paragraphs(
        prose(f"""
            `make bench-scale`. The command matches {_MEGAPIXELS} MP on two workers. One of them gets SIGSTOP
            once the first tile has been solved, and `--stall` has its default. One local worker alone takes
            {alone:.1f} s.
        """),
        table(["cluster", "seconds", "later than one worker alone, s", "the same checksums"], rows),
    )
