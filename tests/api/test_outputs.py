"""`tilestereo.export`, `evaluate` and `report`."""

import os

import imageio.v3 as iio
import numpy as np
import pytest
import tifffile

import tilestereo
from support.command import call
from support.pages import Page
from support.pairs import plane
from tilestereo import Flag, InputError, TilestereoWarning

SHAPE = 60, 90


@pytest.fixture(scope="module")
def views(tmp_path_factory):
    folder = tmp_path_factory.mktemp("views")
    for name, view in zip("lr", plane(*SHAPE, 5), strict=True):
        iio.imwrite(folder / f"{name}.png", view)
    return folder / "l.png", folder / "r.png"


@pytest.fixture(scope="module")
def result(views):
    return tilestereo.match(*views, views[0].with_name("s.zarr"), (0, 9))


def test_a_result_in_memory_or_in_a_store_gives_the_commands_file(views, result, tmp_path, capsys):
    store = views[0].with_name("s.zarr")
    in_memory = tilestereo.match(*views, disparity_range=(0, 9))
    call(
        "export", store, tmp_path / "d.ply", "--focal", 90, "--baseline", 1, "--mask-flags", "occluded,filled"
    )
    for source in str(store), result, in_memory:
        flags = [Flag.OCCLUDED, "filled"]
        tilestereo.export(
            source, str(tmp_path / "e.ply"), focal=90, baseline=1, mask_flags=flags, overwrite=True
        )
        assert (tmp_path / "e.ply").read_bytes() == (tmp_path / "d.ply").read_bytes()
        assert tilestereo.evaluate(source, np.full(SHAPE, 5.0))["bad-1"] == 0
    assert capsys.readouterr() == ("", "")
    with pytest.raises(InputError, match="never replaced"):
        tilestereo.export(in_memory, views[0], overwrite=True)
    with pytest.raises(InputError, match="in memory"):
        tilestereo.report(in_memory, tmp_path / "r.html")


@pytest.mark.parametrize(
    ("function", "arguments", "options", "message"),
    [
        ("export", ["old.tif"], {}, "give overwrite=True"),
        ("export", ["d.ply"], {}, "give calibration=..., or focal=... and baseline=..."),
        ("export", ["d.tif"], {"sign": "+"}, "sign=... takes x-d or x\\+d"),
        ("export", ["d.tif"], {"focal": "far", "layer": "depth"}, "focal=... must be a positive number"),
        ("export", [None], {}, "file must be a path"),
        ("export", ["d.tif"], {"settings": {"tile": 64}}, "tile does not apply"),
        ("export", ["d.tif"], {"client": "tcp://127.0.0.1:1"}, "must be a distributed.Client"),
        ("evaluate", [np.ones(SHAPE, np.uint8)], {}, "give divisor=..."),
        ("evaluate", [np.ones(SHAPE)], {"register": False}, "register=False is for a surface model"),
        ("export", ["d.tif"], {"min_confidence": "0.5"}, "min_confidence=... takes a number, not '0.5'"),
        ("export", ["d.ply"], {"doffs": "0"}, "doffs=... takes a number"),
        ("evaluate", [np.ones(SHAPE)], {"divisor": "4"}, "divisor=... takes a number"),
        ("evaluate", [np.ones(SHAPE)], {"raster_nodata": "-1"}, "raster_nodata=... takes a number"),
        ("evaluate", [np.ones(SHAPE)], {"border": None}, "border=... takes a number"),
        ("report", ["r.html"], {"mask": "m.png"}, "mask=... needs truth=..."),
    ],
)
def test_refusals_name_the_arguments(function, arguments, options, message, result, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "old.tif").touch()
    with pytest.raises(InputError, match=message):
        getattr(tilestereo, function)(result, *arguments, **options)


def test_an_array_of_no_axes_is_a_number(result):
    expected = tilestereo.evaluate(result, np.ones(SHAPE), divisor=2)
    assert tilestereo.evaluate(result, np.ones(SHAPE), divisor=np.array(2)) == expected


def test_a_warning_comes_from_the_callers_line(result, tmp_path):
    with pytest.warns(TilestereoWarning, match="is empty") as caught:
        tilestereo.export(result, tmp_path / "d.tif", "depth", focal=90, baseline=1, max_depth=0.1)
    assert caught[0].filename == __file__


def test_a_window_is_scored_and_shown_against_the_whole_truth(views, tmp_path):
    part = tilestereo.match(*views, tmp_path / "w.zarr", (0, 9), window=(30, 10, 50, 40))
    truth = np.full(SHAPE, 50, np.float32)
    truth[10:50, 30:80] = 5
    tifffile.imwrite(tmp_path / "t.tif", truth)
    mask = np.indices(SHAPE)[1] < 40
    for found in (
        tilestereo.evaluate(part, tmp_path / "t.tif", mask),
        tilestereo.evaluate(part, truth[10:50, 30:80], mask[10:50, 30:80]),
    ):
        assert (found["pixels"], found["bad-1"]) == (400, 0)
    tilestereo.report(part, tmp_path / "r.html", tmp_path / "t.tif")
    (alignment,) = np.float64(Page(tmp_path / "r.html").pictures("Alignment"))
    assert np.abs(alignment[..., 0] - alignment[..., 1]).mean() < 5


@pytest.mark.parametrize(("write", "name"), [(tilestereo.export, "d.tif"), (tilestereo.report, "r.html")])
def test_a_link_is_written_through(write, name, result, tmp_path):
    link = tmp_path / name
    target = tmp_path / "disk" / name
    link.symlink_to(f"disk/{name}")
    with pytest.raises(InputError, match="disk does not exist"):
        write(result, link)
    target.parent.mkdir()
    write(result, link)
    target.write_bytes(b"old")
    write(result, link, overwrite=True)
    assert link.is_symlink()
    assert target.stat().st_size > 100
    assert list(target.parent.iterdir()) == [target]


@pytest.mark.parametrize(
    ("name", "message"),
    [("pipe", "no ordinary file"), ("loop", "symbolic links"), ("long" * 80, "too long")],
    ids=["pipe", "loop", "long"],
)
def test_a_path_that_can_be_no_file_is_refused(name, message, result, tmp_path):
    os.mkfifo(tmp_path / "pipe.tif")
    (tmp_path / "loop.tif").symlink_to("loop.tif")
    with pytest.raises(InputError, match=message):
        tilestereo.export(result, tmp_path / f"{name}.tif", overwrite=True)
