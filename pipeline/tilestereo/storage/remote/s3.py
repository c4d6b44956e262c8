"""Buckets on S3, through s3fs's connection. Each operation is one request."""

import contextlib
from collections.abc import Iterator, Sequence
from typing import Any

from fsspec.asyn import sync
from s3fs import S3FileSystem

from tilestereo.storage.remote import service
from tilestereo.storage.remote.path import RemotePath
from tilestereo.storage.remote.service import Entry, Failure, Part

_CAUSES_BY_CODE = {
    "404": service.MISSING,
    "NoSuchKey": service.MISSING,
    "NoSuchUpload": service.MISSING,
    "403": service.DENIED,
    "AccessDenied": service.DENIED,
    "NoSuchBucket": service.NO_BUCKET,
    "EndpointConnectionError": service.UNREACHABLE,
    "NoCredentialsError": "no credentials were found in the environment or in ~/.aws",
    "InvalidAccessKeyId": "the access key is unknown",
    "SignatureDoesNotMatch": "the secret key is wrong",
    "ExpiredToken": "the credentials have expired",
}
_PAST_THE_END = "InvalidRange"


def _error_code(error: Exception) -> str:
    """Returns S3's code for an error, or else the name of its type."""
    response = getattr(error.__cause__, "response", None)
    return str(response["Error"]["Code"]) if isinstance(response, dict) else type(error).__name__


async def _whole_body(answer: dict[str, Any]) -> bytes:
    """Returns the body of an answer to `get_object`."""
    try:
        return bytes(await answer["Body"].read())
    except Exception:
        raise Failure(service.CUT_SHORT, may_pass=True) from None
    finally:
        answer["Body"].close()


def _prefix_of(folder: RemotePath) -> str:
    """Returns what the keys below a folder start with."""
    return f"{folder.key}/" if folder.key else ""


class _S3:
    """The `Service` for s3://."""

    def __init__(self) -> None:
        self._files = S3FileSystem(skip_instance_cache=True, use_listings_cache=False, max_concurrency=1)

    def failure(self, error: Exception) -> Failure:
        """Returns S3's code for an error, in plain words unless it is a rare one."""
        code = _error_code(error)
        return Failure(_CAUSES_BY_CODE.get(code, code))

    def _call(self, method: str, path: RemotePath, **options: Any) -> Any:
        """Makes one request to a path's bucket."""
        return self._files.call_s3(method, Bucket=path.host, **self._files.req_kw, **options)

    def _call_on_file(self, method: str, file: RemotePath, **options: Any) -> Any:
        """Makes a request about a file, and tells a missing one from a forbidden one if it can."""
        try:
            return self._call(method, file, Key=file.key, **options)
        except PermissionError:
            # With rights that are limited to a prefix, S3 denies access to a missing key.
            listed = None
            with contextlib.suppress(PermissionError):
                listed = next(self._pages(file, Prefix=file.key, MaxKeys=1)).get("Contents", [])
            if listed is None or any(entry["Key"] == file.key for entry in listed):
                raise
            raise Failure(service.MISSING) from None

    def _pages(self, path: RemotePath, **options: Any) -> Iterator[dict[str, Any]]:
        """Yields every page of a listing. A server may end a page anywhere, even before its first key."""
        while True:
            page = self._call("list_objects_v2", path, **options)
            yield page
            if not page.get("IsTruncated"):
                return
            options["ContinuationToken"] = page["NextContinuationToken"]

    def size(self, file: RemotePath) -> int:
        """Returns a file's size in bytes."""
        return int(self._call_on_file("head_object", file)["ContentLength"])

    def read(self, file: RemotePath) -> bytes:
        """Returns a whole file."""
        return bytes(sync(self._files.loop, _whole_body, self._call_on_file("get_object", file)))

    def read_part(self, file: RemotePath, start: int, end: int) -> Part:
        """Returns a part of a file."""
        try:
            answer = self._call_on_file("get_object", file, Range=f"bytes={start}-{end - 1}")
        except OSError as error:
            if _error_code(error) != _PAST_THE_END:
                raise
            return Part(b"", 0)
        content = sync(self._files.loop, _whole_body, answer)
        if "ContentRange" not in answer:  # the server has sent all of it
            return Part(content[start:end], len(content))
        return Part(content, int(answer["ContentRange"].rpartition("/")[2]))

    def write(self, file: RemotePath, content: bytes) -> None:
        """Writes a file."""
        self._files.pipe_file(f"{file.host}/{file.key}", content)

    def begin_upload(self, file: RemotePath) -> str:
        """Returns the name of a new multipart upload."""
        return str(self._call("create_multipart_upload", file, Key=file.key)["UploadId"])

    def upload_part(self, file: RemotePath, upload: str, number: int, content: bytes) -> str:
        """Uploads a part, and returns its entity tag."""
        part = {"PartNumber": number + 1, "Body": content}
        return str(self._call("upload_part", file, Key=file.key, UploadId=upload, **part)["ETag"])

    def finish_upload(self, file: RemotePath, upload: str, receipts: Sequence[str]) -> None:
        """Makes the file appear."""
        parts = {"Parts": [{"PartNumber": number, "ETag": tag} for number, tag in enumerate(receipts, 1)]}
        self._call("complete_multipart_upload", file, Key=file.key, UploadId=upload, MultipartUpload=parts)

    def abort_upload(self, file: RemotePath, upload: str) -> None:
        """Removes an upload's parts."""
        self._call("abort_multipart_upload", file, Key=file.key, UploadId=upload)

    def remove(self, file: RemotePath) -> None:
        """Removes a file."""
        self._call("delete_object", file, Key=file.key)

    def remove_tree(self, folder: RemotePath) -> None:
        """Removes a page of the listing at a time, and one by one what the server will not remove in bulk."""
        bucket = RemotePath(folder.scheme, folder.host, "")
        for page in self._pages(folder, Prefix=f"{folder.key}/"):
            left = [{"Key": entry["Key"]} for entry in page.get("Contents", [])]
            if left:
                with contextlib.suppress(OSError):
                    answer = self._call("delete_objects", folder, Delete={"Objects": left, "Quiet": True})
                    left = answer.get("Errors", [])
            service.side_by_side(RemotePath.unlink, [bucket / entry["Key"] for entry in left])

    def entries(self, folder: RemotePath, prefix: str) -> Iterator[Entry]:
        """Yields the names in a folder that start with `prefix`."""
        start = _prefix_of(folder)
        for page in self._pages(folder, Prefix=start + prefix, Delimiter="/"):
            for file in page.get("Contents", []):
                yield Entry(file["Key"].removeprefix(start), is_folder=False)
            for below in page.get("CommonPrefixes", []):
                yield Entry(below["Prefix"].removeprefix(start).rstrip("/"), is_folder=True)


connect = _S3
