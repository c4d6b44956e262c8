"""Worker jobs in SLURM's queue. dask-jobqueue's own scaling hides sbatch's errors, and misses a job's end."""

import os
import re
import subprocess
import time
from collections.abc import Iterable
from typing import NamedTuple

from tilestereo.errors import ClusterError, InputError
from tilestereo.runtime.progress import Progress
from tilestereo.signals import signals_deferred

_SECONDS_BETWEEN_LOOKS = 10  # squeue loads a controller that everyone shares
_MOST_FAILED_STARTS = 3  # for each wanted job, in a row
_FILTERS = ("SQUEUE_", "SCANCEL_")  # a user's variables, with which those commands would pass over our jobs
_SUBMITTED = re.compile(r"^(\d+)(?:;(\S+))?\s*$", re.MULTILINE)  # a site's own sbatch may print more
_QUEUED = re.compile(r"^\s*(\d+)", re.MULTILINE)  # the parts of a job are 12_3 or 12+3


class _Job(NamedTuple):
    """A job that has been submitted."""

    number: str
    cluster: str  # empty unless sbatch was told which ones to choose from


def _slurm(*command: str, cluster: str = "", script: str = "") -> subprocess.CompletedProcess[str]:
    """Runs one of SLURM's commands, for a cluster and with `script` as its input."""
    program, *words = command
    if cluster:
        words.insert(0, f"--clusters={cluster}")
    environment = {name: value for name, value in os.environ.items() if not name.startswith(_FILTERS)}
    try:
        return subprocess.run(
            [program, *words], input=script, capture_output=True, text=True, env=environment
        )
    except FileNotFoundError:
        raise InputError(f"--slurm needs SLURM's {program}, which is not on the PATH") from None


def _by_cluster(jobs: Iterable[_Job]) -> dict[str, list[str]]:
    """Returns the jobs' numbers by their cluster."""
    numbers: dict[str, list[str]] = {}
    for job in sorted(jobs):
        numbers.setdefault(job.cluster, []).append(job.number)
    return numbers


def _one_line(text: str) -> str:
    """Returns what a command has printed, without its line breaks."""
    return " ".join(text.split())


class Jobs:
    """Keeps a number of jobs with one script in the queue. `logs` is the folder of their output."""

    def __init__(self, script: str, wanted: int, progress: Progress, logs: str) -> None:
        self._script = script
        self._wanted = wanted
        self._progress = progress
        self._logs = logs
        self._live: set[_Job] = set()
        self._ended: set[_Job] = set()  # as far as squeue tells
        self._failed_starts = 0  # jobs that have ended since a worker was last seen
        self._looked = time.monotonic()

    def fill(self) -> None:
        """Submits jobs until there are as many as are wanted, or as SLURM takes."""
        while len(self._live) < self._wanted:
            with signals_deferred():  # or a job could be left that nobody cancels
                done = _slurm("sbatch", "--parsable", script=self._script)
                submitted = [_Job(*found) for found in _SUBMITTED.findall(done.stdout)[-1:]]
                self._live.update(submitted)
            if submitted:
                self._progress.say(f"submitted worker job {submitted[0].number}")
                continue
            if not done.returncode:
                raise ClusterError(f"sbatch gave no job's number, but: {_one_line(done.stdout)}")
            refusal = f"SLURM refused a worker job: {_one_line(done.stderr)}"
            if not self._live:
                raise ClusterError(refusal)
            self._wanted = len(self._live)
            self._progress.say(f"warning: {refusal}; going on with {self._wanted}", always=True)

    def _newly_ended(self) -> set[_Job]:
        """Returns the jobs that have left the queue."""
        ended: set[_Job] = set()
        for cluster, numbers in _by_cluster(self._live).items():
            # With --all, it shows hidden partitions too.
            queue = _slurm(
                "squeue", "--noheader", "--all", "--format=%i", f"--user={os.getuid()}", cluster=cluster
            )
            if not queue.returncode:  # a busy controller times out
                ended |= {
                    _Job(number, cluster) for number in set(numbers) - set(_QUEUED.findall(queue.stdout))
                }
        return ended

    def replace_ended(self, has_workers: bool) -> None:
        """Now and then looks at SLURM's queue, and submits a job for each that has ended.

        Raises:
            ClusterError: jobs keep ending before any of their workers has joined.
        """
        if has_workers:
            self._failed_starts = 0
        if time.monotonic() - self._looked < _SECONDS_BETWEEN_LOOKS:
            return
        self._looked = time.monotonic()
        ended = self._newly_ended()
        self._ended |= ended
        self._live -= ended
        self._failed_starts += len(ended)
        if self._failed_starts >= _MOST_FAILED_STARTS * self._wanted:
            raise ClusterError(
                f"{self._failed_starts} worker jobs in a row ended without joining: "
                f"see their logs in {self._logs}"
            )
        self.fill()

    def cancel(self) -> None:
        """Cancels every job that was submitted, in case squeue has hidden one. It warns if it cannot."""
        for cluster, numbers in _by_cluster(self._live).items():
            done = _slurm("scancel", *numbers, cluster=cluster)
            if done.returncode:
                jobs = " ".join(numbers)
                warning = f"warning: the worker jobs {jobs} may still be queued: {_one_line(done.stderr)}"
                self._progress.say(warning, always=True)
        for cluster, numbers in _by_cluster(self._ended).items():
            _slurm("scancel", *numbers, cluster=cluster)  # which complains of those that have really ended
