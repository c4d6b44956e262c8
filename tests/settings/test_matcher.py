"""Which matcher the settings ask for, and which they rule out."""

import json
from pathlib import Path

import pytest

from tilestereo import InputError
from tilestereo.settings import asked_matcher, resolve

RULING_OUT = [
    {"solver.right_passes": 0},
    {"solver.subpixel": False},
    {"solver.backtrack": True},
    {"solver.schedule": "synchronous"},
    {"inference": "sum-product"},
    {"fill.enabled": False},
    {"median.enabled": False},
    {"mean.radius": 0},
]
CENSUS_CHANGES = [{"census_weight": 3}, {"gradient_weight": 5}, {"gradient_cut": 5}, {"ceiling": 60}]
LEARNED = [{"cost.kind": "learned"}, {"model.weights": "own.npz"}]


def kind(*layers):
    matcher = asked_matcher(resolve(*layers))
    return matcher and matcher.kind


@pytest.mark.parametrize("given", RULING_OUT, ids=str)
def test_what_the_networks_do_not_suit_means_the_census_or_is_refused(given):
    (name,) = given
    assert kind(given) == "census"
    assert name in asked_matcher(resolve(given)).reason
    for learned in LEARNED:
        for layers in [learned | given], [learned, given], [given, learned]:
            with pytest.raises(InputError, match=f"{next(iter(learned))} .* needs {name}"):
                resolve(*layers)


@pytest.mark.parametrize("change", CENSUS_CHANGES, ids=str)
def test_a_setting_of_the_census_means_the_census(change):
    (name,) = change
    default = getattr(resolve().cost, name)
    assert kind({"cost": change}) == kind({"cost": {"kind": "auto", **change}}) == "census"
    assert kind({"cost": {name: default}}) == "census"
    for learned in LEARNED:
        with pytest.raises(
            InputError, match=f"cost.{name} would have no effect: it needs cost.kind = census"
        ):
            resolve({"cost": change} | learned)


@pytest.mark.parametrize("given", [{}, *LEARNED, *RULING_OUT, {"cost.ceiling": 72}], ids=str)
def test_recorded_settings_ask_for_the_same_matcher(given):
    assert kind(json.loads(resolve(given).model_dump_json())) == kind(given)


def test_the_presets():
    assert kind({"preset": "fast"}) == "census"
    assert kind({"preset": "sun2003"}) == "birchfield-tomasi"
    suited = {"preset": "fast", "solver.right_passes": 2, "median.enabled": True}
    assert kind(suited) == "census"
    for learned in LEARNED:
        assert kind(learned) == kind({"preset": "accurate"}, learned) == kind(suited, learned) == "learned"
        with pytest.raises(
            InputError, match=r"right_passes above 0 and median.enabled = true .*preset is fast"
        ):
            resolve(learned, {"preset": "fast"})


@pytest.mark.parametrize("other", [{"cost.kind": "census"}, {"preset": "sun2003"}], ids=str)
def test_weights_need_the_learned_cost(other):
    with pytest.raises(
        InputError, match=r"model\.weights would have no effect: it needs cost\.kind = learned"
    ):
        resolve({"model.weights": "own.npz"}, other)


def test_the_path_of_the_weights_keeps_its_letter_case():
    for path in "Own/Net.npz", Path("Own/Net.npz"):
        assert resolve({"model": {"weights": path}}).model.weights == "Own/Net.npz"
