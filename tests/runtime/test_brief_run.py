"""A run of one tile in the calling thread, whose scratch data stays in memory unless it began in files."""

import numpy as np
import pytest

import tilestereo
from support.pairs import plane
from tilestereo.runtime import lifecycle
from tilestereo.runtime.planner import Planner

PAIR = plane(60, 90, 4)


def match(store, **options):
    return tilestereo.match(*PAIR, store=store, disparity_range=(0, 9), preset="fast", **options)


def test_a_run_that_only_the_survey_makes_brief_keeps_its_files(tmp_path, monkeypatch):
    expected = match(tmp_path / "brief").disparity[...]
    monkeypatch.setattr(Planner, "is_brief", lambda _, plan: (tmp_path / "out" / "disparity").exists())
    np.testing.assert_array_equal(match(tmp_path / "out").disparity[...], expected)


def test_a_run_that_stopped_after_its_survey_does_not_start_again(tmp_path, monkeypatch, capsys):
    def interrupt(*_):
        raise KeyboardInterrupt

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(Planner, "is_brief", lambda *_: False)  # as on workers
        patch.setattr(lifecycle, "take_over", interrupt)
        match(tmp_path / "out")
    match(tmp_path / "out", progress=True)
    said = capsys.readouterr().err
    assert "resuming" in said
    assert "starting again" not in said
