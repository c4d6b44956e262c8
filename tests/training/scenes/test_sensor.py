"""The cameras change greys, but leave the disparities as they are."""

import numpy as np
import pytest

from tilestereo.errors import InputError
from tilestereo.training.scenes import photograph, sensor


@pytest.mark.parametrize("kind", ["room", "street", "aerial"])
def test_a_line_stays_in_its_column_and_the_inputs_stay_as_they_are(kind, monkeypatch):
    monkeypatch.setattr(sensor, "_banding", lambda shape, _: np.zeros(shape, np.float32))  # lines of its own
    view = np.full((32, 48), 0.05, np.float32)
    view[:, 20] = 0.4
    view.flags.writeable = False
    rng = np.random.default_rng(0)
    for _ in range(20):
        left, right = photograph(view, view, kind, rng)
        assert left.dtype == right.dtype == np.uint8
        assert not np.array_equal(left, right)
        for taken in (left, right):
            sharpest = np.diff(taken.mean(axis=0), 2).argmin() + 1  # glare may be brighter, but is broad
            assert abs(sharpest - 20) <= 1
            profile = taken.mean(axis=0)[17:24] - taken.mean(axis=0)[[16, 24]].mean()
            assert abs(np.average(np.arange(-3, 4), weights=profile**2)) < 0.15


def test_some_cameras_have_noise_that_a_whole_column_shares():
    view = np.full((256, 64), 0.1, np.float32)
    rng = np.random.default_rng(0)
    shares = []
    for _ in range(40):
        steps = np.diff(photograph(view, view, "street", rng)[0].astype(float), 2)
        shares.append(steps.mean(axis=0).var() / steps.var())
    assert np.median(shares) < 0.02 < 0.05 < max(shares)


def test_an_unknown_kind_is_named():
    with pytest.raises(InputError, match="no kind of scene 'cave'"):
        photograph(np.ones((4, 4)), np.ones((4, 4)), "cave", np.random.default_rng(0))
