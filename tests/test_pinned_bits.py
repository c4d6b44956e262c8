"""Every array of small real pairs, bit for bit.

A change that is meant to alter results rewrites the pins with `python -m pytest --repin -k pinned`.
New weights change only the tests that `-k "pinned and learned"` selects.
"""

import hashlib
import json
from pathlib import Path

import imageio.v3 as iio
import numpy as np
import pytest
from scipy.ndimage import shift

import scenes
import tilestereo

PINS = Path(__file__).with_name("pinned_bits.json")
PRESETS = "fast", "balanced", "accurate", "sun2003"
TILINGS = {
    "whole": {},
    "tiled": {"tile": 96, "rounds": 50},
    "exact": {"tile": 96, "rounds": "exact"},
}
CENSUS = {"cost.kind": "census"}
LEARNED_PRESETS = "balanced", "accurate"
VARIANTS = {
    "sum-product": {"inference": "sum-product"},
    "surface": {"surface.enabled": True},
    "backtrack": {"solver.backtrack": True},
    "several steps": {"smoothness.steps": [14, 30, 50]},
}


def by_networks(*arguments, **options):
    """Matches a pair for which the survey has to choose the learned matcher."""
    result = tilestereo.match(*arguments, **options)
    assert result.record["matcher"]["kind"] == "learned"
    return result


@pytest.fixture
def assert_pinned(request):
    def compare(result):
        arrays = {name: getattr(result, name) for name in ("disparity", "flags", "confidence", "sigma")}
        digests = {
            name: f"{array.dtype} {hashlib.sha256(array.tobytes()).hexdigest()[:16]}"
            for name, array in arrays.items()
            if array is not None
        }
        digests["range"] = result.record["range"]
        digests["tile_solves"] = result.record["tile_solves"]
        pins = json.loads(PINS.read_text())
        if request.config.getoption("--repin"):
            pins[request.node.name] = digests
            lines = [f"{json.dumps(name)}: {json.dumps(pins[name])}" for name in sorted(pins)]
            PINS.write_text("{\n" + ",\n".join(lines) + "\n}\n")
        assert digests == pins[request.node.name]

    return compare


@pytest.fixture(scope="module")
def crop(motorcycle):
    window = np.s_[150:330, 250:520]
    return motorcycle.left[window], motorcycle.right[window]


@pytest.mark.parametrize("tiling", TILINGS)
@pytest.mark.parametrize("preset", PRESETS)
def test_indoors(preset, tiling, crop, assert_pinned):
    settings = TILINGS[tiling] | (CENSUS if preset in LEARNED_PRESETS else {})
    assert_pinned(tilestereo.match(*crop, None, (0, 63), preset, settings=settings))


@pytest.mark.parametrize("tiling", TILINGS)
@pytest.mark.parametrize("preset", LEARNED_PRESETS)
def test_learned_indoors(preset, tiling, crop, assert_pinned):
    assert_pinned(by_networks(*crop, None, (0, 63), preset, settings=TILINGS[tiling]))


@pytest.mark.parametrize("tiling", ["tiled", "exact"])
@pytest.mark.parametrize("variant", VARIANTS)
def test_the_family(variant, tiling, crop, assert_pinned):
    settings = CENSUS | VARIANTS[variant] | TILINGS[tiling]
    assert_pinned(tilestereo.match(*crop, None, (0, 63), settings=settings))


def test_learned_with_the_surface_step(crop, assert_pinned):
    assert_pinned(by_networks(*crop, None, (0, 63), settings=VARIANTS["surface"]))


@pytest.fixture(scope="module")
def wide(motorcycle):
    """A pair of two chunks, with black borders, whose rows are out of line."""
    left = np.tile(motorcycle.left[180:340], (1, 2, 1))[:, :1100]
    right = np.tile(shift(motorcycle.right, (1.4, 0, 0), order=1)[180:340], (1, 2, 1))[:, :1100]
    left[:20] = 0
    right[:, -30:] = 0
    return left, right


@pytest.mark.slow
@pytest.mark.parametrize("preset", PRESETS[:3])
def test_several_chunks_with_a_border_and_rows_out_of_line(preset, wide, assert_pinned):
    result = tilestereo.match(*wide, preset=preset, settings=CENSUS | {"tile": 400})
    assert result.record["survey"]["corrected"]
    assert_pinned(result)


@pytest.mark.slow
@pytest.mark.parametrize("preset", LEARNED_PRESETS)
def test_learned_in_several_chunks(preset, wide, assert_pinned):
    assert_pinned(by_networks(*wide, preset=preset, settings={"tile": 400}))


@pytest.mark.slow
def test_local_label_windows(assert_pinned):
    """No small real pair has relief enough."""
    scene = scenes.slope((1300, 1100), 300, across=0.2)
    result = tilestereo.match(scene.left, scene.right, settings=CENSUS | {"tile": 600})
    low, high = result.record["range"]
    assert result.record["survey"]["labels"] < high - low
    assert_pinned(result)


@pytest.mark.slow
@pytest.mark.parametrize("tiling", TILINGS)
@pytest.mark.parametrize("preset", PRESETS[:3])
@pytest.mark.parametrize("kind", ["kitti", "us3d"])
def test_outdoors(kind, preset, tiling, data, assert_pinned):
    scene = getattr(scenes, kind)()[0]
    window = np.s_[170:370, 400:750]
    settings = CENSUS | TILINGS[tiling]
    assert_pinned(tilestereo.match(scene.left[window], scene.right[window], preset=preset, settings=settings))


@pytest.mark.parametrize("preset", LEARNED_PRESETS)
def test_learned_outdoors(preset, data, assert_pinned):
    scene = scenes.kitti()[0]
    window = np.s_[170:370, 400:750]
    assert_pinned(by_networks(scene.left[window], scene.right[window], preset=preset))


def test_sixteen_bits(data, assert_pinned):
    left, right = (
        iio.imread(file)[:300, :400] for file in sorted((data / "no-truth/gaofen7").glob("*.tif*"))
    )
    assert_pinned(tilestereo.match(left, right, settings=CENSUS))
