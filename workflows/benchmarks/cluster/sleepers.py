"""A process with many real Dask workers, whose tasks sleep for their recorded time.

It runs until its input ends, and then prints every `Nap` as JSON.
"""

import asyncio
import functools
import gc
import json
import logging
import os
import pickle
import sys
import time
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple
from unittest import mock

import dask
import distributed

from benchmarks.cluster.replay import Function, Replay, kind_of
from tilestereo.identity import method_digest
from tilestereo.runtime.dask import serving
from tilestereo.runtime.dask.setup import CONFIG
from tilestereo.runtime.executor import Outcome, run_batch

# Dask would measure every message, to hand large ones to a thread. It reads this as it is imported.
ENVIRONMENT = os.environ | {"DASK_DISTRIBUTED__COMM__OFFLOAD": "False"}

_MEMORY = "2GiB"
_STARTS_AT_ONCE = 25
# On a cluster each worker does these on a core of its own.
_WITHOUT_MONITORS = {
    "distributed.admin.tick.interval": "1h",
    "distributed.admin.tick.cycle": "1h",
    "distributed.admin.system-monitor.interval": "1h",
    "distributed.worker.memory.monitor-interval": "1h",
}


class Nap(NamedTuple):
    """Tasks of one kind that a worker has done in a row."""

    kind: str
    tasks: int
    start: float  # by `time.time`
    seconds: float  # as recorded: any time that the sleep overruns counts as idle


async def _serve(address: str, workers: int) -> None:
    """Starts the workers, and returns when the input ends."""
    for first in range(0, workers, _STARTS_AT_ONCE):
        starting = [
            distributed.Worker(
                address, nthreads=1, memory_limit=_MEMORY, host="127.0.0.1", dashboard_address="127.0.0.1:0"
            )
            for _ in range(min(_STARTS_AT_ONCE, workers - first))
        ]
        for worker in await asyncio.gather(*starting):
            worker.periodic_callbacks["find-missing"].stop()  # a monitor too
    gc.freeze()  # a collection would stop all the workers at once
    await asyncio.to_thread(sys.stdin.read)


def main(address: str, workers: int, recording: Path, slowness: float) -> None:
    """Serves the scheduler at an address, with sleeps that are `slowness` times as long as the real tasks."""
    replay = Replay(pickle.loads(recording.read_bytes()))
    method_digest()  # which real workers would work out side by side
    naps = []

    @functools.cache  # real workers would be checked side by side
    def check(function: Function, request: Any) -> Outcome:
        return run_batch(function, [request])

    def sleep(function: Function, requests: Sequence[Any], limit: float) -> Outcome:
        started = time.time()
        kind = kind_of(function)
        if "worker_checks" in kind:
            return check(function, *requests)
        results = []
        seconds = 0.0
        for request in requests:
            answer = replay.answer(kind, function, request)
            results.append(answer.result)
            seconds += slowness * answer.seconds
            if seconds > limit:
                break
        naps.append(Nap(kind, len(results), started, seconds))
        time.sleep(max(0, started + seconds - time.time()))
        return Outcome(results, seconds)

    logging.getLogger("distributed").setLevel(logging.ERROR)
    with (
        dask.config.set(CONFIG | _WITHOUT_MONITORS),
        mock.patch.object(serving, "run_batch", sleep),
        mock.patch.object(serving, "load_function", functools.cache(serving.load_function)),
    ):
        asyncio.new_event_loop().run_until_complete(_serve(address, workers))
    print(json.dumps(naps), flush=True)
    os._exit(0)  # closing hundreds of workers in order takes longer than the run


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), Path(sys.argv[3]), float(sys.argv[4]))
