"""Worker jobs in a queue that hides them. cluster/trials/slurm.sh tries the real SLURM."""

import contextlib
import os
import signal
import stat
import sys
from pathlib import Path

import dask
import pytest

import support
from support.clusters import numbered
from support.processes import having, running, stop
from support.servers import worker
from tilestereo.errors import ClusterError
from tilestereo.runtime.dask import slurm_jobs
from tilestereo.runtime.dask.slurm import slurm_cluster
from tilestereo.runtime.dask.slurm_jobs import Jobs
from tilestereo.runtime.executor import Waits
from tilestereo.runtime.progress import Progress


@pytest.fixture
def queue(tmp_path, monkeypatch):
    """The folder with a file for each job in the queue."""
    source = Path(support.__file__).with_name("fake_slurm.py").read_text()
    for folder in "bin", "queue":
        (tmp_path / folder).mkdir()
    for name in "sbatch", "squeue", "scancel":
        (tmp_path / "bin" / name).write_text(f"#!{sys.executable} -S\n{source}")
        (tmp_path / "bin" / name).chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path / "bin"), prepend=os.pathsep)
    monkeypatch.setenv("QUEUE", str(tmp_path / "queue"))
    monkeypatch.setattr(slurm_jobs, "_SECONDS_BETWEEN_LOOKS", 0)
    return tmp_path / "queue"


def numbers_in(queue):
    return sorted(int(job.name.partition("-")[2]) for job in queue.iterdir())


def submitted(count):
    jobs = Jobs("script", count, Progress(False), "logs")
    jobs.fill()
    return jobs


@pytest.mark.parametrize(
    "environment",
    [
        {"SBATCH_PARTITION": "hidden"},
        {"SQUEUE_PARTITION": "other", "SCANCEL_PARTITION": "other"},
        {"SBATCH_CLUSTERS": "far"},
        {"BANNER": "Your project has 12 hours left"},
    ],
)
def test_only_a_job_that_has_ended_is_replaced_and_all_are_cancelled(environment, queue, monkeypatch):
    for name, value in environment.items():
        monkeypatch.setenv(name, value)
    jobs = submitted(2)
    min(queue.iterdir()).unlink()
    jobs.replace_ended(has_workers=True)
    assert numbers_in(queue) == [2, 3]
    jobs.cancel()
    assert not numbers_in(queue)


def test_jobs_that_squeue_never_shows_are_cancelled_too(queue, monkeypatch):
    monkeypatch.setenv("SBATCH_PARTITION", "secret")
    jobs = submitted(1)
    with pytest.raises(ClusterError, match="3 worker jobs in a row"):
        for _ in range(3):
            jobs.replace_ended(has_workers=False)
    jobs.cancel()
    assert not numbers_in(queue)


def test_jobs_that_cannot_be_cancelled_are_named(queue, monkeypatch, capsys):
    monkeypatch.setenv("SBATCH_PARTITION", "stubborn")
    submitted(1).cancel()
    assert "the worker jobs 1 may still be queued: scancel: error" in capsys.readouterr().err


@pytest.mark.slow
@pytest.mark.cluster
def test_the_next_driver_removes_a_killed_ones_key(queue, pair, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    settings = {"CORES": "1", "MEMORY": "2GiB", "SCHEDULER_OPTIONS": "{'host': '127.0.0.1'}"}
    for name, value in settings.items():
        monkeypatch.setenv(f"DASK_JOBQUEUE__SLURM__{name}", value)
    words = "match", *pair, "out", "--range", 0, 9, "--slurm", 1
    with running(words, having(queue, "*-1")) as child:
        stop(child, signal.SIGKILL, whole_group=True)
    (key,) = tmp_path.glob(".tilestereo-*/key.pem")
    assert stat.S_IMODE(key.parent.stat().st_mode) == 0o700
    with running(words, having(queue, "*-2")) as child:
        assert not key.exists()
        stop(child, signal.SIGTERM, whole_group=False)
    assert not list(tmp_path.glob(".tilestereo*"))
    assert numbers_in(queue) == [1]


@pytest.mark.slow
@pytest.mark.cluster
def test_a_frozen_worker_is_restarted_within_its_job(queue, tmp_path, monkeypatch, capsys):
    def task(number):
        with contextlib.suppress(FileExistsError):
            (tmp_path / "frozen").touch(exist_ok=False)
            signal.raise_signal(signal.SIGSTOP)
        return os.getpid()

    monkeypatch.chdir(tmp_path)
    job = {"cores": 1, "memory": "2GiB", "scheduler-options": {"host": "127.0.0.1"}}
    settings = {f"jobqueue.slurm.{name}": value for name, value in job.items()}
    with (
        contextlib.ExitStack() as outliving,
        dask.config.set(settings | {"distributed.comm.require-encryption": False}),
        slurm_cluster(1, Progress(False), Waits(stall=2)) as executor,
    ):
        outliving.enter_context(worker(executor.client.scheduler.address, "job-1", "--nanny"))
        ((_, restarted),) = executor.map(numbered(task), [0])
        os.kill(restarted, signal.SIGSTOP)  # and the cluster closes all the same
        outliving.callback(os.kill, restarted, signal.SIGKILL)
    assert "job-1" in next(line for line in capsys.readouterr().err.splitlines() if "stuck" in line)
    assert not numbers_in(queue)
