"""A local worker process. It imports this module first, and the rest when it starts."""

import signal
from typing import Any

import distributed

from tilestereo import lean


class Worker(distributed.Worker):
    def __init__(self, *args: Any, **kwargs: Any) -> None:
        signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches the whole group, and is the driver's
        lean.exit_quickly()
        with lean.importing(), lean.without(lean.BOTO3, lean.BLAS):
            import tilestereo.storage.images  # noqa: F401
            from tilestereo.tasks import kernels

            kernels.load(may_compile=False)
        super().__init__(*args, **kwargs)
