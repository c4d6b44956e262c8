"""What every kind of server offers, and how its failures are retried and reported.

Each process finds its own credentials, so that none is sent to another.
"""

import errno
import functools
import importlib
import time
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import TYPE_CHECKING, NamedTuple, Protocol, TypeVar

from tilestereo.errors import DeniedError, InputError, RemoteError

if TYPE_CHECKING:
    from tilestereo.storage.remote.path import RemotePath

T = TypeVar("T")
R = TypeVar("R")

DENIED = "access is denied"
UNREACHABLE = "the server cannot be reached"
CUT_SHORT = "the server's answer was cut short"
NO_BUCKET = "there is no such bucket"
MISSING = "No such file or directory"

_PAUSES = (0.1, 0.4, 1.6, 3.2)  # seconds before each further attempt
_REQUESTS_AT_ONCE = 8
_MODULES = {"s3": "s3", "gs": "gs", "az": "az", "http": "web", "https": "web"}
SCHEMES = tuple(_MODULES)


class Part(NamedTuple):
    """Some bytes of a file."""

    content: bytes
    file_size: int


class Entry(NamedTuple):
    """A name in a folder."""

    name: str
    is_folder: bool


class Failure(Exception):
    """A failed request, in words that quote nothing from the request or the answer."""

    def __init__(self, cause: str, may_pass: bool = False) -> None:
        super().__init__(cause)
        self.cause = cause
        self.may_pass = may_pass  # and the client library has not tried again already


class Service(Protocol):
    """One process's connection to one kind of server. Its methods raise what its library does."""

    def failure(self, error: Exception) -> Failure:
        """Returns what an error of the library means."""

    def size(self, file: "RemotePath") -> int:
        """Returns a file's size in bytes."""

    def read(self, file: "RemotePath") -> bytes:
        """Returns a whole file."""

    def read_part(self, file: "RemotePath", start: int, end: int) -> Part:
        """Returns those of the bytes from `start` up to `end` that the file has, and with any its size."""

    def write(self, file: "RemotePath", content: bytes) -> None:
        """Writes a file, whole or not at all."""

    def remove(self, file: "RemotePath") -> None:
        """Removes a file."""

    def remove_tree(self, folder: "RemotePath") -> None:
        """Removes every file below a folder."""

    def entries(self, folder: "RemotePath", prefix: str) -> Iterator[Entry]:
        """Yields the names in a folder that start with `prefix`."""


class Uploads(Protocol):
    """A service to which several processes can upload one file. Only S3 is one."""

    def begin_upload(self, file: "RemotePath") -> str:
        """Returns the name of a new upload."""

    def upload_part(self, file: "RemotePath", upload: str, number: int, content: bytes) -> str:
        """Uploads the part of this number, from 0, and returns a receipt."""

    def finish_upload(self, file: "RemotePath", upload: str, receipts: Sequence[str]) -> None:
        """Makes the file appear."""

    def abort_upload(self, file: "RemotePath", upload: str) -> None:
        """Removes the parts."""


@functools.cache
def connection(scheme: str) -> Service:
    """Returns this process's service for a kind of URL. Its library, slow to import, is loaded only now."""
    try:
        module = importlib.import_module(f"{__package__}.{_MODULES[scheme]}")
    except ModuleNotFoundError as error:
        raise InputError(f"{scheme}:// needs the extra tilestereo[{scheme}]: {error}") from None
    service: Service = module.connect()
    return service


def ask(path: "RemotePath", request: Callable[[Service], T]) -> T:
    """Returns the result of a request about a path, and tries again after a failure that may pass.

    Raises:
        FileNotFoundError: the file is missing.
        DeniedError: access is denied, which some servers also say of a missing file.
        RemoteError: any other failure.
    """
    service = connection(path.scheme)
    for pause in (*_PAUSES, None):
        try:
            return request(service)
        except RemoteError:
            raise
        except Exception as error:
            failure = error if isinstance(error, Failure) else service.failure(error)
        if pause is None or not failure.may_pass:
            break
        time.sleep(pause)
    # Raised outside the handler: the library's error may quote a header or a signature, and is not chained.
    if failure.cause == MISSING:
        raise FileNotFoundError(errno.ENOENT, MISSING, str(path))
    kind = DeniedError if failure.cause.startswith(DENIED) else RemoteError
    raise kind(f"cannot use {path}: {failure.cause}")


def side_by_side(request: Callable[[T], R], items: Sequence[T]) -> list[R]:
    """Returns the result of a request for each item, with several under way at once."""
    with ThreadPoolExecutor(_REQUESTS_AT_ONCE) as threads:
        return list(threads.map(request, items))
