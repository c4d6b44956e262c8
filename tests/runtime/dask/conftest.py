"""A separate scheduler, which the tests of this folder share."""

import distributed
import pytest

from support.servers import scheduler, wait_until


@pytest.fixture(scope="package")
def cluster(tmp_path_factory):
    """A scheduler without workers: its file, and a client of it."""
    file = tmp_path_factory.mktemp("cluster") / "scheduler.json"
    with scheduler(file) as (_, address), distributed.Client(address, set_as_default=False) as client:
        yield file, client


@pytest.fixture
def client(cluster):
    """That client, once the workers of earlier tests have gone."""
    _, client = cluster
    wait_until(lambda: not client.nthreads())
    return client
