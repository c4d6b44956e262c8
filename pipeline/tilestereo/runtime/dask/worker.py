"""A local worker process. It imports this module first, and the rest when it starts."""

import signal
from collections.abc import Sequence
from typing import Any

import distributed

from tilestereo.runtime import startup


class Worker(distributed.Worker):
    """A Dask worker that imports `modules`, and loads their cached kernels, before it joins the cluster."""

    def __init__(self, *args: Any, modules: Sequence[str], **kwargs: Any) -> None:
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches the whole group, and is the driver's
        startup.exit_quickly()
        with startup.importing(), startup.without(startup.BOTO3):
            from tilestereo.runtime import kernels

            kernels.load(modules, may_compile=False)
        super().__init__(*args, **kwargs)
