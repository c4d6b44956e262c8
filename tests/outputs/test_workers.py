"""`export`, `evaluate` and `report` on workers: the same files and figures, wherever the file is to go."""

import json
import shutil
import signal
import tracemalloc
from pathlib import Path
from unittest import mock

import distributed
import imageio.v3 as iio
import numpy as np
import pytest
import tifffile

import tilestereo
from support import servers
from support.command import call, refusal
from support.pairs import plane
from support.processes import having, running, stop
from support.stores import contents
from support.surfaces import town, write_heights, write_model
from tilestereo.errors import RunError
from tilestereo.outputs.export.parts import Literal, PartedFile
from tilestereo.outputs.placement import TASK_MEMORY
from tilestereo.outputs.workers import Workers
from tilestereo.runtime.threads import ThreadExecutor
from tilestereo.storage import assembly
from tilestereo.storage.remote.service import connection
from tilestereo.storage.working_folder import working_folder

SHAPE = 1030, 2100  # two rows of windows, and overviews that take a second step
RIG = {"focal": 500, "baseline": 0.2}
EXPORTS = [
    ("match", "d.tif", {}),
    ("match", "d.pfm", {}),
    ("match", "d.png", {}),
    ("match", "p.ply", RIG),
    ("model", "h.tif", {}),
    ("model", "p.laz", {}),
]


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """A match with its truth and a surface model with its reference, in forms that are read in three ways."""
    folder = tmp_path_factory.mktemp("stores")
    left, right = plane(*SHAPE, 5)
    iio.imwrite(folder / "left.png", 16 * left.astype(np.uint16), compress_level=0)
    tifffile.imwrite(folder / "right.tif", 16 * right.astype(np.uint16), tile=(256, 256))
    tilestereo.match(folder / "left.png", folder / "right.tif", folder / "match", (0, 9), "fast")
    noise = np.random.default_rng(0).random(SHAPE, np.float32)
    tifffile.imwrite(folder / "match.tif", 4.5 + noise, rowsperstrip=7)
    tifffile.imwrite(folder / "mask.tif", np.uint8(noise > 0.2), tile=(256, 256))
    heights = town(SHAPE)
    write_heights(folder / "model.tif", heights)
    write_model(folder / "model", np.roll(heights, 2, 1) + noise, chunk=700)
    return folder


@pytest.fixture(scope="module")
def client(tmp_path_factory):
    """A real scheduler with two workers, whose working directory is not the tests'."""
    home = tmp_path_factory.mktemp("cluster")
    with (
        servers.scheduler(home / "scheduler.json") as (_, address),
        servers.worker(address, "a", cwd=home),
        servers.worker(address, "b", cwd=home),
        distributed.Client(address, set_as_default=False) as client,
    ):
        client.wait_for_workers(2)
        yield client


@pytest.mark.slow
@pytest.mark.cluster
@pytest.mark.parametrize(("store", "name", "options"), EXPORTS, ids=[export[1] for export in EXPORTS])
def test_a_cluster_writes_the_same_bytes(store, name, options, folder, client, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tilestereo.export(folder / store, f"alone-{name}", **options)
    monkeypatch.setattr(assembly, "read_part", None)  # the driver reads no part
    monkeypatch.setattr(assembly, "segment_size", lambda size: size // 3 + 1)
    tilestereo.export(folder / store, name, **options, client=client)
    assert contents(tmp_path) == dict.fromkeys(map(Path, [f"alone-{name}", name]), Path(name).read_bytes())


@pytest.mark.slow
@pytest.mark.parametrize("store", ["match", "model"])
def test_a_commands_threads_give_the_same_file_and_scores(store, folder, tmp_path, monkeypatch):
    monkeypatch.setattr("tilestereo.outputs.placement.usable_threads", lambda: 4)
    tilestereo.export(folder / store, tmp_path / "alone.tif")
    truth = folder / f"{store}.tif"
    with mock.patch.object(ThreadExecutor, "run", autospec=True, side_effect=ThreadExecutor.run) as run:
        call("export", folder / store, tmp_path / "shared.tif")
        scores = json.loads(call("evaluate", folder / store, truth, "--json").stdout)
    assert run.called
    assert (tmp_path / "shared.tif").read_bytes() == (tmp_path / "alone.tif").read_bytes()
    assert scores == tilestereo.evaluate(folder / store, truth)


@pytest.mark.slow
@pytest.mark.cluster
@pytest.mark.parametrize("name", ["d.tif", "d.png"])
def test_the_file_may_be_where_only_the_driver_sees_it(name, folder, client, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    tilestereo.export(folder / "match", f"alone-{name}")
    tilestereo.export(folder / "match", f"/proc/self/cwd/{name}", client=client)
    assert contents(tmp_path) == dict.fromkeys(map(Path, [f"alone-{name}", name]), Path(name).read_bytes())


@pytest.mark.slow
@pytest.mark.cluster
@pytest.mark.parametrize("store", ["match", "model"])
def test_a_cluster_gives_the_same_scores_and_the_same_page(store, folder, client, tmp_path):
    files = folder / f"{store}.tif", folder / "mask.tif"
    words = files[0], "--mask", files[1], "--scheduler", client.scheduler.address, "--json"
    assert json.loads(call("evaluate", folder / store, *words).stdout) == tilestereo.evaluate(
        folder / store, *files
    )
    pictured = files if store == "match" else ()
    tilestereo.report(folder / store, tmp_path / "alone.html", *pictured)
    tilestereo.report(folder / store, tmp_path / "page.html", *pictured, client=client)
    assert (tmp_path / "page.html").read_text() == (tmp_path / "alone.html").read_text()


@pytest.mark.slow
@pytest.mark.cluster
def test_a_batch_on_a_cluster(client, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for name, disparity in {"a": 2, "b": 4}.items():
        for side, view in zip(["left", "right"], plane(40, 60, disparity), strict=True):
            Path("set", side).mkdir(parents=True, exist_ok=True)
            iio.imwrite(f"set/{side}/{name}.png", view)
    batch = tilestereo.batch("set", "out", disparity_range=(0, 7), preset="fast")
    for files, where in ("alone", None), ("shared", client), ("/proc/self/cwd/own", client):
        tilestereo.export("out", files, format="png", client=where)
        assert sorted(map(str, contents(Path(files)))) == ["a.png", "b.png"]
        assert contents(Path(files)) == contents(Path("alone"))
    tilestereo.report(batch, "alone.html")
    tilestereo.report("out", "page.html", client=client)
    assert Path("page.html").read_text() == Path("alone.html").read_text()
    with pytest.warns(tilestereo.TilestereoWarning, match="no pair has ground truth"):
        assert tilestereo.evaluate(batch, client=client)["without_truth"] == 2


@pytest.mark.cluster
def test_workers_that_cannot_read_the_inputs_say_so(folder, client, tmp_path, monkeypatch):
    monkeypatch.chdir(folder)
    words = "--scheduler", client.scheduler.address, "--wait", 0
    assert (
        "does not see the file"
        in call("export", "/proc/self/cwd/match", tmp_path / "d.tif", *words, status=1).stderr
    )
    with pytest.raises(tilestereo.InputError, match="only in memory"):
        tilestereo.evaluate("match", np.ones(SHAPE), client=client)
    assert "give more --memory" in refusal("report", "match", tmp_path / "r.html", "--memory", "100MiB")
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
@pytest.mark.cluster
def test_the_next_file_in_a_folder_removes_what_a_killed_export_left(folder, tmp_path):
    words = [
        "export",
        folder / "match",
        tmp_path / "p.ply",
        "--focal",
        500,
        "--baseline",
        0.2,
        "--workers",
        2,
    ]
    with running(words, until=having(tmp_path, ".*/0-*")) as child:
        stop(child, signal.SIGKILL, whole_group=True)
    assert [path.suffix for path in tmp_path.iterdir()] == [".partial"]
    with working_folder(tmp_path / "p.ply") as in_use:
        call("report", folder / "model", tmp_path / "r.html")
        assert set(tmp_path.iterdir()) == {in_use, tmp_path / "r.html"}


def test_of_two_exports_of_one_new_file_the_slower_fails(tmp_path):
    file = tmp_path / "d.tif"
    with PartedFile(file, Workers()) as slower, PartedFile(file, Workers()) as faster:
        faster.join([Literal(b"first")])
        with pytest.raises(RunError, match="meanwhile"):
            slower.join([Literal(b"second")])
    assert list(tmp_path.iterdir()) == [file]
    assert file.read_bytes() == b"first"


@pytest.mark.slow
def test_files_go_to_s3_and_an_abandoned_upload_is_ended(folder, bucket, tmp_path, monkeypatch):
    def uploads():
        return connection("s3")._call("list_multipart_uploads", bucket).get("Uploads", [])

    with monkeypatch.context() as elsewhere:
        elsewhere.setattr("socket.gethostname", lambda: "another host")
        killed = working_folder(bucket / "out/d.pfm")
        parts = killed.__enter__()
        assembly.begin(bucket / "out/d.pfm", parts).write(0, 0, b"begun")
    with working_folder(bucket / "out/d.pfm"):
        assert uploads()  # for all that this host knows, it is still under way
    (parts / "alive").write_bytes(b"0")
    call("export", folder / "match", tmp_path / "d.pfm")
    call("export", folder / "match", "s3://bucket/out/d.pfm", "--workers", 2)  # in two segments
    call("report", folder / "model", "s3://bucket/out/r.html")
    assert not uploads()
    assert set(servers.files_below(bucket)) == {"out/d.pfm", "out/r.html"}
    killed.__exit__(None, None, None)  # to stop its heartbeat
    assert (bucket / "out/d.pfm").read_bytes() == (tmp_path / "d.pfm").read_bytes()
    assert "give --overwrite" in refusal("export", folder / "match", "s3://bucket/out/d.pfm")
    assert "to a folder, or to s3://" in refusal("export", folder / "match", "gs://bucket/d.pfm")


@pytest.mark.slow
@pytest.mark.parametrize(
    "job",
    [
        lambda folder, out: tilestereo.export(folder / "match", out / "p.ply", **RIG),
        lambda folder, out: tilestereo.export(folder / "model", out / "p.las"),
        lambda folder, out: tilestereo.export(folder / "model", out / "s.tif", "hillshade"),
        lambda folder, out: tilestereo.evaluate(folder / "model", folder / "model.tif", register=False),
    ],
    ids=["points", "las", "hillshade", "heights"],
)
def test_the_largest_tasks_stay_within_their_memory(job, folder, tmp_path):
    tracemalloc.start()
    try:
        job(folder, tmp_path)
        assert tracemalloc.get_traced_memory()[1] < TASK_MEMORY
    finally:
        tracemalloc.stop()
        shutil.rmtree(tmp_path)
