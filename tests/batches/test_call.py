"""`tilestereo.batch`."""

import csv

import imageio.v3 as iio
import numpy as np
import pytest

import tilestereo
from support.pairs import plane
from tilestereo.batches.pair import PairRunner


@pytest.fixture
def dataset(tmp_path):
    for number, name in enumerate(["a", "b", "broken"]):
        for side, view in zip(("left", "right"), plane(40, 90, 3 + number), strict=True):
            (tmp_path / "frames" / side).mkdir(parents=True, exist_ok=True)
            iio.imwrite(tmp_path / "frames" / side / f"{name}.png", view)
    (tmp_path / "frames/right/broken.png").write_text("no image")
    return tmp_path / "frames"


def test_it_gives_each_result_and_warns_of_failures(dataset, tmp_path):
    with pytest.warns(tilestereo.TilestereoWarning, match=r"1 of 3 pairs failed \(broken\)"):
        results = tilestereo.batch(dataset, tmp_path / "out", (0, 15), "fast", overlap=8)
    assert list(results) == ["a", "b"]
    assert "broken.png" in results.failed["broken"]
    expected = tilestereo.match(*plane(40, 90, 4), None, (0, 15), "fast")
    np.testing.assert_array_equal(results["b"].disparity, expected.disparity)
    with (tmp_path / "out/summary.csv").open() as file:
        rows = list(csv.DictReader(file))
    assert [list(row) for row in results.summary] == [list(row) for row in rows]
    assert [row["status"] for row in results.summary] == ["done", "done", "failed"]
    with pytest.raises(tilestereo.InputError, match="give overwrite=True to replace it"):
        tilestereo.batch(dataset, tmp_path / "out", (0, 15), "fast")
    assert callable(tilestereo.batch)


def test_a_window_is_matched_of_each_pair(dataset, tmp_path):
    options = {"disparity_range": (0, 15), "preset": "fast", "window": (20, 5, 50, 30)}
    with pytest.warns(tilestereo.TilestereoWarning, match="1 of 3 pairs failed"):
        results = tilestereo.batch(dataset, tmp_path / "out", **options)
    expected = tilestereo.match(*plane(40, 90, 4), **options)
    np.testing.assert_array_equal(results["b"].disparity, expected.disparity)


def test_an_unexpected_error_does_not_repeat_the_name(dataset, tmp_path, monkeypatch, capsys):
    monkeypatch.setattr(PairRunner, "whole", lambda *_: 1 / 0)
    with pytest.warns(tilestereo.TilestereoWarning, match="3 of 3 pairs failed"):
        tilestereo.batch(dataset, tmp_path / "out", (0, 15), "fast", progress=True)
    assert "failed: a: ZeroDivisionError" in capsys.readouterr().err
