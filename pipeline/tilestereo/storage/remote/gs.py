"""Buckets on Google Cloud Storage, through gcsfs."""

import logging
from typing import Any

import aiohttp
from gcsfs.core import GCSFileSystem  # the package's default class also asks about each bucket, by gRPC

from tilestereo.storage.remote import service
from tilestereo.storage.remote.fsspec_bucket import FsspecBucket

logging.getLogger("gcsfs").addHandler(logging.NullHandler())  # or it prints a traceback for each failure


class _GoogleCloud(FsspecBucket):
    """The `Service` for gs://."""

    def file_system(self, **options: Any) -> Any:
        """Returns a new file system, with Google's default credentials unless the user has set others."""
        return GCSFileSystem(**options)

    def cause(self, error: Exception) -> str | None:
        """Returns an error of gcsfs in plain words, unless it is a rare one."""
        status = getattr(error, "code", None)
        if status == 401:
            return f"{service.DENIED}: Google's default credentials are missing or have expired"
        if str(error).startswith("Forbidden"):
            return service.DENIED
        if "requester pays" in str(error):
            return "the requester pays for this bucket: set FSSPEC_GS_REQUESTER_PAYS to your project"
        if isinstance(error, aiohttp.ClientConnectionError):
            return service.UNREACHABLE
        return f"the server answers {status}" if isinstance(status, int) else None


connect = _GoogleCloud
