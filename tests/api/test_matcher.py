"""Which matcher a run takes, what it records of that, and a user's own weights."""

import hashlib
import shutil
from unittest import mock

import imageio.v3 as iio
import numpy as np
import pytest

import tilestereo
from support.batches import scene
from support.command import call, info, refusal
from support.pages import report
from support.pairs import plane, square_before_a_wall
from support.paths import FORMAT_1
from support.runs import surveyed
from support.stores import assert_same_bits, contents, stored
from support.weights import write_weights
from tilestereo.api.pipeline import MatchPipeline
from tilestereo.settings import resolve
from tilestereo.stereo.choice import LEAST_LEARNED_SIDE, MOST_LEARNED_STRENGTH
from tilestereo.stereo.descriptor.weights import SHIPPED
from tilestereo.storage.images.opening import open_pair

RANGE = (0, 23)


def digest(file):
    return hashlib.sha256(file.read_bytes()).hexdigest()[:16]


@pytest.fixture
def words(tmp_path):
    """The command that matches a small pair into the store `out`."""
    files = tmp_path / "left.png", tmp_path / "right.png"
    for file, view in zip(files, square_before_a_wall(), strict=True):
        iio.imwrite(file, view)
    return "match", *files, tmp_path / "out", "--range", *RANGE


@pytest.mark.parametrize(
    ("height", "strength", "given", "kind"),
    [
        (LEAST_LEARNED_SIDE, MOST_LEARNED_STRENGTH, {}, "learned"),
        (LEAST_LEARNED_SIDE, MOST_LEARNED_STRENGTH + 0.1, {}, "census"),
        (LEAST_LEARNED_SIDE - 1, 1, {}, "census"),
        (LEAST_LEARNED_SIDE, 1, {"smoothness.strength": 4}, "learned"),
        (LEAST_LEARNED_SIDE - 1, 4, {"cost.kind": "learned"}, "learned"),
        (LEAST_LEARNED_SIDE - 1, 4, {"model.weights": SHIPPED}, "learned"),
    ],
)
def test_the_survey_chooses_unless_the_settings_do(height, strength, given, kind):
    plan = surveyed(plane(height, 100, 3), {"range": RANGE} | given).plan
    plan = plan.with_geometry(plan.geometry.model_copy(update={"strength": strength}))
    frozen = plan.model_validate_json(plan.model_dump_json())
    assert (frozen.cost.kind, frozen.is_learned) == (kind, kind == "learned")


def test_unlike_views_of_ground_with_relief_get_the_learned_matcher():
    plan = surveyed(plane(64, 100, 3), {"range": RANGE}).plan
    assert plan.with_geometry(plan.geometry.model_copy(update={"strength": 2.5, "tilt": 0.02})).is_learned


def test_random_dots_of_one_pixel_get_the_census():
    dots = np.random.default_rng(0).integers(0, 256, (64, 103), np.uint8)
    plan = surveyed((dots[:, :-3], dots[:, 3:]), {"range": RANGE}).plan
    assert plan.matcher == ("census", "an image is of random dots, one pixel wide")


def test_sizes_and_kernels_cover_both_matchers_until_the_survey_has_chosen():
    def needs(kind):
        settings = resolve({"range": RANGE, "cost.kind": kind})
        pipeline = MatchPipeline(open_pair(*plane(20, 900, 3), settings), settings)
        return vars(pipeline.project(pipeline.draft())), set(pipeline.kernels(pipeline.draft()))

    (either, all_kernels), (census, census_kernels), (learned, learned_kernels) = map(
        needs, ["auto", "census", "learned"]
    )
    assert either == {name: max(census[name], learned[name]) for name in either}
    assert all_kernels == census_kernels | learned_kernels


def test_the_record_and_the_report_name_the_matcher(words, tmp_path):
    own = write_weights(tmp_path / "Own.npz", 1)
    for setting, kind, reason, weights in [
        ("cost.kind=learned", "learned", "the settings ask for it", digest(SHIPPED)),
        ("median.enabled=false", "census", "the learned matcher needs median.enabled = true", None),
        (f"model.weights={own}", "learned", "model.weights is given", digest(own)),
    ]:
        call(*words, "--set", setting, "--overwrite")
        assert info(tmp_path / "out")["matcher"] == {"kind": kind, "reason": reason, "weights": weights}
        assert reason in call("info", tmp_path / "out").stdout
        text = report(tmp_path / "out", tmp_path, "--overwrite").text
        assert reason in text
        assert not weights or weights in text


def test_a_store_that_records_no_matcher_still_prints(tmp_path):
    store = shutil.copytree(FORMAT_1, tmp_path / "old.zarr")
    assert "matcher" not in call("info", store).stdout
    assert "matcher" not in report(store, tmp_path).text


def test_the_content_of_the_weights_is_part_of_a_run_and_their_path_is_not(words, tmp_path):
    store = tmp_path / "out"
    own = write_weights(tmp_path / "own.npz", 1)
    first = digest(own)
    wanted = tilestereo.match(*words[1:3], None, RANGE, settings={"model.weights": own})
    with mock.patch("tilestereo.stereo.refine.task.refine", side_effect=tilestereo.RunError("stopped")):
        call(*words, "--set", f"model.weights={own}", status=1)
    moved = own.rename(tmp_path / "moved.npz")

    write_weights(own, 2)
    before = contents(store)
    cause = refusal(*words, "--set", f"model.weights={own}")
    assert f"the digest of model.weights was {first} and is now {digest(own)}" in cause
    assert contents(store) == before

    assert "resuming" in call(*words, "--set", f"model.weights={moved}").stderr
    assert_same_bits(stored(store), wanted)
    call(*words, "--set", f"model.weights={own}", "--overwrite")
    assert not np.array_equal(stored(store).disparity, wanted.disparity)


def test_a_batch_skips_finished_pairs_only_under_the_same_weights(in_thread, tmp_path):
    scene(tmp_path / "set/Pipes")
    own = write_weights(tmp_path / "own.npz", 1)
    words = "batch", tmp_path / "set", tmp_path / "out", "--set"
    call(*words, f"model.weights={own}")
    (store,) = (tmp_path / "out").glob("*.zarr")
    written = (store / "disparity/c/0/0").stat().st_mtime_ns
    call(*words, f"model.weights={shutil.copy(own, tmp_path / 'copy.npz')}")
    assert (store / "disparity/c/0/0").stat().st_mtime_ns == written

    write_weights(own, 2)
    assert "the digest of model.weights was" in refusal(*words, f"model.weights={own}")
    call(*words, f"model.weights={own}", "--overwrite")
    assert info(store)["matcher"]["weights"] == digest(own)


@pytest.mark.parametrize(
    ("name", "cause"),
    [
        ("{}/lost.npz", "lost.npz, given as model.weights: No such file"),
        ("{}", "given as model.weights: Is a directory"),
        ("{}/left.png", "left.png, given as model.weights: the weights are not an .npz file"),
        ("", "bad value for model.weights: a path is empty"),
    ],
)
def test_a_bad_file_is_refused_before_any_work(name, cause, words, tmp_path):
    assert cause in refusal(*words, "--set", f"model.weights={name.format(tmp_path)}")
    assert not (tmp_path / "out").exists()


@pytest.mark.slow
def test_a_surface_model_takes_the_weights_for_each_pair(small_site, tmp_path):
    own = write_weights(tmp_path / "own.npz", 0)
    own.write_bytes(own.read_bytes() + b"\0")  # the shipped networks under another digest
    model = tilestereo.dsm(small_site.images, tmp_path / "out", settings={"model.weights": own})
    (pair,) = model.record["pairs"]
    assert pair["match"]["matcher"]["weights"] == digest(own)
    assert digest(own) in call("info", tmp_path / "out").stdout
    assert digest(own) in report(tmp_path / "out", tmp_path).text
    assert "the digest of model.weights was" in refusal("dsm", *small_site.images, tmp_path / "out")


@pytest.mark.parametrize(("preset", "kind"), [("balanced", "census"), ("accurate", "learned")])
def test_a_surface_model_keeps_the_census_unless_it_has_planes(preset, kind):
    plan = surveyed(plane(64, 100, 3), {"range": RANGE, "preset": preset}).plan
    assert plan.model_copy(update={"gives_heights": True}).matcher.kind == kind
