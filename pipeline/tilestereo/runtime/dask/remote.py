"""A Dask cluster that is already running. TLS comes from Dask's own settings."""

import contextlib
import json
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import dask
import distributed

from tilestereo.errors import InputError, RunError
from tilestereo.runtime.dask.link import POLL_SECONDS
from tilestereo.runtime.dask.setup import orderly
from tilestereo.runtime.dask.shared import SharedDaskExecutor
from tilestereo.runtime.executor import Waits
from tilestereo.runtime.progress import Progress

_TLS_ADVICE = "set Dask's distributed.comm.tls.ca-file, .client.cert and .client.key"


class _Client(distributed.Client):
    """A client that gives up on a frozen scheduler, which accepts a connection and then says nothing."""

    def start(self, **options: Any) -> None:
        """Connects within twice the `timeout`: Dask's own covers only the first step."""
        super().start(callback_timeout=2 * options["timeout"], **options)  # type: ignore[no-untyped-call]


def borrowed(
    client: distributed.Client, progress: Progress, waits: Waits
) -> contextlib.AbstractContextManager[SharedDaskExecutor]:
    """Returns the context of an executor on the caller's own client, which is left open."""
    return contextlib.closing(SharedDaskExecutor(client, progress, waits))


def address_in(file: Path, progress: Progress, wait: float) -> str:
    """Returns the address in a Dask scheduler file, for which it waits up to `wait` seconds.

    A job that starts beside its scheduler may come first, or find the file still empty.
    """
    deadline = time.monotonic() + wait
    has_said = False
    while file.parent.is_dir() and not (file.exists() and file.stat().st_size):
        if time.monotonic() >= deadline:
            raise RunError(f"no scheduler has written {file} in {wait:g} s")
        if not has_said:
            progress.say(f"waiting for a scheduler to write {file}, for up to {wait:g} s", always=True)
            has_said = True
        time.sleep(POLL_SECONDS)
    try:
        return str(json.loads(file.read_bytes())["address"])
    except OSError as error:
        raise InputError(f"cannot read {file}: {error.strerror}") from None
    except (ValueError, KeyError, TypeError):
        raise InputError(f"{file} is not a Dask scheduler file") from None


def _connect(address: str, wait: float) -> distributed.Client:
    """Connects to a scheduler, with TLS if its address asks for that."""
    if "@" in address:
        raise InputError("a scheduler's address takes no user or password: Dask authenticates by TLS")
    usual = dask.utils.parse_timedelta(dask.config.get("distributed.comm.timeouts.connect"))
    is_tls = address.lower().startswith("tls://")
    if is_tls and not dask.config.get("distributed.comm.tls.client.cert"):
        raise InputError(f"{address} needs a certificate: {_TLS_ADVICE}")
    try:
        security = distributed.Security(require_encryption=True) if is_tls else distributed.Security()
        security.get_connection_args("client")
    except (OSError, TypeError) as error:
        raise InputError(f"the TLS files cannot be used ({error}): {_TLS_ADVICE}") from None
    try:
        return _Client(  # type: ignore[no-untyped-call]
            address, timeout=max(2, min(wait, usual)), security=security, set_as_default=False
        )
    except (ValueError, RuntimeError) as error:
        raise InputError(f"bad scheduler address {address!r}: {error}") from None
    except OSError as error:
        cause = error.__cause__ or error
        raise RunError(f"cannot connect to the scheduler at {address}: {cause}") from None


@contextlib.contextmanager
def connected(address: str, progress: Progress, waits: Waits) -> Iterator[SharedDaskExecutor]:
    """Yields an executor on the cluster at an address, which is left running."""
    with orderly() as parts:
        client = _connect(address, waits.worker)
        parts.callback(client.close)
        yield parts.enter_context(borrowed(client, progress, waits))
