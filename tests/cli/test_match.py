"""`tilestereo match` as a user meets it."""

import contextlib
import os
import pty
import re
import subprocess
import termios
import warnings

import imageio.v3 as iio
import numpy as np
import psutil
import pytest
import xarray

import tilestereo
from support.command import COMMAND, call, info, refusal, run
from support.pairs import plane
from support.stores import LAYERS, assert_same_bits, contents, stored


def test_the_store_opens_in_xarray_and_describes_itself(finished):
    store, _ = finished
    with warnings.catch_warnings(action="error"):
        dataset = xarray.open_zarr(store)
    assert {name: (array.dims, array.dtype.name) for name, array in dataset.items()} == {
        "disparity": (("y", "x"), "float32"),
        "flags": (("y", "x"), "uint8"),
        "confidence": (("y", "x"), "float32"),
    }
    assert dataset.disparity.shape == (500, 741)
    assert dataset.disparity.notnull().all()
    assert (dataset.attrs["format_version"], dataset.attrs["complete"]) == (1, True)
    assert {entry.name for entry in store.iterdir()} == {*LAYERS, "integrity", "survey", "zarr.json"}
    found = info(store)
    assert (found["complete"], found["range"], found["settings"]["tile"]) == (True, [0, 69], 256)
    assert (found["pending_tiles"], found["tile_solves_reused"]) == (0, 0)
    assert found["rounds"] >= 2
    flags = dataset.flags.values
    counts = {flag.name.lower(): np.count_nonzero(flags & flag) for flag in tilestereo.Flag}
    assert found["pixels"] == {"all": 500 * 741, "unflagged": np.sum(flags == 0), **counts}
    assert found["tile_solves"] > 12
    assert "pending_tiles: 0\n" in call("info", store).stdout


def test_progress_off_a_terminal_is_plain_lines_on_stderr(finished):
    _, done = finished
    assert done.stdout == ""
    assert re.search(r"(?m)^solve left, round 1: 6/6 tiles, .* left$", done.stderr)
    assert re.search(r"(?m)^solve (?:left|right), round 2.*: (\d)/\1 tiles, .* left$", done.stderr)
    assert re.search(r"projected: memory \d+MiB a worker.*scratch \d+MiB in \d+ files", done.stderr)
    assert re.search(r"done: [89]\d\.\d % of the pixels are measured and consistent\n$", done.stderr)
    assert "\x1b" not in done.stderr
    assert len(done.stderr.splitlines()) < 25


@pytest.mark.slow
@pytest.mark.cluster
def test_a_first_run_on_a_terminal_says_that_it_compiles_and_listens_on_loopback_only(pair, tmp_path):
    def on_a_terminal():
        screen, terminal = pty.openpty()
        termios.tcsetwinsize(terminal, (24, 120))
        options = "--range", "0", "69", "--tile", "256", "--preset", "fast", "--workers", "2", "--overwrite"
        command = [*COMMAND, "match", *pair, tmp_path / "out.zarr", *options]
        with subprocess.Popen(
            command, stderr=terminal, env={**os.environ, "NUMBA_CACHE_DIR": str(tmp_path)}
        ) as child:
            os.close(terminal)
            shown = b""
            with contextlib.suppress(OSError):
                while more := os.read(screen, 4096):
                    shown += more
                    with contextlib.suppress(psutil.Error):
                        root = psutil.Process(child.pid)
                        for process in root, *root.children():
                            listening.update(
                                c.laddr for c in process.net_connections() if c.status == "LISTEN"
                            )
        os.close(screen)
        assert child.returncode == 0
        return shown.decode()

    listening = set()
    first = on_a_terminal()
    assert first.count("compiling") == 1
    assert re.search(r"\rsolve left, round 1.*6/6 tiles.*left \|", first)
    assert "compiling" not in on_a_terminal()
    assert {address.ip for address in listening} == {"127.0.0.1"}


@pytest.mark.parametrize("arguments", [["--help"], ["match", "--help"], ["export", "-h"], ["--version"]])
def test_help_imports_neither_numba_nor_dask(arguments):
    done = run(*arguments, env={**os.environ, "PYTHONPROFILEIMPORTTIME": "1"})
    assert "tilestereo" in done.stdout
    assert re.search(r"\bclick\b", done.stderr)
    assert not re.search(r"\b(numba|llvmlite|dask|distributed|numpy)\b", done.stderr)


@pytest.mark.slow
@pytest.mark.cluster
def test_the_command_starts_no_worker_for_a_few_tiles_and_imports_no_large_library_in_vain(here):
    words = "match", "l.png", "r.png", "out", "--range", 0, 9
    call(*words)  # which may compile
    stderr = run(*words, "--overwrite", env={**os.environ, "PYTHONPROFILEIMPORTTIME": "1"}).stderr
    assert re.search(r"\bllvmlite\b", stderr)
    assert not re.search(r"\| +(distributed|dask|botocore|numba|zarr|scipy|asyncio)\b", stderr)
    assert "1 worker\n" in call(*words, "--overwrite", "--memory", "1GiB").stderr
    assert "4 x 3 tiles of 32 px\n" in call(*words, "--overwrite", "--tile", 32).stderr
    assert re.search(
        r"5 x 4 tiles of 24 px, \d+ worker", call(*words, "--dry-run", "--overwrite", "--tile", 24).stdout
    )


@pytest.fixture
def here(tmp_path, monkeypatch):
    """A working folder with a small pair and some bad files."""
    monkeypatch.chdir(tmp_path)
    left, right = plane(80, 120, 5)
    for name, image in {
        "l.png": left,
        "r.png": right,
        "short.png": right[:70],
        "other.png": right[::-1],
    }.items():
        iio.imwrite(name, image)
    (tmp_path / "cut.png").write_bytes((tmp_path / "l.png").read_bytes()[:4000])
    (tmp_path / "text.png").write_text("no picture")
    (tmp_path / "bad.toml").write_text("[solver]\nspeed = 3\n")
    return tmp_path


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        ("gone.png r.png new/out --range 0 9", "gone.png does not exist"),
        ("l.png text.png new/out --range 0 9", "text.png is not an image"),
        ("cut.png r.png new/out --range 0 9", "cut.png is truncated"),
        (". r.png new/out --range 0 9", "is a folder"),
        ("l.png short.png new/out --range 0 9", "LEFT is 80 px high and RIGHT 70"),
        ("l.png r.png new/out --range 9 0", "9..0 is reversed"),
        ("l.png r.png new/out --range 500 600", "wholly outside"),
        ("l.png r.png new/out --range 0 x", "'x' is not a valid integer"),
        ("l.png r.png new/out --range 0 9 --set colour=3", "unknown setting 'colour'"),
        ("l.png r.png new/out --range 0 9 --set tile", "KEY=VALUE"),
        ("l.png r.png new/out --range 0 9 --config bad.toml", "unknown setting 'solver.speed'"),
        ("l.png r.png new/out --range 0 9 --config gone.toml", "cannot read gone.toml"),
        ("l.png r.png new/out --range 0 9 --preset best", "'best' for preset"),
        ("l.png r.png new/out --range 0 9 --memory 100MiB", "needs at least --memory 4"),
        ("l.png r.png new/out --range 0 9 --scratch gone", "scratch folder gone does not exist"),
        ("l.png r.png https://127.0.0.1/out --range 0 9", "can only be read"),
        ("l.png r.png new/out --range 0 9 --memory 2", "with its unit"),
        ("l.png r.png out.tif --range 0 9", "export makes image files"),
        ("l.png r.png l.png/out --range 0 9", "cannot write a store"),
        ("l.png r.png l.png --range 0 9 --overwrite", "never replaced"),
        ("l.png r.png . --range 0 9 --overwrite", "never replaced"),
    ],
)
def test_bad_input_gets_one_sentence_and_leaves_nothing(words, cause, here):
    before = contents(here)
    assert cause in refusal("match", *words.split())
    assert contents(here) == before


@pytest.mark.slow
def test_a_damaged_image_is_one_sentence_in_a_real_process_too(here):
    done = run("match", "l.png", "cut.png", "out", "--range", 0, 9, status=2)
    assert done.stderr == "tilestereo: cut.png is truncated or damaged: rows 0-79 cannot be read\n"


def test_another_programs_zarr_store_is_never_replaced(here):
    xarray.Dataset({"disparity": ("x", [1.0])}).to_zarr("theirs.zarr", consolidated=False)
    before = contents(here)
    assert "never replaced" in refusal(
        "match", "l.png", "r.png", "theirs.zarr", "--range", 0, 9, "--overwrite"
    )
    assert contents(here) == before


@pytest.mark.slow
def test_another_run_never_goes_into_an_old_store(here):
    tilestereo.match("l.png", "r.png", "out", (0, 9))
    (here / "out" / "notes.txt").write_text("mine")
    before = contents(here)
    assert "range was (0, 9) and is now (0, 8)" in refusal("match", "l.png", "r.png", "out", "--range", 0, 8)
    assert "solver.passes was 4 and is now 2" in refusal(
        "match", "l.png", "r.png", "out", "--range", 0, 9, "--set", "solver.passes=2"
    )
    assert (
        "the content of RIGHT differs"
        in call("match", "l.png", "other.png", "out", "--range", 0, 9, status=2).stderr
    )
    assert "truncated" in refusal("match", "l.png", "cut.png", "out", "--range", 0, 9, "--overwrite")
    assert contents(here) == before

    call("match", "short.png", "short.png", "out", "--range", -2, 2, "--overwrite")
    assert np.abs(stored(here / "out").disparity).max() < 0.5
    assert info("out")["shape"] == [70, 120]
    assert xarray.open_zarr("out", consolidated=True).disparity.shape == (70, 120)
    assert (here / "out" / "notes.txt").read_text() == "mine"


def test_another_version_never_goes_into_an_old_store(here):
    tilestereo.match("l.png", "r.png", "out", (0, 9))
    root = here / "out" / "zarr.json"
    root.write_text(re.sub(r'"version": "[^"]*"', '"version": "0.0.1"', root.read_text()))
    assert "the version of tilestereo was 0.0.1" in refusal("match", "l.png", "r.png", "out", "--range", 0, 9)
    root.write_text(root.read_text().replace('"format_version": 1', '"format_version": 99'))
    assert "needs a newer tilestereo" in refusal("info", "out")


@pytest.mark.slow
@pytest.mark.cluster
def test_repeating_a_finished_job_changes_nothing_wherever_the_images_now_lie(here):
    tilestereo.match("l.png", "r.png", "out", (0, 9))
    before = contents(here / "out")
    iio.imwrite("moved.tif", iio.imread("l.png"))
    done = call("match", "moved.tif", "r.png", "out", "--range", 0, 9, "--workers", 1)
    assert "already complete" in done.stderr
    assert "solve" not in done.stderr
    assert contents(here / "out") == before


@pytest.mark.slow
@pytest.mark.cluster
def test_a_run_that_meets_its_cap_says_so_and_records_it(here):
    (here / "job.toml").write_text("range = [0, 9]\nrounds = 7\ntile = 99\n")
    done = call("match", "l.png", "r.png", "out", "--config", "job.toml", "--set", "tile=40", "--rounds", 1)
    assert "warning: the cap of 1 round was reached with 12 tiles still pending" in done.stderr
    assert (info("out")["rounds"], info("out")["pending_tiles"]) == (1, 12)


@pytest.mark.slow
@pytest.mark.cluster
def test_exact_rounds_on_two_workers_with_scratch_elsewhere(pair, motorcycle, tmp_path):
    scratch = tmp_path / "scratch"
    scratch.mkdir()
    options = "--range", 0, 69, "--tile", 150, "--rounds", "exact", "--workers", 2, "--scratch", scratch
    call("match", *pair, tmp_path / "out", *options)
    assert_same_bits(
        stored(tmp_path / "out"), tilestereo.match(motorcycle.left, motorcycle.right, None, (0, 69))
    )
    assert not list(scratch.iterdir())
