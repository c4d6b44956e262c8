"""Tasks that fail or kill their workers, and clusters that demand TLS, adapt, or have other users."""

import functools
import operator
import os
import subprocess
from collections import deque
from pathlib import Path

import dask
import distributed
import pytest
import yaml

from support.clusters import is_first, numbered
from support.servers import wait_until
from tilestereo import InputError, RunError
from tilestereo.runtime.dask.local import local_cluster
from tilestereo.runtime.dask.remote import borrowed
from tilestereo.runtime.executor import Task, Waits, Work
from tilestereo.runtime.progress import Progress
from tilestereo.runtime.resources import Budget

pytestmark = [pytest.mark.cluster, pytest.mark.slow]


@pytest.fixture
def impatient():
    """Dask gives a task up at the first death that it causes, not the fourth: each takes a second."""
    with dask.config.set({"distributed.scheduler.allowed-failures": 0}):
        yield


def test_a_task_that_kills_its_workers_is_named(impatient):
    work = Work(lambda tile: tile == 1 and os._exit(1), lambda tile: tile, lambda tile: f"tile {tile}")
    with (
        local_cluster(2, 2**30, Progress(True), Waits()) as executor,
        pytest.raises(RunError, match=r"died .* on tile 1$"),
    ):
        list(executor.map(work, range(16)))


def test_work_can_go_on_past_a_task_that_fails_or_kills_its_workers(impatient):
    quotients = {task: 12 // (task - 2) for task in range(9) if task != 2}
    work = Work(
        lambda task: os._exit(1) if task == 1 else quotients[task],
        lambda task: task,
        lambda task: f"task {task}",
        on_failure=lambda _, error: str(error).split()[:3],
    )
    with local_cluster(2, 2**30, Progress(True), Waits()) as executor:
        results = dict(executor.map(work, range(9)))
    failures = {1: ["workers", "died", "again"], 2: ["KeyError(2)"]}
    assert results == quotients | failures


def test_the_tasks_of_a_dead_worker_run_again_beside_others(tmp_path):
    def task(number):
        if number == 0 and is_first(tmp_path / "died"):
            os._exit(1)
        wait_until((tmp_path / "died").exists)
        (tmp_path / f"began-{number}").touch()
        # Each waits for the other, so that neither can run with the cluster to itself.
        wait_until(lambda: len(list(tmp_path.glob("began-*"))) == 2, seconds=30)
        return number

    with local_cluster(2, 2**30, Progress(True), Waits()) as executor:
        assert dict(executor.map(numbered(task), range(2))) == {0: 0, 1: 1}


@pytest.mark.parametrize("has_certificates", [True, False])
def test_local_workers_follow_settings_that_demand_tls(tmp_path, has_certificates):
    subprocess.run([Path(__file__).parents[3] / "cluster/make-tls.sh", tmp_path / "tls"], check=True)
    settings = yaml.safe_load((tmp_path / "tls/dask.yaml").read_text())["distributed"]["comm"]
    if not has_certificates:
        del settings["tls"]
    comm = dask.config.merge(dask.config.get("distributed.comm"), settings)
    work = numbered(lambda _: distributed.get_worker().address)
    with dask.config.set({"distributed.comm": comm}):
        with local_cluster(1, 2**30, Progress(True), Waits()) as executor:
            assert dict(executor.map(work, [0]))[0].startswith("tls://127.0.0.1:")
        if has_certificates:
            (tmp_path / "tls/key.pem").unlink()
            with (
                pytest.raises(InputError, match="cannot be used"),
                local_cluster(1, 1, Progress(True), Waits()),
            ):
                pass


@pytest.fixture
def in_process():
    """A cluster without workers, whose workers are threads of this process, and a client of it."""
    loopback = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": "127.0.0.1:0"}
    with (
        distributed.LocalCluster(n_workers=0, threads_per_worker=1, processes=False, **loopback) as cluster,
        distributed.Client(cluster, set_as_default=False) as client,
    ):
        yield cluster, client


def test_an_adaptive_cluster_starts_a_worker_grows_and_shrinks_again(in_process, tmp_path):
    def task(number):
        (tmp_path / str(distributed.get_worker().name)).touch()
        wait_until(lambda: len(list(tmp_path.iterdir())) == 3, seconds=30)

    cluster, client = in_process
    cluster.adapt(minimum=0, maximum=3, interval="50ms")
    with borrowed(client, Progress(False), Waits()) as executor:
        executor.budget(Budget(2**30))
        assert len(dict(executor.map(numbered(task), range(10)))) == 10
    wait_until(lambda: not client.nthreads())


def test_others_tasks_get_a_turn_and_a_worker_unpickles_a_function_once(in_process):
    class Counter:
        calls = 0

        def __call__(self, number):
            self.calls += 1
            return self.calls

    cluster, client = in_process
    cluster.scale(1)
    with borrowed(client, Progress(False), Waits()) as executor:
        work = numbered(Counter(), largest_batch=1)
        assert [calls for _, calls in executor.map(work, range(3))] == [1, 2, 3]
        assert client.submit(abs, -1).result(timeout=8) == 1  # sooner than an idle slot ends anyway
        assert len(dict(executor.map(work, range(3)))) == 3


def test_interleaved_works_all_get_their_own_results(in_process):
    cluster, client = in_process
    cluster.scale(2)
    works = [numbered(functools.partial(operator.mul, factor)) for factor in range(40)]  # more than are kept
    tasks = [Task(work, number) for number in range(30) for work in works]
    with borrowed(client, Progress(False), Waits()) as executor:
        results = list(executor.run(deque(tasks)))
    assert len(results) == len(tasks)
    assert dict(results) == {task: works.index(task.work) * task.number for task in tasks}


def test_a_task_that_fails_is_tried_on_another_worker(in_process, tmp_path):
    def task(number):
        name = distributed.get_worker().name
        (tmp_path / str(name)).touch()
        wait_until(lambda: len(list(tmp_path.iterdir())) == 2)
        if name == 0:
            raise OSError("stale file handle")
        return name

    cluster, client = in_process
    cluster.scale(2)
    with borrowed(client, Progress(False), Waits()) as executor:
        assert dict(executor.map(numbered(task), range(6))) == dict.fromkeys(range(6), 1)
