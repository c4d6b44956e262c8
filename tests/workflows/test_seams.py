"""The benchmark's measure of seams must see one, and none where there is none."""

import numpy as np

from benchmarks.dsm.seams import Profile


def seam_of(error):
    profile = Profile((100, 128))
    profile.add(np.indices(error.shape).reshape(2, -1), error.ravel())
    return profile.seam()


def test_only_an_error_at_the_borders_is_a_seam():
    error = np.random.default_rng(0).random((1000, 1000))
    error[50::100] += 1
    assert seam_of(error) < 1.03
    error[:, 127::128] += 0.1
    assert seam_of(error) > 1.12
