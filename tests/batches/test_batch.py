"""`batch`, its summary, and `evaluate` on its folder."""

import contextlib
import csv
import io
import os
import shutil
import signal
import subprocess
import time
from unittest import mock

import distributed
import imageio.v3 as iio
import numpy as np
import pytest

import tilestereo
from support.batches import HEIGHT, WIDTH, figures, scene
from support.command import COMMAND, call, info, refusal, run
from support.pairs import plane
from support.servers import wait_until
from support.stores import assert_same_bits, contents, stored
from tilestereo.storage.store.lock import locked_store


def summary(folder):
    """Returns the rows of a batch's summary.csv, by the name of their pair."""
    file = io.StringIO((folder / "summary.csv").read_bytes().decode(), newline="")
    return {row["name"]: row for row in csv.DictReader(file)}


def statuses(folder):
    return {name: row["status"] for name, row in summary(folder).items()}


def written(store):
    """Returns when a store's first chunk of disparities was last written."""
    return (store / "disparity/c/0/0").stat().st_mtime_ns


def matched(folder, **settings):
    """Returns what `match` gives for a scene."""
    return tilestereo.match(folder / "im0.png", folder / "im1.png", None, (0, 11), settings=settings)


@pytest.fixture
def done(in_thread, tmp_path):
    """A data set of two scenes, and its batch."""
    scene(tmp_path / "set/Pipes", wrong_rows=4)
    scene(tmp_path / "set/Vintage", 7, wrong_rows=10)
    call("batch", tmp_path / "set", tmp_path / "out")
    return tmp_path / "set", tmp_path / "out"


@pytest.mark.slow
@pytest.mark.cluster
def test_small_and_large_pairs_have_the_bits_of_match_and_bad_ones_stop_nothing(tmp_path, monkeypatch):
    dataset = tmp_path / "set"
    out = tmp_path / "out"
    monkeypatch.setattr("tilestereo.batches.run._SMALL_PIXELS", HEIGHT * WIDTH)
    for name in "large", "large and cut":
        scene(dataset / name, shape=(130, 150))
    for name in "small", "small and cut", "lone":
        scene(dataset / name)
    for image in dataset.glob("* and cut/im1.png"):
        image.write_bytes(image.read_bytes()[:-500])
    (dataset / "lone/im1.png").unlink()
    stderr = call("batch", dataset, out, "--tile", 64, "--workers", 2, status=1).stderr
    assert "3 of 5 pairs failed (large and cut, lone, small and cut)" in stderr
    assert "large, tile by tile" in stderr
    assert "small, tile by tile" not in stderr
    rows = summary(out)
    assert sorted(store.stem for store in out.glob("*.zarr")) == ["large", "small"]
    for name in "large", "small":
        assert_same_bits(stored(out / f"{name}.zarr"), matched(dataset / name, tile=64))
        record = info(out / f"{name}.zarr")
        row = rows[name]
        assert (row["status"], row["bad-2_all"], row["version"]) == ("done", "0.0", record["version"])
        assert (int(row["rounds"]), int(row["pending_tiles"])) == (record["rounds"], record["pending_tiles"])
        assert float(row["worker_seconds"]) >= record["worker_seconds"] > 0
        assert "truncated" in rows[f"{name} and cut"]["error"]
    assert list(figures(out)["failed"]) == ["large and cut", "lone", "small and cut"]


@pytest.mark.slow
@pytest.mark.cluster
def test_a_pair_that_kills_its_worker_fails_alone(tmp_path):
    for name in "a", "poison", "z":
        scene(tmp_path / "set" / name)
    preload = tmp_path / "preload.py"
    preload.write_text(
        "import os, sys\n"
        "def die(event, arguments):\n"
        "    if event == 'open' and 'poison/calib' in str(arguments[0]):\n"
        "        os._exit(9)\n"
        "sys.addaudithook(die)\n"
    )
    dask = {"WORKER__PRELOAD": repr([str(preload)]), "SCHEDULER__ALLOWED_FAILURES": "0"}
    env = os.environ | {f"DASK_DISTRIBUTED__{name}": value for name, value in dask.items()}
    failed = run("batch", tmp_path / "set", tmp_path / "out", "--workers", 1, status=1, env=env)
    assert "failed: poison: workers died" in failed.stderr
    assert statuses(tmp_path / "out") == {"a": "done", "poison": "failed", "z": "done"}


@pytest.mark.slow
@pytest.mark.cluster
@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_a_stopped_batch_loses_nothing(stop, in_thread, tmp_path):
    dataset = tmp_path / "set"
    out = tmp_path / "out"
    names = [f"{number:02}" for number in range(12)]
    for name in names:
        scene(dataset / name)
    command = [*COMMAND, "batch", dataset, out, "--workers", "1"]

    def with_ctrl_c():
        signal.signal(signal.SIGINT, signal.default_int_handler)

    with subprocess.Popen(command, stderr=subprocess.PIPE, process_group=0, preexec_fn=with_ctrl_c) as child:
        wait_until((out / "01.zarr/zarr.json").exists)
        os.killpg(child.pid, signal.SIGSTOP)
        try:
            assert "in use" in refusal("batch", dataset, out)
        finally:
            os.killpg(child.pid, stop)
            os.killpg(child.pid, signal.SIGCONT)
        assert b"Traceback" not in child.communicate(timeout=60)[1]
    assert child.returncode == (1 if stop == signal.SIGINT else -stop)
    assert list(statuses(out)) == names
    assert "11" in figures(out)["pending"]
    first = written(out / "00.zarr")
    call("batch", dataset, out)
    assert set(statuses(out).values()) == {"done"}
    assert written(out / "00.zarr") == first
    expected = matched(dataset / "00")
    for name in names:
        assert_same_bits(stored(out / f"{name}.zarr"), expected)


@pytest.mark.slow
@pytest.mark.parametrize("options", [[], ["--overwrite"]])
def test_a_rerun_does_only_what_is_missing(options, done):
    dataset, out = done
    before = summary(out)
    first = written(out / "Pipes.zarr")
    (out / "Vintage.zarr/flags/c/0/0").unlink()
    assert "damaged" in figures(out)["failed"]["Vintage"]
    scene(dataset / "new")
    call("batch", dataset, out, *options)
    assert written(out / "Pipes.zarr") == first
    assert summary(out)["Pipes"] == before["Pipes"]
    assert (figures(out)["scenes"], figures(out)["failed"]) == (3, {})


def test_a_pair_waits_a_while_for_a_store_that_is_in_use(done, monkeypatch):
    dataset, out = done
    with contextlib.ExitStack() as holder:
        holder.enter_context(locked_store(out / "Pipes.zarr"))
        with mock.patch("tilestereo.batches.runner._PATIENCE_SECONDS", 0):
            assert "in use" in call("batch", dataset, out, "--overwrite", status=1).stderr
        monkeypatch.setattr(
            "tilestereo.batches.runner.time", mock.Mock(wraps=time, sleep=lambda _: holder.close())
        )
        call("batch", dataset, out)


@pytest.mark.slow
def test_another_runs_results_are_replaced_only_on_request(done):
    dataset, out = done
    before = contents(out)
    assert "overlap was 32 and is now 8" in refusal("batch", dataset, out, "--overlap", 8)
    assert contents(out) == before
    shutil.rmtree(dataset / "Pipes")
    scene(dataset / "Pipes", 3)
    assert "failed: Pipes: " in call("batch", dataset, out, status=1).stderr
    assert contents(out / "Pipes.zarr") == {
        path.relative_to("Pipes.zarr"): content
        for path, content in before.items()
        if "Pipes.zarr/" in str(path)
    }
    call("batch", dataset, out, "--overlap", 8, "--overwrite")
    assert_same_bits(stored(out / "Pipes.zarr"), matched(dataset / "Pipes", overlap=8))
    assert "lacks 1 of the pairs" in call("batch", dataset / "Pipes", out, "--overlap", 8).stderr


def test_files_that_are_not_ours_are_never_replaced(done, tmp_path):
    dataset, out = done
    (out / "summary.csv").write_text((out / "summary.csv").read_text().replace("\n", ",my notes\n"))
    for name in "summary.csv", "batch.jsonl":
        (tmp_path / name[0]).mkdir()
        (tmp_path / name[0] / name).write_text("name,status\nmine,good\n")
    before = contents(tmp_path)
    for folder in out, tmp_path / "s", tmp_path / "b":
        assert "never replaced" in refusal("batch", dataset, folder, "--overwrite")
    assert "a file or a store" in refusal("batch", dataset, out / "Pipes.zarr")
    assert "holds no pairs" in refusal("batch", tmp_path / "s", tmp_path / "new")
    assert "does not exist" in refusal("batch", dataset, tmp_path / "new", "--scratch", tmp_path / "gone")
    assert "scratch folder" in refusal("batch", dataset, tmp_path / "new", "--scratch", out / "summary.csv")
    assert "more --memory" in refusal("batch", dataset, tmp_path / "new", "--memory", "100MiB")
    assert contents(tmp_path) == before


@pytest.mark.slow
def test_the_range_comes_from_the_flag_the_list_the_calibration_or_the_images(in_thread, tmp_path):
    scene(tmp_path / "s")
    (tmp_path / "odd.txt").write_text("ndisp=many\n")
    pairs = tmp_path / "pairs.csv"
    pairs.write_text(
        "name,left,right,range,calibration\n"
        "listed,s/im0.png,s/im1.png,2..9,s/calib.txt\n"
        "calibrated,s/im0.png,s/im1.png,,s/calib.txt\n"
        "odd,s/im0.png,s/im1.png,,odd.txt\n"
        "found,s/im0.png,s/im1.png,,\n"
    )

    def ranges(out, *options, status=0):
        call("batch", pairs, tmp_path / out, *options, status=status)
        return [f"{row['range_min']}..{row['range_max']}" for row in summary(tmp_path / out).values()]

    found = tilestereo.match(tmp_path / "s/im0.png", tmp_path / "s/im1.png").record["range"]
    assert ranges("own", status=1) == ["2..9", "0..11", "..", "{}..{}".format(*found)]
    assert "ndisp" in summary(tmp_path / "own")["odd"]["error"]
    assert ranges("flag", "--range", -1, 8) == ["-1..8"] * 4


def test_names_stay_inside_and_text_stays_text(in_thread, tmp_path):
    scene(tmp_path / "s")
    names = {"../../up": "_../_../up", "/abs": "abs", "=1+1": "_=1+1", "Ёлка 東京": "Ёлка 東京"}
    lines = [f"{name},s/im0.png,s/im1.png" for name in names]
    (tmp_path / "pairs.csv").write_text("\n".join(["name,left,right", *lines, "gone,a;=2+2,b"]), "utf-8")
    out = tmp_path / "deep/er/out"
    call("batch", tmp_path / "pairs.csv", out, "--range", 0, 11, status=1)
    assert {*tmp_path.rglob("*.zarr")} == {out / f"{name}.zarr" for name in names.values()}
    assert list(summary(out)) == [*names.values(), "gone"]
    assert "a;'=2+2 does not exist" in summary(out)["gone"]["error"]


def test_warnings_reach_the_user_on_every_run(in_thread, tmp_path):
    dataset = scene(tmp_path / "narrow", 11)
    for _ in range(2):
        stderr = call("batch", dataset, tmp_path / "out").stderr
        assert f"warning: narrow: {summary(tmp_path / 'out')['narrow']['warnings'].split(' | ')[0]}" in stderr
        assert "end of the range" in stderr


def test_plain_and_weighted_means(done):
    dataset, out = done
    found = figures(out)
    assert (found["pairs"], found["scenes"], found["failed"]) == (2, 2, {})
    assert "kitti_pooled" not in found
    for mask, pipes, vintage in ("all", 10, 25), ("nonocc", 20, 50):
        assert float(summary(out)["Vintage"][f"bad-2_{mask}"]) == vintage
        assert found["plain_mean"][mask]["bad-2"] == pytest.approx((pipes + vintage) / 2)
        assert found["middlebury_weighted_mean"][mask]["bad-2"] == pytest.approx((pipes + vintage / 2) / 1.5)
    assert "not occluded" in found["plain_mean"]["nonocc"]["mask"]
    assert "give it alone" in refusal("evaluate", out, dataset / "Pipes/disp0GT.pfm")
    assert "give TRUTH" in refusal("evaluate", out / "Pipes.zarr")
    tilestereo.match(*plane(HEIGHT, WIDTH, 2), out / "Pipes.zarr", (0, 11), overwrite=True)
    assert "replaced" in figures(out)["failed"]["Pipes"]
    assert figures(out)["plain_mean"]["all"]["bad-2"] == 25


def test_kittis_d1_is_pooled_over_pixels(in_thread, tmp_path):
    rows = np.indices((HEIGHT, WIDTH))[0]
    truths = {
        "000000_10": ("disp_occ_0", np.where(rows < 4, 9, 5)),
        "000001_10": ("disp_noc_0", np.where(rows < 10, 9, 0)),
    }
    for frame, (kind, truth) in truths.items():
        images = dict(zip(("image_2", "image_3"), plane(HEIGHT, WIDTH, 5), strict=True))
        for folder, image in {**images, kind: np.uint16(256 * truth)}.items():
            (tmp_path / folder).mkdir(exist_ok=True)
            iio.imwrite(tmp_path / folder / f"{frame}.png", image)
    call("batch", tmp_path, tmp_path / "out", "--range", 0, 11)
    found = figures(tmp_path / "out")
    assert {mask: pooled["D1"] for mask, pooled in found["kitti_pooled"].items()} == pytest.approx(
        {"all": 10, "nonocc": 100, "widest": 100 * (4 + 10) / (40 + 10)}
    )
    assert found["plain_mean"]["widest"]["D1"] == pytest.approx(55)


def test_a_pair_with_bad_truth_keeps_its_store(in_thread, tmp_path):
    dataset = scene(tmp_path / "s")
    out = tmp_path / "out"
    iio.imwrite(dataset / "t.png", np.full((HEIGHT, WIDTH), 20, np.uint8))
    pairs = tmp_path / "pairs.csv"
    pairs.write_text("left,right,truth,range\ns/im0.png,s/im1.png,s/t.png,0 11\n")
    assert "give --divisor" in call("batch", pairs, out, status=1).stderr
    assert statuses(out) == {"im0": "unscored"}
    first = written(out / "im0.zarr")
    call("batch", pairs, out, "--divisor", 4)
    assert (summary(out)["im0"]["bad-2_all"], written(out / "im0.zarr")) == ("0.0", first)


@pytest.mark.slow
def test_a_data_set_and_its_results_on_s3(bucket, in_thread, tmp_path):
    for file in scene(tmp_path / "Pipes", wrong_rows=4).iterdir():
        (bucket / "set/Pipes" / file.name).write_bytes(file.read_bytes())
    (bucket / "lists/pairs.csv").write_bytes(
        b"name,left,right\nx,../set/Pipes/im0.png,s3://bucket/set/Pipes/im1.png"
    )
    call("batch", "s3://bucket/set", "s3://bucket/results")
    assert figures("s3://bucket/results")["plain_mean"]["all"]["bad-2"] == 10
    assert statuses(bucket / "results") == {"Pipes": "done"}
    call("batch", "s3://bucket/lists/pairs.csv", tmp_path / "out", "--range", 0, 11)
    assert_same_bits(stored(tmp_path / "out/x.zarr"), matched(tmp_path / "Pipes"))
    assert "no such bucket" in refusal("batch", tmp_path / "Pipes", "s3://missing/results")


@pytest.mark.slow
@pytest.mark.cluster
def test_on_a_running_cluster_with_threads(tmp_path):
    scenes = [scene(tmp_path / "set" / str(disparity), disparity) for disparity in range(2, 8)]
    loopback = {"host": "127.0.0.1", "protocol": "tcp://", "dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(n_workers=1, threads_per_worker=3, processes=False, **loopback) as cluster:
        call("batch", tmp_path / "set", tmp_path / "out", "--scheduler", cluster.scheduler_address)
    for folder in scenes:
        assert_same_bits(stored(tmp_path / f"out/{folder.name}.zarr"), matched(folder))
    assert not list((tmp_path / "out").rglob(".*"))
