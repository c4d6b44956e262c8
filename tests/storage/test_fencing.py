"""A run's right to write a store."""

import time
from concurrent.futures import ThreadPoolExecutor
from unittest import mock

import pytest

from support.servers import wait_until
from tilestereo.errors import TakenOverError
from tilestereo.storage.store import fencing, nodes
from tilestereo.storage.store.fencing import FencingToken
from tilestereo.storage.store.store import Store


def test_one_look_at_the_owner_covers_the_writes_of_one_lease(tmp_path):
    token = FencingToken.candidate(tmp_path).take_over()
    with mock.patch.object(fencing, "_current_value", wraps=fencing._current_value) as look:
        for leases in 0.1, 0.5, 0.9, 1.1, 1.2:
            with mock.patch("time.time", return_value=leases * token.lease_seconds):
                token.check_lease()
    assert look.call_count == 2


def test_no_write_of_the_older_run_is_allowed_once_the_newer_one_has_taken_over(tmp_path):
    older = FencingToken.candidate(tmp_path).take_over()
    allowed = []

    def keep_writing():
        while True:
            asked = time.monotonic()
            older.check_lease()
            allowed.append(asked)
            time.sleep(0.001)

    with ThreadPoolExecutor() as threads:
        writing = threads.submit(keep_writing)
        wait_until(lambda: allowed)
        FencingToken.candidate(tmp_path).take_over()
        taken = time.monotonic()
        with pytest.raises(TakenOverError):
            writing.result(timeout=60)
    assert allowed[-1] < taken


def test_a_run_that_is_replaced_while_it_reads_does_not_write_afterwards(tmp_path):
    older = Store(tmp_path, FencingToken.candidate(tmp_path).take_over())
    older.set_attributes({"run": "older"})

    def list_and_be_replaced(_):
        FencingToken.candidate(tmp_path).take_over()
        return {}

    with mock.patch.object(nodes, "members", list_and_be_replaced), pytest.raises(TakenOverError):
        older.consolidate()
    assert "consolidated_metadata" not in nodes.read(tmp_path)
