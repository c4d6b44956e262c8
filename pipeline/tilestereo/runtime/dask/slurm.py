"""A Dask cluster of SLURM jobs, shaped by dask-jobqueue's own settings."""

import contextlib
import shlex
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import dask
import distributed

from tilestereo.errors import InputError
from tilestereo.runtime.dask.setup import CONFIG, orderly
from tilestereo.runtime.dask.shared import SharedDaskExecutor
from tilestereo.runtime.dask.slurm_jobs import Jobs
from tilestereo.runtime.executor import Waits
from tilestereo.runtime.progress import Progress
from tilestereo.signals import signals_deferred
from tilestereo.storage.working_folder import temporary_folder

_LOGS = "tilestereo-logs"


def _setting(name: str, default: Any = None) -> Any:
    """Returns one of dask-jobqueue's settings for SLURM."""
    return dask.config.get(f"jobqueue.slurm.{name}", None) or default


def _security(parts: contextlib.ExitStack) -> distributed.Security | None:
    """Returns the user's certificates, or else makes one for this run, where only the user can read it."""
    if dask.config.get("distributed.comm.require-encryption") is False:
        return None
    if dask.config.get("distributed.comm.tls.ca-file"):
        return distributed.Security(require_encryption=True)
    shared = Path(_setting("shared-temp-directory", ".")).expanduser()
    made = parts.enter_context(temporary_folder(shared))
    # Relative where they can be, since the job script does not quote them.
    cert = shared / made.name / "cert.pem"
    key = cert.with_name("key.pem")
    new: Any = distributed.Security.temporary()
    cert.write_text(new.tls_client_cert)
    key.write_text(new.tls_client_key)
    roles = {
        f"tls_{role}_{kind}": str(file)
        for role in ("scheduler", "worker", "client")
        for kind, file in (("cert", cert), ("key", key))
    }
    return distributed.Security(require_encryption=True, tls_ca_file=str(cert), **roles)


def _cluster(security: distributed.Security | None) -> Any:
    """Starts a scheduler, and returns dask-jobqueue's cluster, which has no jobs yet."""
    from dask_jobqueue import SLURMCluster

    for name, example in ("cores", "16"), ("memory", "32GiB"):
        if not _setting(name):
            variable = f"DASK_JOBQUEUE__SLURM__{name.upper()}={example}"
            raise InputError(f"--slurm needs the {name} of a worker job: set {variable}, for example")
    exports = [f"export DASK_{key.upper().replace('.', '__').replace('-', '_')}={shlex.quote(repr(value))}"
               for key, value in CONFIG.items() if "environ" not in key]  # fmt: skip
    no_web_page = ["--no-dashboard", "--dashboard-address", "127.0.0.1:0"]
    try:
        return SLURMCluster(
            processes=_setting("processes", _setting("cores")),  # much of a task holds the GIL
            python=_setting("python", shlex.quote(sys.executable)),
            job_name="tilestereo-worker",
            log_directory=_setting("log-directory", _LOGS),
            job_script_prologue=[*_setting("job-script-prologue", []), *exports],
            worker_extra_args=[
                *_setting("worker-extra-args", []),
                "--name",
                "job-$SLURM_JOB_ID",
                *no_web_page,
            ],
            security=security,
            scheduler_options={
                "dashboard": False,
                "dashboard_address": "127.0.0.1:0",
                **_setting("scheduler-options", {}),
            },
        )
    except (ValueError, TypeError, RuntimeError) as error:
        raise InputError(f"bad jobqueue.slurm settings: {error}") from None


@contextlib.contextmanager
def slurm_cluster(jobs: int, progress: Progress, waits: Waits) -> Iterator[SharedDaskExecutor]:
    """Yields an executor on so many worker jobs, which are cancelled at the end."""
    with orderly() as parts:
        with signals_deferred():
            parts.enter_context(dask.config.set(CONFIG))
            try:
                cluster = parts.enter_context(_cluster(_security(parts)))
            except ImportError as error:
                raise InputError(f"--slurm needs the extra tilestereo[slurm]: {error}") from None
            client = distributed.Client(cluster, set_as_default=False)
            parts.callback(client.close)
            queue = Jobs(cluster.job_script(), jobs, progress, _setting("log-directory", _LOGS))
            parts.callback(queue.cancel)
            progress.say(f"the scheduler listens at {cluster.scheduler_address}")
        queue.fill()
        executor = SharedDaskExecutor(client, progress, waits, queue.replace_ended, restarts=True)
        yield parts.enter_context(contextlib.closing(executor))
