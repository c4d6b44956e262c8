"""Finding pairs in the layouts of the public downloads, in folders and in lists, and naming them."""

import unicodedata
from collections import Counter
from pathlib import Path

import imageio.v3 as iio
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tilestereo import InputError
from tilestereo.datasets.find import find_items
from tilestereo.datasets.manifest import Pair, Truth
from tilestereo.datasets.names import safe


def make(root, *patterns):
    """Makes empty files. The pattern `a/x y` stands for a/x and a/y."""
    for pattern in patterns:
        folder, _, names = pattern.rpartition("/")
        (root / folder).mkdir(parents=True, exist_ok=True)
        for name in names.split():
            (root / folder / name).touch()


def find(dataset, warnings=None):
    """Returns the pairs by name. A warning fails the test, unless there is a list to collect it."""
    say = pytest.fail if warnings is None else warnings.append
    return {pair.name: pair for pair in find_items(dataset, say)}


def files(pair, root):
    """Returns a pair's views and, for each mask, its truth and the mask's file, all relative to `root`."""

    def short(file):
        return str(Path(file).relative_to(root))

    truths = {name: [*map(short, filter(None, (one.file, one.mask)))] for name, one in pair.truths.items()}
    return short(pair.left), short(pair.right), truths


@pytest.mark.parametrize(
    ("images", "truth"),
    [
        ("MiddEval3/trainingQ", "MiddEval3/trainingQ"),
        ("MiddEval3-data-Q/MiddEval3/trainingQ", "MiddEval3-GT0-Q/MiddEval3/trainingQ"),
        ("ETH3D/two_view_training", "ETH3D/two_view_training_gt"),
    ],
)
def test_scenes_and_their_truth_are_found_from_any_level(images, truth, tmp_path):
    for scene in "Piano", "Teddy":
        make(tmp_path, f"{images}/{scene}/im0.png im1.png calib.txt")
        make(tmp_path, f"{truth}/{scene}/disp0GT.pfm mask0nocc.png")
    known = f"{truth}/Teddy/disp0GT.pfm"
    mask = f"{truth}/Teddy/mask0nocc.png"
    for level in Path(images, "Teddy"), *Path(images, "Teddy").parents:
        pairs = find(tmp_path / level)
        assert list(pairs) == (["Teddy"] if level.name == "Teddy" else ["Piano", "Teddy"])
        assert pairs["Teddy"].calibration == str(tmp_path / images / "Teddy/calib.txt")
        assert files(pairs["Teddy"], tmp_path) == (
            f"{images}/Teddy/im0.png", f"{images}/Teddy/im1.png", {"all": [known], "nonocc": [known, mask]}
        )  # fmt: skip


@pytest.mark.parametrize(
    ("scene", "others", "left", "right", "truth", "width", "divisor"),
    [
        ("venus", "im0.ppm im1.ppm im8.ppm disp6.pgm", "im2.ppm", "im6.ppm", "disp2.pgm", 434, 8),
        ("map", "disp1.pgm", "im0.pgm", "im1.pgm", "disp0.pgm", 284, 8),
        ("tsukuba", "scene1.row3.col1.ppm", "scene1.row3.col3.ppm", "scene1.row3.col4.ppm",
         "truedisp.row3.col3.pgm", 384, 16),
        ("cones", "im0.png im1.png", "im2.png", "im6.png", "disp2.png", 450, 4),
        ("renamed", "", "im2.ppm", "im6.ppm", "disp2.pgm", 900, 2),
        ("teddyF", "", "im2.ppm", "im6.ppm", "disp2.pgm", 100, 1),
        ("Art", "view0.png view6.png dmin.txt", "view1.png", "view5.png", "disp1.png", 463, 3),
        ("Aloe", "", "view1.png", "view5.png", "disp1.png", 641, 2),
        ("Baby1", "", "view1.png", "view5.png", "disp1.png", 1240, 1),
        ("cropped", "", "view1.png", "view5.png", "disp1.png", 100, None),
    ],
)  # fmt: skip
def test_old_middlebury_scenes(scene, others, left, right, truth, width, divisor, tmp_path):
    make(tmp_path, f"{scene}/{others} {left} {right}")
    iio.imwrite(tmp_path / scene / truth, np.ones((2, width), np.uint8), plugin="pillow")
    folder = tmp_path / scene
    truths = {"all": Truth(str(folder / truth), None, divisor)}
    assert find(tmp_path) == {scene: Pair(scene, str(folder / left), str(folder / right), truths=truths)}


def test_each_lighting_of_2005_is_a_pair_with_the_scenes_truth(tmp_path):
    make(tmp_path, *(f"Art/Illum1/Exp{number}/view1.png view5.png" for number in (0, 1)))
    truth = tmp_path / "Art/disp1.png"
    iio.imwrite(truth, np.ones((2, 695), np.uint8))
    pairs = find(tmp_path / "Art")
    assert list(pairs) == ["Art/Illum1/Exp0", "Art/Illum1/Exp1"]
    assert all(pair.truths == {"all": Truth(str(truth), None, 2)} for pair in pairs.values())


def test_middlebury_2014_has_one_pair_a_scene(tmp_path):
    scene = "Cable-perfect"
    make(
        tmp_path,
        f"{scene}/im0.png im1.png im1E.png im0.tif disp0.pfm disp0-sd.pfm",
        f"{scene}/ambient/L1/im0e0.png",
    )
    assert [files(pair, tmp_path / scene) for pair in find(tmp_path).values()] == [
        ("im0.png", "im1.png", {"all": ["disp0.pfm"]})
    ]


@pytest.mark.parametrize(
    "folders",
    [
        "image_2 image_3 disp_occ_0 disp_noc_0 calib_cam_to_cam disp_occ_1",
        "colored_0 colored_1 disp_occ disp_noc calib image_0 image_1",
        "image_0 image_1 disp_occ disp_noc calib",
    ],
)
def test_kitti(folders, tmp_path):
    left, right, every, visible, calibration, *others = folders.split()
    for part in left, right, every, visible, *others:
        make(tmp_path, f"training/{part}/000007_10.png 000007_11.png")
    make(
        tmp_path,
        f"training/{calibration}/000007.txt",
        *(f"testing/{view}/000007_10.png" for view in (left, right)),
    )
    pairs = find(tmp_path)
    assert list(pairs) == ["testing/000007_10", "training/000007_10"]
    assert not pairs["testing/000007_10"].truths
    for level in "training", f"training/{left}":
        (pair,) = find(tmp_path / level).values()
        assert (pair.name, Path(pair.calibration).name) == ("000007_10", "000007.txt")
        truths = {"all": [f"{every}/000007_10.png"], "nonocc": [f"{visible}/000007_10.png"]}
        assert files(pair, tmp_path / "training") == (
            f"{left}/000007_10.png",
            f"{right}/000007_10.png",
            truths,
        )


@pytest.mark.parametrize(
    ("images", "truth"),
    [
        ("Track2-RGB-1", "Track2-Truth"),
        ("Train-Track2-RGB-1/Track2-RGB-1", "Train-Track2-Truth/Track2-Truth"),
        ("all", "all"),
    ],
)
def test_us3d(images, truth, tmp_path):
    tile = "JAX_004_009_007"
    make(tmp_path, f"{images}/{tile}_LEFT_RGB.tif {tile}_RIGHT_RGB.tif {tile}_METADATA.json")
    make(tmp_path, f"{truth}/{tile}_LEFT_DSP.tif {tile}_LEFT_CLS.tif {tile}_LEFT_AGL.tif")
    for level in tmp_path, tmp_path / images:
        ((name, pair),) = find(level).items()
        assert name == f"{tile}_LEFT_RGB"
        views = (f"{images}/{tile}_{side}_RGB.tif" for side in ("LEFT", "RIGHT"))
        assert files(pair, tmp_path) == (*views, {"all": [f"{truth}/{tile}_LEFT_DSP.tif"]})


def test_the_public_data_sets(data):
    pairs = find(data)
    assert Counter(name.split("/")[0] for name in pairs) == {
        "eth3d": 11,
        "euroc": 7,
        "kitti2015": 4,
        "kitti2015-more": 10,
        "middeval3": 15,
        "middlebury-2001-2003": 4,
        "no-truth": 2,
        "us3d": 1,
    }
    assert not any(pair.fault for pair in pairs.values())
    assert [name for name, pair in pairs.items() if not (pair.truths or pair.cameras)] == [
        "no-truth/artroom1", "no-truth/gaofen7/KM_left_226"
    ]  # fmt: skip
    tsukuba = pairs["middlebury-2001-2003/tsukuba"]
    assert (tsukuba.range, tsukuba.truths["nonocc"].divisor) == ((0, 15), 16)
    assert list(pairs["kitti2015/000001_10"].truths) == ["nonocc"]


def test_left_and_right_folders(tmp_path):
    make(
        tmp_path,
        "Left/a.png b.TIF c_L.png d_left.png only.png a.png.aux.xml .DS_Store e.raw",
        "Left/day/a.png",
    )
    make(tmp_path, "right/a.png B.jpg c_R.png d_right.png stray.png", "right/day/a.png", "truth/a.pfm a.png")
    make(tmp_path, "Left/z.zarr/zarr.json", "right/z.zarr/zarr.json")
    (tmp_path / "Left/day/up").symlink_to("..")
    warnings = []
    pairs = find(tmp_path, warnings)
    assert {name: Path(pair.right).name for name, pair in pairs.items() if not pair.fault} == {
        "a": "a.png", "b": "B.jpg", "c_L": "c_R.png", "d_left": "d_right.png", "day/a": "a.png",
        "z": "z.zarr",
    }  # fmt: skip
    assert pairs["a"].truths == {"all": Truth(str(tmp_path / "truth/a.pfm"))}
    assert "only.png has no right view" in pairs["only"].fault
    assert "stray.png has no left view" in pairs["stray"].fault
    (warning,) = warnings
    assert "e.raw is passed over" in warning
    assert find(tmp_path / "Left", []) == pairs


def test_a_view_without_its_partner_is_a_pair_that_fails(tmp_path):
    make(
        tmp_path,
        "a/im0.png",
        "b/left.png",
        "c/left.png right.png bright.png left_mask.png",
        "image_3/000001_10.png",
    )
    assert {name: bool(pair.fault) for name, pair in find(tmp_path).items()} == {
        "000001_10": True, "a": True, "b": True, "c": False
    }  # fmt: skip


@pytest.mark.parametrize("text", ["0 15", "-8 15", "16", "sixteen 15"])
def test_an_info_file_without_a_usable_divisor_fails_its_pair(text, tmp_path):
    make(tmp_path, "a/imL.png imR.png")
    (tmp_path / "a/info.txt").write_text(text)
    assert "two positive whole numbers" in find(tmp_path)["a"].fault


def test_links_are_followed_but_not_in_circles_nor_into_stores(tmp_path):
    make(
        tmp_path,
        "set/a/im0.png im1.png",
        "set/a/batch.jsonl",
        "set/a/a.zarr/x_left.tif",
        "set/__MACOSX/a/im0.png",
    )
    (tmp_path / "set/b").symlink_to("a")
    (tmp_path / "set/a/up").symlink_to("..")
    assert list(find(tmp_path / "set")) == ["a", "b"]


CLEAN = "name,left,right,range,truth\nbjörk,l/1.png,r/1.png,-9..-3,t/1.pfm\n東京,l/2.png,r/2.png,,\n"


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        "sep=;\n" + CLEAN.replace(",", ";"),
        "My pairs, May\n\n" + CLEAN.replace(",", "\t").replace("\n", "\n\t\t\n"),
        CLEAN.replace(",", " , ").replace("/", "\\"),
        CLEAN.replace("name,left,right", '"Name","LEFT","Right image"').replace("-9..-3", '"[-9, -3]"'),
        CLEAN.replace("-9..-3", "-9 -3").replace("\n", ",,\n"),
        CLEAN.replace("range", "Min,Max").replace("-9..-3", "\N{MINUS SIGN}9,-3.0E+00"),
        unicodedata.normalize("NFD", CLEAN) + "# the rest is to come\n",
    ],
)
def test_a_list_as_people_save_it(text, tmp_path):
    (tmp_path / "pairs.csv").write_bytes(text.encode())
    assert list(find(tmp_path / "pairs.csv").values()) == [
        Pair("björk", f"{tmp_path}/l/1.png", f"{tmp_path}/r/1.png", (-9, -3),
             truths={"all": Truth(f"{tmp_path}/t/1.pfm")}),
        Pair("東京", f"{tmp_path}/l/2.png", f"{tmp_path}/r/2.png"),
    ]  # fmt: skip


@pytest.mark.parametrize(
    ("content", "cause"),
    [
        (CLEAN.encode("utf-16"), "not UTF-8"),
        (CLEAN[:50].encode("cp1252"), "not UTF-8"),
        (b"a,l.png,r.png\n", "no header"),
        (b"name,left,right\n", "no pairs"),
        (b"name,left,right,Left\na,l,r,m\n", "two columns for left"),
        (b"left,right,mask\nl,r,m\n", "but no truth"),
        (b"name,left,right\n\na,l.png\n", "line 3: it has no right image"),
        (b"name,left,right\na,b,l.png,r.png\n", "line 2: it has more cells"),
        (b'name,left,right\na,l,"r\nb,l,r\n', "quotation mark"),
        (b"name,left,right,range\na,l,r,64\n", "line 2: the range '64' is not two"),
        (b"name,left,right,range\na,l,r,9 0\n", "reversed"),
        (b"name;left;right;min;max\na;l;r;0;1.000\n", "thousands"),
        (b"name,left,right,min,max\na,l,r,,9\n", "line 2: it has no min"),
        (b"name,left,right\nStrasse,l,r\nSTRA\xc3\x9fE,m,s\n", "collide"),
        ("name,left,right\n\u00e9,l,r\ne\u0301,m,s\n".encode(), "collide"),
        (b"name,left,right\na?,l,r\na*,m,s\n", "collide"),
        (b"left,right\na/1.png,r\nb/1.png,s\n", "collide"),
        (b"name,left,right\na,l,r\nA.zarr/b,m,s\n", "collides"),
        (b"name,left,right\nsummary.csv/a,l,r\n", "collides"),
        (b"name,left,right\n" + 300 * b"a" + b",l,r\n", "longer than"),
    ],
)
def test_a_list_that_cannot_be_trusted_is_refused(content, cause, tmp_path):
    (tmp_path / "pairs.csv").write_bytes(content)
    with pytest.raises(InputError, match=cause):
        find(tmp_path / "pairs.csv")


def test_a_column_that_is_not_used_is_named(tmp_path):
    (tmp_path / "pairs.csv").write_text("name,left,right,rnage\na,l,r,0..9\n")
    warnings = []
    assert find(tmp_path / "pairs.csv", warnings)["a"].range is None
    assert "'rnage'" in warnings[0]


@given(st.text(st.sampled_from("./\\ =+-@\t\0;aё") | st.characters(), max_size=12))
def test_names_keep_their_letters_and_are_safe(name):
    def letters(text):
        return list(filter(str.isalnum, unicodedata.normalize("NFC", text)))

    made = safe(name)
    assert letters(made) == letters(name)
    assert made[0] not in "=+-@ \t"
    assert all(part and not part.startswith(".") for part in made.split("/"))
    assert safe(made) == made


def test_recordings_come_with_their_cameras(tmp_path):
    for name in [
        *(
            f"MH_01/mav0/cam{side}/{file}"
            for side in "01"
            for file in ["sensor.yaml", "data.csv", "data/5.png"]
        ),
        *(f"day/drive_1/image_0{camera}/data/7.png" for camera in "0123"),
        "day/calib_cam_to_cam.txt",
    ]:
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).touch()
    pairs = find(tmp_path)
    assert list(pairs) == ["MH_01/5", "day/drive_1/7"]
    assert [file.split("/")[-2] for file in pairs["MH_01/5"].cameras] == ["cam0", "cam1"]
    assert pairs["day/drive_1/7"].right.endswith("image_03/data/7.png")
    (grey,) = find(tmp_path / "day" / "drive_1" / "image_00").values()
    assert grey.right.endswith("image_01/data/7.png")
    assert grey.cameras == (str(tmp_path / "day" / "calib_cam_to_cam.txt"),)
