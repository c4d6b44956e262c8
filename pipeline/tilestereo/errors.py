"""The errors that tilestereo reports. Each message is one sentence that names the cause."""

import contextlib
from collections.abc import Iterator


class TilestereoError(Exception):
    """Any error that is reported to the user without a traceback."""


class InputError(TilestereoError, ValueError):
    """Bad usage or input. Nothing was changed; the command exits with 2."""


class InUseError(InputError):
    """Another run holds the lock on a store or a batch's folder."""


class OtherRunError(InputError):
    """A store holds another run, which only --overwrite replaces."""


class NoDataError(InputError):
    """An image has no data in any pixel."""


class GeometryError(InputError):
    """The pair is not rectified, or its views are unrelated."""


class RunError(TilestereoError, RuntimeError):
    """A run failed; the command exits with 1."""


class ScratchError(RunError):
    """A scratch object is missing or damaged."""


class ClusterError(RunError):
    """The cluster is lost, or has no worker that can do the job."""


class RemoteError(RunError):
    """A server could not be reached, or refused. It says nothing of what is stored there."""


class DeniedError(RemoteError):
    """A server denies access. To those who may not list its files, it may say so of a missing one too."""


class TakenOverError(RunError):
    """A newer run writes the store now."""


class TilestereoWarning(UserWarning):
    """The result is usable, but something about it should be known."""


@contextlib.contextmanager
def remote_as_input() -> Iterator[None]:
    """Turns a server's error into an InputError: before any work, the URL or the credentials are wrong."""
    try:
        yield
    except RemoteError as error:
        raise InputError(str(error)) from None
