"""Telling a URL from a local path, and taking it apart. No message repeats one: it may hold a credential."""

import re

from tilestereo.errors import InputError
from tilestereo.storage.remote.path import RemotePath
from tilestereo.storage.remote.service import SCHEMES

_OTHER_SCHEMES = {"gcs": "gs", "abfs": "az"}
_BUCKET_AND_KEY = re.compile(r"(?!.*::)(?P<host>[\w.-]+)(/(?P<key>[^?]*))?")
_WEB_ADDRESS = re.compile(
    r"(?P<host>([\w.-]+|\[[\da-fA-F:.]+\])(:\d{1,5})?)(/(?P<key>[^?#]*))?(?P<query>\?[^#]*)?(#.*)?"
)
_GDAL_PATH = re.compile(
    r"/vsi(s3|gs|az|adls|oss|swift|curl|hdfs|webhdfs|zip|gzip|tar|7z|rar|mem|subfile|sparse|stdin|stdout"
    r"|crypt|cached|pmtiles)(_streaming|_redirect)?(?:[/?]|$)"
)
_WITH_ONE_SLASH = re.compile(rf"(?i)({'|'.join(SCHEMES)}):/(?!/)")  # what pathlib makes of a URL
_SUPPORTED = "s3://, gs://, az://, https:// and http://"


def is_url(name: str) -> bool:
    """Returns whether a name is meant as a URL, or as a path in one of GDAL's virtual file systems."""
    return "://" in name or bool(_GDAL_PATH.match(name) or _WITH_ONE_SLASH.match(name))


def _from_gdal(name: str) -> str:
    """Returns the URL for a name such as /vsis3/BUCKET/KEY, and any other name as it is."""
    found = _GDAL_PATH.match(name)
    if not found:
        return name
    system = found[1]
    rest = name[found.end() :]
    if system in SCHEMES:
        return f"{system}://{rest}"
    if system == "curl" and found[0].endswith("/"):
        return _WITH_ONE_SLASH.sub(r"\1://", rest, count=1) if "://" not in rest else rest
    raise InputError(f"GDAL's /vsi{system} paths are not supported: give a file, or a URL with {_SUPPORTED}")


def parse(name: str) -> RemotePath:
    """Returns the path that a URL names, or raises InputError if it is malformed or of another kind."""
    if _WITH_ONE_SLASH.match(name):
        raise InputError("a URL needs two slashes: in Python, give it as a string and not as a Path")
    scheme, _, rest = _from_gdal(name).partition("://")
    scheme = _OTHER_SCHEMES.get(scheme.lower(), scheme.lower())
    if scheme not in SCHEMES:
        raise InputError(f"of all URLs only {_SUPPORTED} are supported")
    if scheme.startswith("http"):
        found = _WEB_ADDRESS.fullmatch(rest)
        if not found:
            raise InputError(
                f"write the URL as {scheme}://HOST/PATH: a password comes from ~/.netrc, never from a URL"
            )
        return RemotePath(scheme, found["host"], found["key"] or "", found["query"] or "")
    found = _BUCKET_AND_KEY.fullmatch(rest)
    if not found:
        raise InputError(
            f"write a bucket's URL as {scheme}://BUCKET/KEY, with no ? or :: in it: "
            "credentials come from the environment or the provider's own files, never from a URL"
        )
    if scheme != "s3" and "#" in rest:  # gcsfs and adlfs may cut a name short there
        raise InputError(f"a {scheme}:// URL cannot hold a #")
    return RemotePath(scheme, found["host"], (found["key"] or "").rstrip("/"))
