"""Settings files, layers, limits, and changes without effect."""

import json
import re

import pytest

from support.paths import DOCS
from tilestereo import InputError
from tilestereo.settings import parse_assignment, read_config, resolve, setting_names

CLEAN = 'range = [-3, 9]\nrounds = "exact"\nmemory = "2GiB"\n[solver]\nright_passes = 3\n'


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n\r\n"),
        CLEAN.upper(),
        "# a title\n" + CLEAN.replace("[solver]\n", "solver.").replace("_", "-"),
    ],
)
def test_files_as_people_save_them(text, tmp_path):
    (tmp_path / "job.toml").write_bytes(text.encode())
    settings = resolve(read_config(tmp_path / "job.toml"))
    assert settings.range == (-3, 9)
    assert settings.rounds == "exact"
    assert settings.memory == 2**31
    assert settings.solver.right_passes == 3


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (CLEAN.encode("utf-16"), "not UTF-8"),
        (b"tile: 5", "not valid TOML.*line 1"),
        (b"tile = 5\nTile = 6", "tile twice"),
    ],
)
def test_unreadable_files(content, cause, tmp_path):
    (tmp_path / "job.toml").write_bytes(content)
    with pytest.raises(InputError, match=cause):
        read_config(tmp_path / "job.toml")


def test_later_layers_win_and_keep_the_rest_of_a_group():
    assignments = [
        "solver.passes = 8",
        "range=-4,4",
        "smoothness.steps=[10, 30]",
        "fill.enabled=False",
        "tile=9",
    ]
    settings = resolve(
        {"tile": 5, "solver": {"passes": 2, "right_passes": 6}},
        *map(parse_assignment, assignments),
        {"tile": 7, "range": None},
    )
    assert settings.tile == 7
    assert settings.range == (-4, 4)
    assert settings.solver.passes == 8
    assert settings.solver.right_passes == 6
    assert settings.smoothness.steps == (10, 30)
    assert settings.fill.enabled is False


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ({"passes": 3}, r"unknown setting 'passes' \(did you mean solver.passes\?\)"),
        ({"solver.tile": 3}, "did you mean tile"),
        ({"overlpa": 3}, "did you mean overlap"),
        ({"tile": 0}, "bad value 0 for tile"),
        ({"tile": True}, "bad value True for tile"),
        ({"rounds": "many"}, "whole number from 1, or 'exact'"),
        ({"range": (0.5, 3)}, "two whole numbers"),
        ({"range": (3,)}, "two whole numbers"),
        ({"memory": "lots"}, "a size such as 2GiB"),
        ({"smoothness.cap": 200}, "260, above 255"),
        ({"smoothness.flat": "nan"}, "finite"),
        ({"smoothness.steps": [150]}, "more than the cap"),
        ({"cost.census_weight": 10}, "276, above 255"),
    ],
)
def test_bad_values(given, cause):
    with pytest.raises(InputError, match=cause):
        resolve({"range": (0, 1)}, given)


# Each case is a change, the settings under which it has an effect, and those under which it has none.
DEPENDENT_CHANGES = [
    ({"planes.rounds": 3}, {"planes.enabled": True}, {"planes.enabled": False}),
    ({"surface.cut": 4}, {"surface.enabled": True}, {"surface.enabled": False}),
    ({"solver.temperature": 8}, {"inference": "sum-product"}, {"inference": "max-sum"}),
    ({"fill.nearer": "larger"}, {}, {"preset": "sun2003"}),
    ({"fill.reach": 9}, {}, {"fill.enabled": False}),
    ({"mean.tolerance": 2}, {}, {"mean.radius": 0}),
    ({"mean.looseness": 20}, {}, {"mean.radius": 0}),
    ({"geometry.tolerance": 0}, {}, {"geometry.correct": False}),
    ({"cost.blur": 4}, {}, {"preset": "sun2003"}),
    ({"smoothness.edge_contrast": 4}, {}, {"smoothness.edge": 1.3}),
    ({"cost.ceiling": 60}, {}, {"cost.kind": "birchfield-tomasi"}),
]


@pytest.mark.parametrize(("change", "on", "off"), DEPENDENT_CHANGES)
def test_a_change_without_effect_is_refused_unless_a_later_layer_turns_its_step_off(change, on, off):
    (name,) = change
    for layers in [off | change], [off, change], [resolve(off).model_dump(), change]:
        with pytest.raises(InputError, match=f"{name} would have no effect: it needs"):
            resolve(*layers)
    assert resolve(change, on) != resolve(on)
    assert resolve(change | on, off) == resolve(off)


@pytest.mark.parametrize("preset", ["fast", "balanced", "accurate", "sun2003"])
def test_a_preset_allows_any_step_turned_off_and_its_record_is_a_config(preset):
    for _, _, off in DEPENDENT_CHANGES:
        settings = resolve({"preset": preset} | off)
        assert resolve(json.loads(settings.model_dump_json())) == settings


def test_the_manual_lists_every_setting():
    page = (DOCS / "reference" / "settings.md").read_text()
    assert sorted(re.findall(r"(?m)^\| `([a-z_.]+)` \|", page)) == sorted(setting_names())


def test_an_invisible_bad_character_in_a_file_is_shown(tmp_path):
    (tmp_path / "job.toml").write_text("overlap = 8\ntile =\xa0256\n", encoding="utf-8")
    with pytest.raises(InputError, match=r"line 2.*'tile =\\xa0256'"):
        read_config(tmp_path / "job.toml")
