"""A Python call's messages name its arguments, and a command's its options."""

import sys
import types

import pytest

import tilestereo
from support.pairs import plane
from tilestereo.python_calls import as_command, python_call, warn


@python_call
def fail(message, disparity_range=None, *, layer=None, register=True, overwrite=False, settings=None):
    warn(message)
    raise tilestereo.InputError(message)


def said(message):
    """Returns a message as `fail` raises it, having checked that it warns likewise, from this file."""
    with pytest.warns(tilestereo.TilestereoWarning) as warned, pytest.raises(tilestereo.InputError) as raised:
        fail(message)
    assert (str(warned[0].message), warned[0].filename) == (str(raised.value), __file__)
    return str(raised.value)


@pytest.mark.parametrize(
    ("written", "expected"),
    [
        ("give --overwrite to replace it", "give overwrite=True to replace it"),
        ("--no-register is idle", "register=False is idle"),
        ("--layer depth needs --range", 'layer="depth" needs disparity_range=...'),
        (
            "--memory 2GiB or --tile 512, since",
            'settings={"memory": "2GiB"} or settings={"tile": 512}, since',
        ),
        ("--layer depth-mm, not --layer takes", 'layer="depth-mm", not layer=... takes'),
        ("give --nodata none", 'give settings={"input.nodata": "none"}'),
        ("--force matches it", 'settings={"geometry.refuse": False} matches it'),
        ("give --left-mask FILE", 'give settings={"left_mask": ...}'),
        ("a--tile, /--tile and --tile.tif are files", "a--tile, /--tile and --tile.tif are files"),
    ],
)
def test_options_become_arguments_but_not_within_a_command(written, expected):
    assert said(written) == expected
    with as_command():
        assert said(written) == written


def test_a_match_names_its_arguments(tmp_path):
    pair = plane(40, 60, 3)
    tilestereo.match(*pair, tmp_path / "out", (0, 7), "fast")
    with pytest.raises(tilestereo.errors.OtherRunError, match="give overwrite=True to replace it"):
        tilestereo.match(*pair, tmp_path / "out", (0, 9), "fast")


def test_a_matchers_frame_names_the_arguments_of_the_matcher():
    with pytest.raises(tilestereo.InputError, match=r'give calibration=\.\.\., .* settings=."rectify": True'):
        tilestereo.Matcher().match(plane(40, 60, 3)[0], plane(50, 60, 3)[0])


def test_a_notebook_gets_one_bar(monkeypatch, capsys, tmp_path):
    monkeypatch.setitem(sys.modules, "ipykernel", types.ModuleType("ipykernel"))
    tilestereo.match(*plane(140, 260, 3), tmp_path / "out", settings={"tile": 128}, progress=True)
    line, end = capsys.readouterr().err.split("\n")
    assert not end
    assert line.count("\r") > 5
    assert line.rpartition("\r")[2].startswith("refine: 1/1")
