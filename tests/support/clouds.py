"""As much of Google Cloud Storage and of Azure's blob service as the tests need, for `web.serving`."""

import json
import re
from xml.sax.saxutils import escape

from support.web import Answer, ranged

_PAGE = 5  # names, so that every longer listing is truncated


def _page(files, prefix, delimiter, first):
    """Returns a listing's page as sizes by name, with None for a folder, and the next page's first name."""
    sizes = {}
    for name, content in sorted(files.copy().items()):
        if name.startswith(prefix):
            head, slash, _ = name.removeprefix(prefix).partition("/")
            sizes |= {f"{prefix}{head}/": None} if slash and delimiter else {name: len(content)}
    names = [name for name in sizes if name >= first]
    return {name: sizes[name] for name in names[:_PAGE]}, next(iter(names[_PAGE:]), None)


class CloudStorage:
    """Answers as Google's JSON API does, for the bucket `bucket`."""

    def __init__(self):
        self.objects = {}

    def __call__(self, request):
        bucket, name = re.fullmatch(r".*?/v1/b/([^/]+)(?:/o)?/?(.*)", request.path).groups()
        if bucket != "bucket":
            return Answer(404)
        if request.method == "POST":
            boundary = request.body.partition(b"\n")[0]
            details, content = (
                part.partition(b"\n\n")[2] for part in request.body.split(b"\n" + boundary)[:2]
            )
            name = json.loads(details)["name"]
            self.objects[name] = content
        if not name:
            return self._listing(**request.query)
        content = self.objects.pop(name, None) if request.method == "DELETE" else self.objects.get(name)
        if content is None:
            return Answer(404)
        if request.query.get("alt") == "media":
            return ranged(content, request.headers.get("range"))
        return Answer(200, json.dumps({"name": name, "size": len(content)}).encode())

    def _listing(self, prefix="", delimiter="", pageToken="", **_):
        page, following = _page(self.objects, prefix, delimiter, pageToken)
        listing = {
            "kind": "storage#objects",
            "items": [{"name": name, "size": size} for name, size in page.items() if size is not None],
            "prefixes": [name for name, size in page.items() if size is None],
            "nextPageToken": following,
        }
        return Answer(200, json.dumps(listing).encode())


class BlobService:
    """Answers as Azure's blob service does, for the container `bucket`."""

    def __init__(self):
        self.blobs = {}

    def __call__(self, request):
        container, _, name = request.path.removeprefix("/account/").partition("/")
        if container != "bucket":
            return Answer(404, headers={"x-ms-error-code": "ContainerNotFound"})
        if not name:
            return self._listing(**request.query) if request.query.get("comp") == "list" else Answer(200)
        if request.method == "PUT":
            self.blobs[name] = request.body
            return Answer(201)
        content = self.blobs.pop(name, None) if request.method == "DELETE" else self.blobs.get(name)
        if content is None:
            return Answer(404, headers={"x-ms-error-code": "BlobNotFound"})
        if request.method == "DELETE":
            return Answer(202)
        answer = ranged(content, request.headers.get("x-ms-range"))
        return answer._replace(headers={**answer.headers, "x-ms-blob-type": "BlockBlob", "etag": '"1"'})

    def _listing(self, prefix="", delimiter="", marker="", **_):
        page, following = _page(self.blobs, prefix, delimiter, marker)
        elements = ""
        for name, size in page.items():
            properties = f"<Content-Length>{size}</Content-Length><BlobType>BlockBlob</BlobType>"
            if size is None:
                elements += f"<BlobPrefix><Name>{escape(name)}</Name></BlobPrefix>"
            else:
                elements += f"<Blob><Name>{escape(name)}</Name><Properties>{properties}</Properties></Blob>"
        body = (
            f'<EnumerationResults ServiceEndpoint="" ContainerName="bucket"><Prefix>{escape(prefix)}</Prefix>'
            f"<Delimiter>{delimiter}</Delimiter><Blobs>{elements}</Blobs>"
            f"<NextMarker>{escape(following or '')}</NextMarker></EnumerationResults>"
        )
        return Answer(200, body.encode(), {"content-type": "application/xml"})
