"""Containers in Azure Blob Storage, through adlfs."""

from typing import Any

from adlfs import AzureBlobFileSystem

from tilestereo.storage.remote import service
from tilestereo.storage.remote.fsspec_bucket import FsspecBucket
from tilestereo.storage.remote.service import Failure

_CAUSES_BY_STATUS = {401: service.DENIED, 403: service.DENIED, 404: service.NO_BUCKET}
_CAUSES_BY_TYPE = {
    "ServiceRequestError": service.UNREACHABLE,
    "ClientAuthenticationError": "no credentials were found",
}
_NO_ACCOUNT = "set AZURE_STORAGE_ACCOUNT_NAME, or a well-formed AZURE_STORAGE_CONNECTION_STRING"


class _Azure(FsspecBucket):
    """The `Service` for az://."""

    def file_system(self, **options: Any) -> Any:
        """Returns a new file system, for the account that the environment names."""
        try:
            return AzureBlobFileSystem(max_concurrency=1, **options)
        except ValueError:
            raise Failure(_NO_ACCOUNT) from None

    def cause(self, error: Exception) -> str | None:
        """Returns an error of Azure's library in plain words, unless it is a rare one."""
        status = getattr(error, "status_code", None)
        if status:
            return _CAUSES_BY_STATUS.get(status, f"the server answers {status}")
        return _CAUSES_BY_TYPE.get(type(error).__name__)


connect = _Azure
