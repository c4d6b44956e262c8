"""Files on web servers, through fsspec's session. Only GET is used: a signature holds for one method."""

import contextlib
import os
import re
import tempfile
import threading
from collections.abc import AsyncIterator, Iterator
from http import HTTPStatus
from typing import IO, Any, NoReturn
from urllib.parse import quote

import aiohttp
from fsspec.asyn import sync
from fsspec.implementations.http import HTTPFileSystem

from tilestereo.signed_urls import in_full
from tilestereo.storage.remote import service
from tilestereo.storage.remote.path import RemotePath
from tilestereo.storage.remote.service import Entry, Failure, Part

_TIMEOUT = aiohttp.ClientTimeout(sock_connect=30, sock_read=60)  # seconds of silence
_UNQUOTED = "%/:?&=@!$'()*+,;[]"  # a signature covers the URL exactly as it was written
_PASSING_STATUSES = (408, 429, 500, 502, 503, 504)
_MOST_COPIES = 8
_COPYING_BYTES = 2**20


def _refusal(status: int, file: RemotePath) -> Failure:
    """Returns what a status of 400 or more means."""
    if status in (HTTPStatus.NOT_FOUND, HTTPStatus.GONE):
        return Failure(service.MISSING)
    if status in (HTTPStatus.BAD_REQUEST, HTTPStatus.UNAUTHORIZED, HTTPStatus.FORBIDDEN):
        hint = "; a signed URL may have expired" if file.query else ""
        return Failure(f"{service.DENIED} ({status}){hint}")
    return Failure(f"the server answers {status}", may_pass=status in _PASSING_STATUSES)


def _file_size(answer: aiohttp.ClientResponse, start: int) -> int:
    """Returns the size of the whole file, given an answer with its bytes from `start` on."""
    found = re.fullmatch(rf"bytes {start}-\d+/(\d+)", answer.headers.get("Content-Range", ""))
    if not found:
        raise Failure("the server sent another range than was asked for, or not the file's size")
    return int(found[1])


class _Web:
    """The `Service` for http:// and https://.

    A file on a server without range requests is copied once a visit, to a temporary file without a name.
    """

    def __init__(self) -> None:
        self._files = HTTPFileSystem(skip_instance_cache=True, encoded=True)
        # With trust_env, proxies and ~/.netrc are used.
        self._files.client_kwargs = {"trust_env": True, "timeout": _TIMEOUT, **self._files.client_kwargs}
        self._copies: dict[tuple[RemotePath, str], IO[bytes]] = {}
        self._copies_lock = threading.Lock()

    def failure(self, error: Exception) -> Failure:
        """Returns what an error of aiohttp means."""
        if isinstance(error, aiohttp.ClientSSLError):
            return Failure("the server's certificate is not trusted, or it does not speak TLS")
        if isinstance(error, aiohttp.ClientPayloadError):
            return Failure(service.CUT_SHORT, may_pass=True)
        if isinstance(error, aiohttp.ClientConnectionError | TimeoutError):
            return Failure(service.UNREACHABLE, may_pass=True)
        return Failure(getattr(error, "strerror", None) or type(error).__name__)

    @contextlib.asynccontextmanager
    async def _get(self, file: RemotePath, **headers: str) -> AsyncIterator[aiohttp.ClientResponse]:
        """Yields the answer to a GET, before its body has been read."""
        session = await self._files.set_session()
        url = self._files.encode_url(quote(in_full(str(file)), safe=_UNQUOTED))
        options = dict(self._files.kwargs)
        options["headers"] = {"Accept-Encoding": "identity", **options.get("headers", {}), **headers}
        async with session.get(url, **options) as answer:
            if not answer.ok and answer.status != HTTPStatus.REQUESTED_RANGE_NOT_SATISFIABLE:
                raise _refusal(answer.status, file)
            if answer.url.path.endswith("/") and answer.content_type == "text/html":  # a folder's index
                raise Failure(service.MISSING)
            yield answer

    def _wait_for(self, request: Any, *arguments: Any) -> Any:
        """Runs a coroutine function in fsspec's thread, and returns its result."""
        return sync(self._files.loop, request, *arguments)

    async def _stated_size(self, file: RemotePath) -> int | None:
        """Returns a file's size, if the server says it in advance."""
        async with self._get(file, Range="bytes=0-0") as answer:
            if answer.status == HTTPStatus.PARTIAL_CONTENT:
                await answer.read()  # so that the connection can be used again
                return _file_size(answer, 0)
            if not answer.ok:
                return 0
            return None if "Content-Encoding" in answer.headers else answer.content_length

    def size(self, file: RemotePath) -> int:
        """Returns a file's size in bytes."""
        size: int | None = self._wait_for(self._stated_size, file)
        return self.read_part(file, 0, 1).file_size if size is None else size

    async def _read(self, file: RemotePath) -> bytes:
        """Returns a whole file."""
        async with self._get(file) as answer:
            return await answer.read()

    def read(self, file: RemotePath) -> bytes:
        """Returns a whole file."""
        return bytes(self._wait_for(self._read, file))

    async def _part_or_copy(self, file: RemotePath, start: int, end: int) -> Part | IO[bytes]:
        """Returns the start of a range, or a copy of the file if the server sends all of it."""
        async with self._get(file, Range=f"bytes={start}-{end - 1}") as answer:
            if answer.status == HTTPStatus.PARTIAL_CONTENT:
                return Part(await answer.read(), _file_size(answer, start))
            if not answer.ok:  # no byte of the file lies in the range
                return Part(b"", 0)
            with contextlib.ExitStack() as on_failure:
                copy = on_failure.enter_context(tempfile.TemporaryFile())
                async for piece in answer.content.iter_chunked(_COPYING_BYTES):
                    copy.write(piece)
                on_failure.pop_all()
            return copy

    def _part_of_copy(self, file: RemotePath, start: int, end: int) -> Part | None:
        """Returns a part of a file, if this process has a copy of it."""
        with self._copies_lock:
            copy = self._copies.get((file, file.visit))
            if copy is None:
                return None
            size = copy.seek(0, os.SEEK_END)
            copy.seek(start)
            return Part(copy.read(end - start), size)

    def read_part(self, file: RemotePath, start: int, end: int) -> Part:
        """Returns a part of a file."""
        while not (part := self._part_of_copy(file, start, end)):
            found = self._wait_for(self._part_or_copy, file, start, end)
            if isinstance(found, Part):
                reached = start + len(found.content)
                if found.content and reached < min(end, found.file_size):  # a server may cap its ranges
                    return Part(found.content + self.read_part(file, reached, end).content, found.file_size)
                return found
            with self._copies_lock:
                self._copies[file, file.visit] = found
                if len(self._copies) > _MOST_COPIES:
                    self._copies.pop(next(iter(self._copies))).close()
        return part

    def write(self, file: RemotePath, content: bytes = b"") -> NoReturn:
        """Refuses to change anything."""
        raise Failure("a web address can only be read")

    remove = remove_tree = write

    def entries(self, folder: RemotePath, prefix: str) -> Iterator[Entry]:
        """Refuses to list a folder."""
        raise Failure(f"{service.DENIED}: a web server's folders cannot be listed")


connect = _Web
