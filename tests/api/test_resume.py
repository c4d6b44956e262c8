"""Real runs, really killed, at seeded random moments of their progress."""

import errno
import random
import re
import resource
import shutil
import signal
from unittest import mock

import imageio.v3 as iio
import numpy as np
import psutil
import pytest

import tilestereo
from support.command import call, info, refusal, run
from support.pairs import plane
from support.processes import having, running, stop
from support.stores import assert_same_bits, stored
from tilestereo import InputError, RunError

TILES = 8 * 4
SETTINGS = {"range": (0, 69), "tile": 140}


@pytest.fixture(scope="module")
def images(tmp_path_factory, motorcycle):
    """A grey pair of 1100 px in width, which makes 32 tiles, as two PNG files."""
    folder = tmp_path_factory.mktemp("mosaic")
    for name, view in {"l.png": motorcycle.left, "r.png": motorcycle.right}.items():
        iio.imwrite(folder / name, np.tile(view[:, :, 1], (1, 2))[:, :1100], compress_level=1)
    return folder / "l.png", folder / "r.png"


@pytest.fixture(scope="module")
def undisturbed(images):
    """The result of a run that nothing stops."""
    return tilestereo.match(*images, settings=SETTINGS)


def arguments(images, store, *more):
    """Returns the command's arguments for SETTINGS."""
    return "match", *images, store, "--range", 0, 69, "--tile", 140, *more


def solved(store, count):
    """Returns a condition that holds once `count` tile solves have left their pixels."""
    return having(store, ".scratch/*/solve-*/pixels/*/*/[0-9]*", count)


@pytest.mark.slow
@pytest.mark.cluster
@pytest.mark.parametrize(
    ("sent", "whole_group"),
    [
        (signal.SIGINT, True),
        (signal.SIGTERM, False),
        (signal.SIGTERM, True),
        (signal.SIGKILL, False),
        (signal.SIGKILL, True),
    ],
)
def test_the_same_command_resumes(sent, whole_group, images, undisturbed, tmp_path):
    store = tmp_path / "out"
    seed = sent + 100 if whole_group else sent
    count = random.Random(seed).randrange(5, 3 * TILES)
    with running(arguments(images, store, "--workers", 2, "--overwrite"), solved(store, count)) as child:
        stderr = stop(child, sent, whole_group)
    if sent != signal.SIGKILL:
        assert child.returncode == 1
        assert stderr.splitlines()[-1].startswith("tilestereo: interrupted")
        assert "Traceback" not in stderr
    assert not info(store)["complete"]
    assert "unfinished" in refusal("export", store, tmp_path / "d.tif")
    assert "unfinished" in refusal("evaluate", store, images[0], "--divisor", 1)

    assert "resuming" not in stderr
    stderr = call(*arguments(images, store, "--workers", 1, "--overwrite")).stderr
    assert stderr.count(f"resuming the unfinished run in {store}\n") == 1
    assert_same_bits(stored(store), undisturbed)
    assert info(store)["tile_solves"] == undisturbed.record["tile_solves"]
    assert info(store)["tile_solves_reused"] >= count - 2  # each worker may have been short of its marker
    assert not list(store.rglob(".*")) + list(store.rglob("*.partial"))


@pytest.mark.slow
def test_a_run_on_threads_stops_and_resumes(images, tmp_path):
    store = tmp_path / "out"
    words = arguments(images, store, "--tile", 280)  # the last counts
    with running(words, having(store, ".scratch/*/solve-*/boundary/*/*/[0-9]*", 3)) as child:
        stderr = stop(child, signal.SIGINT, whole_group=True)
    assert "4 x 2 tiles of 280 px\n" in stderr
    assert child.returncode == 1
    assert "Traceback" not in stderr
    call(*words)
    assert info(store)["tile_solves_reused"] >= 3
    assert_same_bits(stored(store), tilestereo.match(*images, settings={**SETTINGS, "tile": 280}))


@pytest.mark.slow
@pytest.mark.cluster
def test_a_run_killed_in_every_stage_in_turn(images, tmp_path):
    store = tmp_path / "out"
    scratch = tmp_path / "scratch"
    scratch.mkdir()
    words = arguments(images, store, "--rounds", "exact", "--scratch", scratch, "--workers", 2)
    moments = [
        having(store, ".tilestereo.lock"),
        having(store, "zarr.json"),
        having(scratch, "*/*/copy/*/*/*"),
        having(scratch, "*/*/solve-left/boundary/turn-2/*/*", random.Random(1).randrange(1, TILES)),
        having(scratch, "*/*/solve-left/journal/round-3"),
        having(scratch, "*/*/solve-*/journal/round-*", 6),
    ]
    for moment in moments:
        with running(words, moment) as child:
            stop(child, signal.SIGKILL, whole_group=True)
    call(*words)
    assert_same_bits(stored(store), tilestereo.match(*images, None, (0, 69)))
    assert info(store)["tile_solves_reused"] == info(store)["tile_solves"] == 6 * TILES
    assert not list(scratch.iterdir())


@pytest.mark.slow
@pytest.mark.cluster
def test_a_lost_worker_costs_only_its_tasks_and_a_second_run_is_refused(images, undisturbed, tmp_path):
    store = tmp_path / "out"
    words = arguments(images, tmp_path / "out", "--workers", 2)
    with running(words, solved(store, random.Random(2).randrange(5, TILES))) as child:
        workers = [
            process
            for process in psutil.Process(child.pid).children()
            if "spawn_main" in " ".join(process.cmdline())
        ]
        assert len(workers) == 2
        workers[0].kill()
        assert "in use by another run" in refusal(*words, "--overwrite")
        stderr = child.communicate(timeout=200)[1]
    assert child.returncode == 0, stderr
    assert stderr.count("a worker was lost") == 1
    assert "Traceback" not in stderr
    assert_same_bits(stored(store), undisturbed)


@pytest.mark.slow
@pytest.mark.cluster
def test_where_the_file_system_has_no_locks_a_new_run_takes_over(images, undisturbed, tmp_path):
    store = tmp_path / "out"
    no_locks = mock.patch("fcntl.flock", side_effect=OSError(errno.ENOSYS, "as on Lustre without flock"))
    with running(arguments(images, store, "--workers", 1), solved(store, 10)) as old, no_locks:
        result = tilestereo.match(*images, store, settings=SETTINGS)
        stderr = old.communicate(timeout=200)[1]
    assert old.returncode == 1
    assert "another run has taken over" in stderr.splitlines()[-1]
    assert result.record["tile_solves_reused"] >= 9
    assert_same_bits(result, undisturbed)


@pytest.mark.slow
@pytest.mark.cluster
def test_a_write_that_keeps_failing_names_its_tile_and_the_run_resumes(images, undisturbed, tmp_path):
    def files_of_at_most(size):
        return lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (size, size))

    store = tmp_path / "out"
    words = arguments(images, store, "--workers", 1)
    with running(words, solved(store, 1)) as child:
        stop(child, signal.SIGKILL, whole_group=True)
    for size, named in (
        (50_000, r"solve (left|right), round 1, tile \(\d, \d+\)"),  # the views take turns
        (400_000, r"refine, tile \(0, [01]\)"),
    ):
        stderr = run(*words, status=1, preexec_fn=files_of_at_most(size)).stderr
        assert re.search(rf"tilestereo: {named} at rows .* failed: .*File too large.*\n$", stderr)
        assert "Traceback" not in stderr
        assert not info(store)["complete"]
    result = tilestereo.match(*images, store, settings=SETTINGS)
    assert_same_bits(result, undisturbed)
    assert result.record["tile_solves_reused"] == result.record["tile_solves"]


@pytest.fixture(scope="module")
def interrupted(images, tmp_path_factory):
    """The store of a run that was killed after its first round."""
    store = tmp_path_factory.mktemp("interrupted") / "out"
    both_journals = having(store, ".scratch/*/solve-*/journal/round-1", 2)
    with running(arguments(images, store, "--workers", 1), both_journals) as child:
        stop(child, signal.SIGKILL, whole_group=True)
    return store


@pytest.mark.slow
@pytest.mark.cluster
@pytest.mark.parametrize(
    "pattern", ["copy/*/*/*", "solve-left/boundary/*/*/*", "solve-left/pixels/*/*/*", "solve-left/journal/*"]
)
def test_damaged_scratch_data_is_never_used(pattern, interrupted, images, undisturbed, tmp_path):
    store = shutil.copytree(interrupted, tmp_path / "out")
    for path in store.glob(f".scratch/*/{pattern}"):
        path.write_bytes(path.read_bytes()[:-100].ljust(path.stat().st_size, b"\1"))
    result = tilestereo.match(*images, store, settings=SETTINGS)
    assert_same_bits(result, undisturbed)
    assert result.record["tile_solves_reused"] == 0


@pytest.mark.slow
@pytest.mark.cluster
def test_an_unfinished_store_keeps_its_identity_and_says_what_memory_it_needs(interrupted, images, tmp_path):
    store = shutil.copytree(interrupted, tmp_path / "out")
    others = [iio.imread(image)[::-1] for image in images]
    with pytest.raises(InputError, match="the content of LEFT differs; the content of RIGHT differs"):
        tilestereo.match(*others, store, settings=SETTINGS)
    with pytest.raises(InputError, match=r'planned with 140 px tiles and needs settings=."memory": "\d+MiB"'):
        tilestereo.match(*images, store, settings=SETTINGS | {"memory": "410MiB"})
    replaced = tilestereo.match(*others, store, settings=SETTINGS, overwrite=True)
    assert_same_bits(replaced, tilestereo.match(*others, settings=SETTINGS))


def test_only_a_run_that_goes_on_with_earlier_work_says_that_it_resumes(tmp_path, capsys):
    def resumes(seed, **options):
        options["settings"] = {"tile": 64}  # one tile would leave no scratch data
        tilestereo.match(*plane(40, 90, 3, seed), tmp_path / "out", (0, 7), progress=True, **options)
        return "resuming" in capsys.readouterr().err

    def stop_before(step, seed):
        with (
            mock.patch(f"tilestereo.{step}", side_effect=KeyboardInterrupt),
            pytest.raises(KeyboardInterrupt),
        ):
            resumes(seed, overwrite=True)

    stop_before("runtime.lifecycle.take_over", 0)  # the plan is not yet frozen
    assert resumes(0)
    assert not resumes(0)  # complete
    (tmp_path / "out/flags/c/0/0").unlink()
    assert not resumes(0)  # repaired
    stop_before("stereo.refine.task.refine", 1)
    assert not resumes(2, overwrite=True)


def test_an_image_that_changes_during_the_run_fails_it(tmp_path):
    class Changing:
        shape = (30, 30)
        dtype = np.dtype(float)
        rng = np.random.default_rng(0)

        def __getitem__(self, window):
            return self.rng.random(self.shape)[window]

    with pytest.raises(RunError, match="left changed while it was being read"):
        tilestereo.match(Changing(), np.ones((30, 30)), tmp_path / "out", (0, 3))
