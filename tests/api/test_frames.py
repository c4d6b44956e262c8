"""`Matcher`: a loop over frames."""

import pickle
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import tilestereo
from support.pairs import plane, square_before_a_wall, texture


def frames():
    """Returns pairs that differ in size, exposure, range and vertical offset."""
    left, right = plane(290, 330, 9, seed=3)
    left[150:260, 100:200] = right[150:260, 80:180] = texture(110, 100, seed=4)
    shifted = plane(122, 200, 6, seed=2)
    return [square_before_a_wall(), (left // 3, right // 2), (shifted[0][:-1], shifted[1][1:]), (left, right)]


def assert_same(result, expected):
    assert result.record == expected.record
    for name, layer in expected.layers.items():
        np.testing.assert_array_equal(result.layers[name], layer)


@pytest.mark.slow
@pytest.mark.parametrize(
    "settings",
    [{"preset": "fast", "range": (0, 31)}, {}, {"preset": "fast", "tile": 128}],
    ids=str,
)
def test_every_frame_has_the_bits_of_match_on_any_threads(settings):
    matchers = [tilestereo.Matcher(threads=threads, **settings) for threads in (1, 2, 3)]
    for pair in frames():
        expected = tilestereo.match(*pair, settings=settings)
        for matcher in matchers:
            assert_same(matcher.match(*pair), expected)


def test_results_outlive_their_buffers_a_refusal_and_each_other():
    matcher = pickle.loads(pickle.dumps(tilestereo.Matcher((0, 31), "fast", threads=2)))
    expected = [tilestereo.match(*pair, None, (0, 31), "fast") for pair in frames()]
    buffers = frames()[0]
    first = matcher.match(*buffers)
    buffers[0][:] = 0
    with pytest.raises(tilestereo.InputError, match="no data in any pixel"):
        matcher.match(buffers[0] * np.nan, buffers[1])
    with ThreadPoolExecutor(4) as callers:
        results = list(callers.map(lambda pair: matcher.match(*pair), frames()))
    for result, wanted in zip([first, *results], [expected[0], *expected], strict=True):
        assert_same(result, wanted)


@pytest.mark.parametrize("passes", [2, 4, 6])
def test_threads_share_the_bands_of_a_wide_frame(passes):
    left, right = plane(203, 700, 9)
    left[50:150, 300:500] = right[50:150, 280:480] = texture(100, 200, seed=4)
    settings = {"preset": "fast", "range": (0, 31), "solver.passes": passes}
    expected = tilestereo.match(left, right, settings=settings)
    matcher = tilestereo.Matcher(threads=4, settings=settings)
    for _ in range(3):
        assert_same(matcher.match(left, right), expected)


def test_a_frames_mask_replaces_the_matchers():
    usual, own = np.ones((2, 120, 200), bool)
    usual[:10] = False
    own[-10:] = False
    matcher = tilestereo.Matcher(preset="fast", left_mask=usual)
    pair = square_before_a_wall()
    np.testing.assert_array_equal(np.isfinite(matcher.match(*pair, left_mask=own).disparity), own)
    np.testing.assert_array_equal(np.isfinite(matcher.match(*pair).disparity), usual)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ({"threads": 0}, "bad value 0 for threads"),
        ({"threads": 1.5}, "bad value 1.5 for threads"),
        ({"workers": 2}, "takes no workers"),
        ({"solver": {"pases": 2}}, "did you mean solver.passes"),
    ],
)
def test_bad_arguments_are_refused_at_once(arguments, cause):
    with pytest.raises(tilestereo.InputError, match=cause):
        tilestereo.Matcher(**arguments)
