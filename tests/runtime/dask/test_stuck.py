"""Workers that are stopped or blocked in a read, and a scheduler that is stopped."""

import os
import re
import signal
import subprocess
import sys
from pathlib import Path

import distributed
import psutil
import pytest

import support
from support.batches import scene
from support.clusters import block, freeze, is_first, numbered, read_until, started
from support.command import call
from support.servers import scheduler, wait_until, worker
from support.stores import assert_same_bits, contents, stored
from tilestereo import RunError
from tilestereo.runtime import kernels
from tilestereo.runtime.dask.local import local_cluster
from tilestereo.runtime.dask.remote import borrowed, connected
from tilestereo.runtime.executor import Waits
from tilestereo.runtime.progress import Progress
from tilestereo.storage.paths import write_whole

pytestmark = [pytest.mark.cluster, pytest.mark.slow]

IMPATIENT = Waits(stall=1)
SPIN = "import time\nend = time.time() + 2\nwhile time.time() < end: pass"
QUIET = Progress(shown=False)


@pytest.fixture(autouse=True)
def workers_see_support(monkeypatch):
    """Lets the workers that a test starts import `support`."""
    monkeypatch.setenv("PYTHONPATH", str(Path(support.__file__).parents[1]), prepend=os.pathsep)


def test_the_only_local_worker_is_replaced_when_it_is_stuck_but_not_when_it_computes(tmp_path, capsys):
    def task(number):
        if number in (2, 5) and is_first(tmp_path / str(number)):
            (freeze if number == 2 else block)(tmp_path)
        if number == 6:
            assert is_first(tmp_path / "long")
            exec(SPIN)
        if number == 7:
            assert is_first(tmp_path / "long in a child")
            kernels._await(subprocess.Popen([sys.executable, "-c", SPIN]))  # as for a compiler
        return os.getpid()

    with local_cluster(1, 2**30, QUIET, IMPATIENT) as executor:
        results = dict(executor.map(numbered(task, largest_batch=1), range(8)))
        os.kill(results[7], signal.SIGSTOP)  # and the cluster closes all the same
    assert sorted(results) == list(range(8))
    assert not any(map(psutil.pid_exists, results.values()))
    frozen, blocked = capsys.readouterr().err.splitlines()
    assert "warning: the worker 0 at tcp://127.0.0.1:" in frozen
    assert re.search("stuck for 1 s on task [12];", frozen)  # the result before may not have left yet
    assert "on task 5;" in blocked


@pytest.mark.parametrize("sicken", [freeze, block])
def test_a_stuck_worker_gets_no_work_and_writes_nothing_when_it_wakes(client, tmp_path, capsys, sicken):
    def task(number):
        name = distributed.get_worker().name
        if name == "sick" and is_first(tmp_path / "first"):
            try:
                sicken(tmp_path)
                write_whole(tmp_path / "litter/object", [b""])
            finally:
                (tmp_path / "woke").touch()
        wait_until((tmp_path / "first").exists)
        return name

    address = client.scheduler.address
    with worker(address, "sick") as sick, worker(address, "sound"):
        client.wait_for_workers(2)
        with borrowed(client, QUIET, Waits(stall=2)) as executor:
            for _ in range(2):
                assert dict(executor.map(numbered(task), range(20))) == dict.fromkeys(range(20), "sound")
            if sicken is freeze:
                sick.send_signal(signal.SIGCONT)
            else:
                (tmp_path / "pipe").write_bytes(b"")
            wait_until(lambda: "sick" in dict(executor.map(numbered(task), range(20))).values())
    assert (tmp_path / "woke").exists()
    assert not (tmp_path / "litter").exists()
    (line,) = (line for line in capsys.readouterr().err.splitlines() if "stuck" in line)
    assert line.startswith("warning: the worker sick at")


def test_a_match_outlasts_a_frozen_worker_which_then_leaves_the_store_alone(client, pair, finished, tmp_path):
    address = client.scheduler.address
    store = tmp_path / "out"
    hook = tmp_path / "freeze.py"
    hook.write_text(
        "import signal, sys\n"
        "opened = []\n"
        "def freeze(event, words):\n"
        "    if event == 'open' and '/solve-left/' in str(words[0]) and not opened:\n"
        "        opened.append(words)\n"
        "        signal.raise_signal(signal.SIGSTOP)\n"
        "sys.addaudithook(freeze)\n"
    )
    with (
        worker(address, "sick", "--preload", hook) as sick,
        started(pair, store, "--scheduler", address, "--stall", 2) as child,
    ):
        wait_until(lambda: psutil.Process(sick.pid).status() == psutil.STATUS_STOPPED)
        with worker(address, "sound"):
            stderr = child.communicate(timeout=200)[1]
        assert child.returncode == 0, stderr
        assert "warning: the worker sick at" in stderr
        assert_same_bits(stored(store), stored(finished[0]))
        before = contents(store)
        sick.send_signal(signal.SIGCONT)
        assert client.submit(abs, -1).result() == 1  # so its one thread is free again
    assert contents(store) == before
    assert not list(store.rglob(".*"))


def test_a_pair_is_done_again_although_its_stuck_worker_holds_the_lock(client, tmp_path):
    scene(tmp_path / "set/only")
    hook = tmp_path / "block.py"
    hook.write_text(
        "import pathlib, sys\n"
        "from support.clusters import block, is_first\n"
        f"folder = pathlib.Path({str(tmp_path)!r})\n"
        "def hook(event, words):\n"
        "    if event == 'open' and 'only.zarr/disparity' in str(words[0]) and is_first(folder / 'first'):\n"
        "        block(folder)\n"
        "sys.addaudithook(hook)\n"
    )
    address = client.scheduler.address
    with worker(address, "only", "--preload", hook, "--nthreads", 2, "--memory-limit", "4GiB"):
        done = call("batch", tmp_path / "set", tmp_path / "out", "--scheduler", address, "--stall", 1)
    assert "stuck for 1 s on only" in done.stderr, done.stderr
    assert stored(tmp_path / "out/only.zarr")


def test_a_task_that_blocks_every_worker_is_named(client, tmp_path):
    with (
        worker(client.scheduler.address, "only", "--nthreads", 4),
        borrowed(client, QUIET, Waits(worker=0, stall=0.3)) as executor,
    ):
        client.wait_for_workers(1)
        with pytest.raises(RunError, match=r"stuck again and again, perhaps in a read, on task 0$"):
            list(executor.map(numbered(lambda number: block(tmp_path)), [0]))


def test_a_frozen_scheduler_ends_the_run(pair, tmp_path):
    with scheduler(tmp_path / "file") as (process, address), distributed.Client(address) as early:
        with started(pair, tmp_path / "out", "--scheduler", address, "--stall", 1) as child:
            read_until(child, "waiting for workers")
            process.send_signal(signal.SIGSTOP)
            stderr = child.communicate(timeout=30)[1]
        assert child.returncode == 1
        assert "the scheduler has not answered for 2 s" in stderr.splitlines()[-1]
        assert "Traceback" not in stderr

        with pytest.raises(RunError, match="has not answered"):
            borrowed(early, QUIET, Waits(stall=0.1))
        with pytest.raises(RunError, match="cannot connect"), connected(address, QUIET, Waits(worker=0)):
            pass
        process.send_signal(signal.SIGCONT)


def test_a_local_worker_that_is_killed_or_stopped_while_it_starts_is_replaced(tmp_path, monkeypatch, capsys):
    (tmp_path / "frail.py").write_text(
        "import os, pathlib, signal\n"
        "for mark in pathlib.Path(__file__).parent.glob('SIG*'):\n"
        "    mark.unlink()\n"
        "    os.kill(os.getpid(), signal.Signals[mark.name])\n"
    )
    (tmp_path / "SIGKILL").touch()
    (tmp_path / "SIGSTOP").touch()
    monkeypatch.syspath_prepend(tmp_path)
    with local_cluster(1, 2**30, Progress(True), Waits(stall=0.5), ["frail"]):
        assert capsys.readouterr().err.count("killed or stuck while it started") == 2
