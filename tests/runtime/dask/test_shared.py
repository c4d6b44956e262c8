"""A separate scheduler, with workers that come, go and fail their checks."""

import contextlib
import shutil
from pathlib import Path

import distributed
import imageio.v3 as iio
import pytest
import zarr

import tilestereo
from support.batches import scene
from support.clusters import read_until, started
from support.command import call, info, refusal
from support.pairs import plane
from support.servers import free_port, scheduler, wait_until, without_tilestereo, worker
from support.stores import assert_same_bits, stored
from support.weights import write_weights
from tilestereo.runtime.dask.remote import borrowed
from tilestereo.runtime.executor import Waits, Work
from tilestereo.runtime.progress import Progress
from tilestereo.storage.images.image_file import ImageFile


@pytest.mark.slow
@pytest.mark.cluster
def test_a_run_waits_for_workers_that_come_and_go(cluster, client, pair, finished, tmp_path):
    with started(pair, tmp_path / "out", "--scheduler-file", cluster[0]) as child:
        read_until(child, "waiting for workers")
        with worker(client.scheduler.address, "first"):
            wait_until(lambda: list(tmp_path.glob("out/.scratch/*/solve-left/boundary/*/*/[0-9]*")))
        read_until(child, "has gone")
        read_until(child, "waiting for workers")
        with worker(client.scheduler.address, "second", "--nthreads", 2):
            stderr = child.communicate(timeout=200)[1]
    assert child.returncode == 0, stderr
    assert_same_bits(stored(tmp_path / "out"), stored(finished[0]))
    assert info(tmp_path / "out")["worker_seconds"] > 0
    assert not list((tmp_path / "out").rglob(".*"))


@pytest.mark.slow
@pytest.mark.cluster
def test_a_worker_need_not_see_the_file_of_weights(client, tmp_path, monkeypatch):
    folder = scene(tmp_path / "set/Pipes")
    pair = folder / "im0.png", folder / "im1.png"
    monkeypatch.chdir(tmp_path)
    own = {"model.weights": write_weights(Path("own.npz"), 1)}
    address = client.scheduler.address
    with worker(address, "elsewhere", cwd=folder):
        result = tilestereo.match(*pair, tmp_path / "out", (0, 11), settings=own, client=client)
        call(
            "batch",
            folder.parent,
            tmp_path / "batch",
            "--scheduler",
            address,
            "--set",
            "model.weights=own.npz",
        )
    wanted = tilestereo.match(*pair, None, (0, 11), settings=own)
    assert_same_bits(result, wanted)
    assert_same_bits(stored(tmp_path / "batch/Pipes.zarr"), wanted)


# A worker's preload script, which leaves a file with the worker's name once it opens any scratch object.
NOTE_WRITERS = """
import pathlib, sys
def dask_setup(worker):
    note = pathlib.Path("{folder}", worker.name)
    sys.addaudithook(lambda event, words: event == "open" and ".scratch" in str(words[0]) and note.touch())
"""


def other_version(folder):
    """Returns the environment of a process that sees another version of tilestereo."""
    (folder / "tilestereo-9.9.dist-info").mkdir(parents=True)
    (folder / "tilestereo-9.9.dist-info/METADATA").write_text("Name: tilestereo\nVersion: 9.9\n")
    return {"PYTHONPATH": str(folder)}


def other_code(folder):
    """Returns the environment of a process that sees this version with other source files."""
    copy = shutil.copytree(Path(tilestereo.__file__).parent, folder / "tilestereo")
    (copy / "patch.py").write_text("changed = True\n")
    return {"PYTHONPATH": str(folder)}


@pytest.mark.slow
@pytest.mark.cluster
def test_unfit_workers_are_named_and_get_no_work(client, tmp_path, monkeypatch, capsys):
    left, right = plane(600, 600, 3)
    monkeypatch.chdir(tmp_path)
    relative = zarr.create_array("left.zarr", data=left)
    address = client.scheduler.address
    Path("writers").mkdir()
    Path("watch.py").write_text(NOTE_WRITERS.format(folder=tmp_path / "writers"))
    monkeypatch.setenv("DASK_DISTRIBUTED__WORKER__PRELOAD", repr([str(tmp_path / "watch.py")]))
    with contextlib.ExitStack() as workers:
        workers.enter_context(worker(address, "old", env=other_version(tmp_path / "old")))
        workers.enter_context(worker(address, "patched", env=other_code(tmp_path / "patched")))
        workers.enter_context(worker(address, "blind", cwd=tmp_path / "left.zarr"))
        workers.enter_context(worker(address, "bare", env=without_tilestereo(tmp_path / "bare")))
        client.wait_for_workers(4)
        with pytest.raises(tilestereo.RunError, match="no worker of the cluster can do this job"):
            tilestereo.match(relative, right, "new/out", (0, 63), client=client, settings={"wait": 0})
        assert not Path("new").exists()

        workers.enter_context(worker(address, "crowded", "--nthreads", 32))
        workers.enter_context(worker(address, "good"))
        client.wait_for_workers(6)
        capsys.readouterr()
        result = tilestereo.match(relative, right, "out", (0, 63), client=client)
    lines = capsys.readouterr().err.splitlines()
    for name, cause in {
        "old": "it has tilestereo 9.9",
        "patched": "other code",
        "bare": "not on this host",
        "blind": "does not see the same Zarr array left",
        "crowded": "for a tile on each of its 32 threads",
    }.items():
        (line,) = (line for line in lines if f"the worker {name} at" in line)
        assert cause in line
    assert {file.name for file in Path("writers").iterdir()} == {"good"}
    assert_same_bits(result, tilestereo.match(left, right, None, (0, 63)))


@pytest.mark.slow
@pytest.mark.cluster
def test_a_worker_must_see_this_very_file_and_folder(client, tmp_path, monkeypatch):
    """/proc/self/cwd is one path that means another folder in each process, as a node's own disk does."""
    elsewhere = tmp_path / "elsewhere"
    elsewhere.mkdir()
    iio.imwrite(tmp_path / "l.png", plane(40, 40, 1)[0])
    monkeypatch.chdir(tmp_path)
    here = Path("/proc/self/cwd")
    image = ImageFile(here / "l.png")

    def error_of(inputs, folders):
        with (
            borrowed(client, Progress(False), Waits(worker=0)) as executor,
            executor.requiring(inputs, folders),
            pytest.raises(tilestereo.RunError) as raised,
        ):
            list(executor.map(Work(abs, int, str), [1]))
        return str(raised.value)

    with worker(client.scheduler.address, "apart", cwd=elsewhere):
        client.wait_for_workers(1)
        assert error_of(image.probes(), []).endswith("it does not see the file /proc/self/cwd/l.png")
        iio.imwrite(elsewhere / "l.png", plane(40, 40, 1, seed=1)[0])
        assert error_of(image.probes(), []).endswith("it does not see the same file /proc/self/cwd/l.png")
        assert error_of([], [here]).endswith("it does not see the folder /proc/self/cwd")


@pytest.mark.slow
@pytest.mark.cluster
def test_the_wait_has_a_limit_and_leaves_nothing(client, pair, tmp_path):
    words = "match", *pair, tmp_path / "out", "--range", 0, 9, "--wait", 1
    for cluster, cause in [
        (["--scheduler", client.scheduler.address], "no worker has joined the cluster in 1 s"),
        (["--scheduler", f"tcp://127.0.0.1:{free_port()}"], "cannot connect to the scheduler"),
        (["--scheduler-file", tmp_path / "none.json"], "no scheduler has written"),
    ]:
        assert cause in call(*words, *cluster, status=1).stderr.splitlines()[-1]
    assert not list(tmp_path.iterdir())


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["--scheduler", "tcp://127.0.0.1:9", "--slurm", 2], "give one of them"),
        (["--scheduler", "tls://127.0.0.1:9"], "needs a certificate"),
        (["--scheduler", "smoke://127.0.0.1:9"], "bad scheduler address"),
        (["--scheduler", "tcp://127.0.0.1:port"], "bad scheduler address"),
        (["--scheduler-file", __file__], "not a Dask scheduler file"),
        (["--slurm", 2], "DASK_JOBQUEUE__SLURM__CORES"),
    ],
)
def test_bad_cluster_options(words, cause, pair, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    assert cause in refusal("match", *pair, "out", "--range", 0, 9, *words)
    assert not list(tmp_path.iterdir())


@pytest.mark.cluster
def test_a_closed_client_is_refused_as_such(client, pair, tmp_path):
    closed = distributed.Client(client.scheduler.address, set_as_default=False)
    closed.close()
    with pytest.raises(tilestereo.InputError, match="the client has been closed"):
        tilestereo.match(*pair, tmp_path / "out", client=closed)
    assert not (tmp_path / "out").exists()


@pytest.mark.slow
@pytest.mark.cluster
def test_a_lost_scheduler_fails_the_run(pair, tmp_path, monkeypatch):
    monkeypatch.setenv("DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT", "2s")
    with (
        scheduler(tmp_path / "file") as (process, address),
        worker(address, "only"),
        started(pair, tmp_path / "out", "--scheduler", address) as child,
    ):
        read_until(child, "plan:")
        process.kill()
        stderr = child.communicate(timeout=100)[1]
    assert child.returncode == 1
    assert "scheduler was lost" in stderr.splitlines()[-1]
    assert "Traceback" not in stderr
