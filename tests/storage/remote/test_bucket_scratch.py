"""Scratch data in a bucket: few requests, few bytes, a bounded cache, and nothing stale or damaged."""

import dataclasses
import functools
import os
import tracemalloc
import uuid
from collections import Counter

import numpy as np
import pytest

import tilestereo
from support.pairs import plane
from support.servers import connected
from support.stores import assert_same_bits
from support.web import forwarded, serving
from tilestereo.errors import ScratchError
from tilestereo.grid import Box, Grid
from tilestereo.runtime import scratch as run_scratch
from tilestereo.runtime.resources import BASELINE, MIB, Budget, Projection
from tilestereo.stereo.ingest.pieces import WINDOW_CUTS, cut_into_pieces
from tilestereo.storage.patches import expect_rims, read_patches, rims_first, tile_key
from tilestereo.storage.scratch import cache
from tilestereo.storage.scratch.bucket import LEAST_ROOM, MOST_ROOM, BucketScratch

pytestmark = pytest.mark.cluster
PROJECTION = Projection(100 * MIB, 0, 0, 0, 0)


@pytest.fixture(scope="module")
def proxy(bucket):
    with serving(None) as proxy:
        proxy.answer = functools.partial(forwarded, os.environ["AWS_ENDPOINT_URL"])
        with connected({"AWS_ENDPOINT_URL": proxy.url}):
            yield proxy


@pytest.fixture
def scratch(proxy, bucket):
    proxy.requests.clear()
    yield BucketScratch(bucket / uuid.uuid4().hex)
    cache.limit(0)


def in_another_process(scratch):
    """Returns the same data, of which nothing is cached."""
    return dataclasses.replace(scratch, attempt=uuid.uuid4().hex)


def noise(*shape):
    """Returns uint16 that cannot be compressed."""
    return np.random.default_rng(0).integers(0, 2**16, shape, np.uint16)


def bytes_asked_for(requests):
    ranges = [request.headers["range"].removeprefix("bytes=").split("-") for request in requests]
    return sum(int(last) + 1 - int(first) for first, last in ranges)


def test_an_object_takes_one_request_to_write_and_one_to_read(scratch, proxy):
    arrays = {
        "ramp": np.arange(10**5).reshape(100, -1)[:, ::2],
        "noise": noise(999),
        "none": np.zeros((0, 2)),
    }
    scratch.write("key", arrays)
    reader = in_another_process(scratch)
    for each in scratch, reader, reader:
        with each.open("key") as stored:
            for name, array in arrays.items():
                np.testing.assert_array_equal(stored[name], array, strict=True)
                assert stored[name].flags.writeable  # as the kernels' signatures need
    assert [request.method for request in proxy.requests] == ["PUT", "GET"]
    assert (scratch.root / "key").stat().st_size < arrays["ramp"].nbytes / 4


def test_a_halo_fetches_the_rims_of_the_tiles_above_and_below(scratch, proxy):
    grid = Grid((3072, 1024), (1024, 1024))
    image = noise(*grid.shape)
    cores = {tile_key("grey", grid, tile): grid.core(tile) for tile in range(3)}
    for key, core in cores.items():
        scratch.write(key, rims_first(cut_into_pieces("grey", image[core.slices], core, WINDOW_CUTS), core))
    reader = in_another_process(scratch)

    def requests_for(halo):
        proxy.requests.clear()
        box = grid.window(1, (halo, 0))
        expect_rims(reader, cores, box, 2)
        read = read_patches(reader, cores, "grey", box, grid.image, np.uint16, 0)
        np.testing.assert_array_equal(read, image[box.slices])
        return proxy.requests

    assert len(requests_for(40)) == 3
    assert bytes_asked_for(proxy.requests) < 1.4 * 2 * 1024**2
    assert [len(requests_for(halo)) for halo in (64, 150, 900)] == [0, 2, 2]


def test_of_a_large_object_only_the_wanted_arrays_are_fetched_and_together(scratch, proxy):
    box = Box(0, 0, 1024, 8192)
    image = noise(*box.shape)
    scratch.write("key", cut_into_pieces("grey", image, box, WINDOW_CUTS))
    proxy.requests.clear()
    wanted = Box(900, 3000, 1024, 5000)
    read = read_patches(in_another_process(scratch), ["key"], "grey", wanted, box, np.uint16, 0)
    np.testing.assert_array_equal(read, image[wanted.slices])
    assert len(proxy.requests) <= 3
    assert bytes_asked_for(proxy.requests) < image.nbytes / 2


def test_an_array_that_is_larger_than_the_cache_is_fetched_once(scratch, proxy):
    small = dataclasses.replace(scratch, room=lambda: MIB)
    values = noise(3 * 2**20)
    small.write("key", {"values": values})
    assert not cache._blocks()
    assert small.exists("key")
    proxy.requests.clear()
    np.testing.assert_array_equal(dict(small.select("key", lambda name: True))["values"], values)
    assert bytes_asked_for(proxy.requests) == values.nbytes


def test_the_cache_keeps_to_its_room_and_what_it_drops_is_fetched_again(scratch):
    small = dataclasses.replace(scratch, room=lambda: MIB)
    values = noise(2**17)
    tracemalloc.start()
    try:
        for number in range(4):
            small.write(str(number), {"values": values + number})
        kept = tracemalloc.take_snapshot().filter_traces([tracemalloc.Filter(True, cache.__file__)])
    finally:
        tracemalloc.stop()
    assert MIB / 2 < sum(trace.size for trace in kept.traces) < MIB
    for number in range(4):
        with small.open(str(number)) as stored:
            np.testing.assert_array_equal(stored["values"], values + number)


@pytest.mark.parametrize("length", [0, 10, 40, 2**16, 2**17, -1])
def test_an_object_that_is_cut_short_or_changed_is_damaged(length, scratch):
    scratch.write("key", {"noise": noise(10**5), "ramp": np.arange(10**4)})
    file = scratch.root / "key"
    good = file.read_bytes()
    for bad in good[:length], good[:length] + bytes([good[length] ^ 64]) + good[length:][1:]:
        file.write_bytes(bad)
        with pytest.raises(ScratchError, match="damaged"):
            dict(in_another_process(scratch).select("key", lambda name: True))


def test_a_missing_object_is_never_cached_as_such_nor_a_removed_one_as_there(scratch):
    reader = in_another_process(scratch)
    assert not reader.exists("key")
    with pytest.raises(ScratchError, match="missing"):
        reader.expect({"key": 100})
    scratch.write("key", {})
    assert reader.exists("key")
    reader.remove("key")
    assert not reader.exists("key")


def test_damaged_data_is_not_taken_from_the_cache_once_it_is_discarded(scratch):
    attempt = run_scratch.RunScratch()
    opened = functools.partial(attempt.open, scratch.root, lambda: None, True, PROJECTION, Budget(2**30))
    (scratch.root / "key").write_bytes(b"damaged")
    with pytest.raises(ScratchError, match="damaged"), opened().open("key"):
        pass
    attempt.discard(scratch.root)
    scratch.write("key", {"values": np.arange(3)})
    with opened().open("key") as stored:
        assert stored["values"].tolist() == [0, 1, 2]


@pytest.mark.parametrize(
    ("planned", "own", "room"),
    [
        (Budget(2**34), None, MOST_ROOM),
        (Budget(BASELINE + 100 * MIB), None, LEAST_ROOM),
        (Budget(BASELINE + 250 * MIB, threads=2), None, LEAST_ROOM + 50 * MIB),
        (Budget(2**34), Budget(BASELINE + 310 * MIB, threads=3), LEAST_ROOM + 10 * MIB),
        (Budget(BASELINE + 120 * MIB), Budget(2**34), LEAST_ROOM + 20 * MIB),
    ],
)
def test_the_cache_takes_only_what_a_workers_tasks_leave(planned, own, room, scratch, monkeypatch):
    monkeypatch.setattr(run_scratch, "_own_budget", own)
    assert (
        run_scratch.RunScratch().open(scratch.root, lambda: None, False, PROJECTION, planned).room() == room
    )


@pytest.mark.slow
def test_a_new_run_in_one_process_reads_nothing_back_and_looks_for_no_marker(scratch, proxy):
    pair = plane(200, 300, 3)
    settings = {"range": (0, 7), "tile": 160, "cost.kind": "learned"}
    result = tilestereo.match(*pair, str(scratch.root), settings=settings)
    after_the_survey = ("/describe-", "/solve-", "/refine/")
    methods = Counter(
        request.method for request in proxy.requests if any(part in request.path for part in after_the_survey)
    )
    assert methods["PUT"] > 20
    assert set(methods) <= {"PUT", "DELETE"}
    assert not cache._blocks()
    assert_same_bits(result, tilestereo.match(*pair, settings=settings))
