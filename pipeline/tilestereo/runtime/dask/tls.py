"""The TLS of a cluster on this machine, which follows Dask's settings for other clusters."""

import dask
import distributed

from tilestereo.errors import InputError

_ROLES = "scheduler", "worker", "client"
_WITHOUT = "DASK_DISTRIBUTED__COMM__REQUIRE_ENCRYPTION=False does without it on loopback"


def for_local_cluster() -> distributed.Security:
    """Returns no TLS unless the settings demand it; and then their certificates, or else one for this run.

    Raises:
        InputError: their files cannot be used, or no certificate can be made.
    """
    if not dask.config.get("distributed.comm.require-encryption"):
        return distributed.Security(require_encryption=False, tls_ca_file=None)
    try:
        if not all(dask.config.get(f"distributed.comm.tls.{role}.cert") for role in _ROLES):
            made: distributed.Security = distributed.Security.temporary()
            return made
        security = distributed.Security()
        for role in _ROLES:
            security.get_connection_args(role)
    except ImportError:
        cause = "without certificates in distributed.comm.tls that needs the package cryptography"
    except (OSError, TypeError) as error:
        cause = f"the files in distributed.comm.tls cannot be used ({error})"
    else:
        return security
    raise InputError(f"Dask's settings demand TLS, and {cause}; {_WITHOUT}")
