"""`export` and `report` on the folder of a batch."""

import dataclasses
import shutil
from typing import NamedTuple

import imageio.v3 as iio
import numpy as np
import pytest
import tifffile
from PIL import Image
from plyfile import PlyData

import tilestereo
from support.command import call, refusal
from support.pages import NASTY, Page, report
from support.pairs import plane
from support.stores import contents, stored
from support.web import Answer, serving
from tilestereo.datasets.manifest import Manifest, fingerprint
from tilestereo.storage.store.store import Store

pytestmark = pytest.mark.cluster  # the batch that they all share starts a worker


class Scene(NamedTuple):
    disparity: int
    baseline: int


# With a focal length of 60, both lie at a depth of 1000.
SCENES = {"a/near": Scene(disparity=6, baseline=100), "b/near": Scene(disparity=3, baseline=50)}


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    """Two scenes in Middlebury's layout, and one whose right image is damaged."""
    root = tmp_path_factory.mktemp("batch")
    for name, (disparity, baseline) in {**SCENES, "b/broken": Scene(1, 1)}.items():
        folder = root / "set" / name
        folder.mkdir(parents=True)
        for number, view in enumerate(plane(40, 60, disparity)):
            iio.imwrite(folder / f"im{number}.png", view)
        Image.fromarray(np.full((40, 60), disparity, np.float32)).save(folder / "disp0GT.pfm")
        (folder / "calib.txt").write_text(f"cam0=[60 0 30; 0 60 20; 0 0 1]\nbaseline={baseline}\nndisp=10")
    (root / "set/b/broken/im1.png").write_text("no image")
    call("batch", root / "set", root / "out", "--workers", 1, status=1)
    return root / "out"


@pytest.fixture
def batch(original, tmp_path):
    """A copy of the original batch, which a test may change."""
    return shutil.copytree(original, tmp_path / "out")


def rewrite(batch, entries):
    """Replaces the batch's manifest with one of `entries`."""
    header = {"dataset": "/data/set", "settings": {}}
    Manifest(batch).write(header, "pair", len(entries), [entry.line() for entry in entries])


def renamed(entry, name, **changes):
    """Returns `entry` with another name for its pair, and with `changes` to its own fields."""
    return dataclasses.replace(entry, item=dataclasses.replace(entry.item, name=name), **changes)


def test_each_pair_is_exported_with_its_own_cameras_and_a_bad_one_is_named(batch, tmp_path):
    stderr = call("export", batch, tmp_path / "new/points", "--format", "ply", status=1).stderr
    assert stderr.endswith("1 of 3 pairs were not exported: b/broken\n")
    assert len(list((tmp_path / "new").rglob("*.*"))) == 2
    for name in SCENES:
        points = PlyData.read(tmp_path / f"new/points/{name}.ply")["vertex"]
        assert np.median(points["z"]) == pytest.approx(1000, rel=0.02)
        assert points["red"].std() > 10


def test_a_typed_value_replaces_only_itself_in_each_pairs_cameras(batch, tmp_path):
    entry = next(entry for entry in Manifest(batch).entries() if entry.matched)
    (tmp_path / "rig.txt").write_text("cam0=[60 0 30; 0 60 20; 0 0 1]\nbaseline=1\ndoffs=10")
    pair = dataclasses.replace(entry.item, calibration=str(tmp_path / "rig.txt"))
    rewrite(batch, [dataclasses.replace(entry, item=pair)])
    call("export", batch, tmp_path / "z", "--layer", "depth", "--focal", 70, "--baseline", 2)
    depth = tifffile.imread(tmp_path / f"z/{pair.name}.tif")
    disparity = stored(pair.store(batch)).disparity
    assert np.nanmedian(depth * (disparity + 10)) == pytest.approx(140)


def test_a_whole_batch_and_its_refusals(batch, tmp_path):
    rewrite(batch, [entry for entry in Manifest(batch).entries() if entry.matched])
    files = tmp_path / "files"
    call("export", batch, files)
    for name in SCENES:
        exported = tifffile.imread(files / f"{name}.tif")
        np.testing.assert_array_equal(exported, stored(batch / f"{name}.zarr").disparity)
    (files / "a/near.tif").unlink()
    before = contents(tmp_path)
    assert "give --overwrite" in refusal("export", batch, files)
    assert "--layer takes disparity" in refusal("export", batch, files, "--layer", "disparty")
    assert "into a folder" in refusal("export", batch, tmp_path / "all.tif")
    assert "names one image" in refusal("export", batch, files, "--format", "ply", "--left", "x.png")
    assert "cannot read" in refusal("export", batch, files, "--format", "ply", "--calibration", "gone.txt")
    assert "is for one store" in refusal("report", batch, tmp_path / "r.html", "--divisor", 4)
    assert contents(tmp_path) == before


def test_the_page_of_a_batch_names_every_pair_and_every_error(batch, tmp_path):
    entries = list(Manifest(batch).entries())
    rewrite(batch, [*entries, renamed(entries[0], NASTY, status="pending")])
    (batch / "b/near.zarr/flags/c/0/0").unlink()
    page = report(batch, tmp_path)
    layers = ["Left image", "Disparity", "Confidence", "Flags", "Error"]
    assert page.values("alt") == [f"a/near: {layer}" for layer in layers]
    score = entries[0].scores["all"]["bad-1"]
    for words in (
        "1 of 4",
        NASTY,
        "im1.png is not an image",
        "near.zarr has lost or damaged",
        f" {score:.2f} ",
    ):
        assert words in page.text


def test_the_page_of_a_batch_leads_with_its_data_sets_score_and_sums_the_rounds(batch, tmp_path):
    entries = []
    for entry in Manifest(batch).entries():
        if entry.matched:
            store = Store(entry.item.store(batch))
            attributes = store.attributes()
            attributes["run"]["stages"]["solve-left"]["tiles_by_round"] = [4, 1]
            store.set_attributes(attributes)
            item = dataclasses.replace(entry.item, left="/kitti/image_2/000001_10.png")
            run = {**entry.run, "fingerprint": fingerprint(store.path)}
            entries.append(dataclasses.replace(entry, item=item, run=run))
    rewrite(batch, entries)
    page = report(batch, tmp_path)
    assert page.text.index("D1, KITTI 2015's measure") < page.text.index("pairs are matched")
    assert page.values("title") == ["round 1: 8", "round 2: 2", "round 1: 2"]


def test_the_page_of_one_pair_finds_its_truth(original, tmp_path):
    page = report(original / "a/near.zarr", tmp_path)
    assert "Against disp0GT.pfm" in page.text
    assert page.pictures("Error")


@pytest.mark.slow
def test_a_large_batch_pictures_the_worst_and_a_spread_even_without_its_data_set(batch, tmp_path):
    first = next(Manifest(batch).entries())
    lost = {"all": dataclasses.replace(first.item.truths["all"], file=str(tmp_path / "gone.pfm"))}
    first = dataclasses.replace(first, item=dataclasses.replace(first.item, truths=lost))
    entries = []
    for number in range(49):
        (batch / f"{number}.zarr").symlink_to(batch / "a/near.zarr")
        entries.append(renamed(first, str(number), scores={"all": {**first.scores["all"], "bad-2": number}}))
    rewrite(batch, entries)
    assert "gone.pfm does not exist" in call("report", batch, tmp_path / "r.html").stderr
    page = Page(tmp_path / "r.html")
    assert page.values("id") == [f"pair-{number + 1}" for number in [*range(48, 38, -1), *range(38, -1, -2)]]
    assert page.values("href") == ["#" + name for name in reversed(page.values("id"))]
    assert page.text.count("60 \N{MULTIPLICATION SIGN} 40") == 49
    assert "round" not in page.text.partition("Settings")[0].replace("ground", "")  # each pair is one tile


@pytest.mark.parametrize("owner", ["a/near", "b/near", "b/broken"])
def test_no_export_replaces_an_image_of_any_pair_wherever_the_data_set_has_moved(owner, batch, tmp_path):
    image = tmp_path / "moved/a/near.png"
    image.parent.mkdir(parents=True)
    image.write_text("an image")
    entries = {entry.item.name: entry for entry in Manifest(batch).entries()}
    moved = dataclasses.replace(entries[owner].item, right=str(image))
    entries[owner] = dataclasses.replace(entries[owner], item=moved)
    rewrite(batch, list(entries.values()))
    assert "is never replaced" in refusal(
        "export", batch, tmp_path / "moved", "--format", "png", "--overwrite"
    )
    assert image.read_text() == "an image"


def test_a_store_that_was_replaced_since_the_batch_is_not_exported_as_its_pair(batch, tmp_path):
    shutil.rmtree(batch / "a/near.zarr")
    shutil.copytree(batch / "b/near.zarr", batch / "a/near.zarr")
    stderr = call("export", batch, tmp_path / "depth", "--layer", "depth", status=1).stderr
    assert "near.zarr has been replaced since the batch" in stderr
    assert list((tmp_path / "depth").rglob("*.tif")) == [tmp_path / "depth/b/near.tif"]


def test_a_pair_whose_calibration_a_server_denies_fails_alone(batch, tmp_path):
    first, second = (entry for entry in Manifest(batch).entries() if entry.matched)
    with serving(lambda _: Answer(403)) as server:
        pair = dataclasses.replace(first.item, calibration=f"{server.url}/calib.txt")
        rewrite(batch, [dataclasses.replace(first, item=pair), second])
        stderr = call("export", batch, tmp_path / "depth", "--layer", "depth", status=1).stderr
    assert "a/near: not exported: cannot use" in stderr
    assert (tmp_path / "depth/b/near.tif").exists()


def test_a_file_that_would_be_another_files_folder_is_refused_before_any_is_written(batch, tmp_path):
    first, second = (entry for entry in Manifest(batch).entries() if entry.matched)
    (batch / "b").rename(batch / "a/near.tif")
    rewrite(batch, [first, renamed(second, "a/near.tif/near")])
    assert "both a file and the folder" in refusal("export", batch, tmp_path / "files")
    assert not (tmp_path / "files").exists()


def test_a_stored_error_is_not_put_in_the_terms_of_a_later_call(batch, tmp_path, capsys):
    error = "--rectify cannot make rows; give --overwrite"
    entries = Manifest(batch).entries()
    rewrite(batch, [entry if entry.matched else dataclasses.replace(entry, error=error) for entry in entries])
    with pytest.raises(tilestereo.RunError):
        tilestereo.export(batch, tmp_path / "new", format="tif")
    assert f"b/broken: not exported: {error}" in capsys.readouterr().err
