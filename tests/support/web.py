"""Small HTTP servers on loopback, in a thread: for files, or in front of another server."""

import contextlib
import http.client
import re
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple
from urllib.parse import parse_qsl, unquote


class Request(NamedTuple):
    method: str
    target: str  # the path and the query, as they were sent
    headers: dict  # with names in lower case
    body: bytes

    @property
    def path(self):
        return unquote(self.target.partition("?")[0])

    @property
    def query(self):
        return dict(parse_qsl(self.target.partition("?")[2], keep_blank_values=True))


class Answer(NamedTuple):
    status: int
    body: bytes = b""
    headers: dict = {}  # noqa: RUF012
    is_cut_short: bool = False


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def handle(self):
        with contextlib.suppress(ConnectionError):
            super().handle()

    def respond(self):
        headers = {name.lower(): value for name, value in self.headers.items()}
        request = Request(
            self.command, self.path, headers, self.rfile.read(int(headers.get("content-length", 0)))
        )
        self.server.requests.append(request)
        answer = self.server.answer(request)
        self.send_response_only(answer.status)
        for name, value in {"content-length": len(answer.body), **answer.headers}.items():
            self.send_header(name, str(value))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(answer.body[: len(answer.body) // 2] if answer.is_cut_short else answer.body)
        self.close_connection = answer.is_cut_short

    do_GET = do_HEAD = do_PUT = do_POST = do_DELETE = respond


@contextlib.contextmanager
def serving(answer, tls=None):
    """Yields a server with a `url`, the `requests` that it has had, and a function `answer` to replace."""
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as server:
        if tls:
            server.socket = tls.wrap_socket(server.socket, server_side=True)
        server.url = f"{'https' if tls else 'http'}://127.0.0.1:{server.server_port}"
        server.answer = answer
        server.requests = []
        threading.Thread(target=server.serve_forever, args=(0.01,)).start()
        try:
            yield server
        finally:
            server.shutdown()


def ranged(content, wanted):
    """Returns the answer to a GET with this value of the header Range, or without one."""
    if not wanted:
        return Answer(200, content)
    first, last = re.fullmatch(r"bytes=(\d+)-(\d*)", wanted).groups()
    part = content[int(first) : int(last or len(content)) + 1]
    if not part:
        return Answer(416)
    return Answer(206, part, {"content-range": f"bytes {first}-{int(first) + len(part) - 1}/{len(content)}"})


def file_in(folder, request):
    """Answers as a web server for a folder does."""
    file = folder / request.path.lstrip("/")
    if file.is_dir() and not request.path.endswith("/"):
        return Answer(301, headers={"location": f"{request.path}/"})
    if file.is_dir():
        return Answer(200, b"<html>", {"content-type": "text/html"})
    return ranged(file.read_bytes(), request.headers.get("range")) if file.exists() else Answer(404)


def forwarded(url, request):
    """Returns the answer of the server at a URL on loopback."""
    with contextlib.closing(http.client.HTTPConnection(url.removeprefix("http://"))) as connection:
        connection.request(request.method, request.target, request.body, request.headers)
        answer = connection.getresponse()
        headers = {name.lower(): value for name, value in answer.getheaders() if name != "Connection"}
        return Answer(answer.status, answer.read(), headers)
