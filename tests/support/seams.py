"""Has small pairs refined in several chunks, and looks for a seam between them."""

import contextlib
from unittest import mock

import numpy as np

from tilestereo.stereo.refine import stage, steps

CHUNK = 128
_BESIDE = 7  # rows on each side, with which a seam is compared


@contextlib.contextmanager
def in_small_chunks():
    """Has the matches within it refined in chunks of CHUNK px, and asserts that they were."""
    shapes = []
    refine = steps.refine

    def noting_shape(inputs, *others):
        shapes.append(inputs.at_range_end.shape)
        return refine(inputs, *others)

    with mock.patch.object(stage, "CHUNK", CHUNK), mock.patch.object(steps, "refine", noting_shape):
        yield
    assert set(shapes) == {(CHUNK, CHUNK)}


def assert_no_seam(views):
    """Asserts that the disparities of these views step hardly more before the row CHUNK than near it."""
    rows = np.hstack(views)[CHUNK - _BESIDE - 1 : CHUNK + _BESIDE + 1]
    jumps = np.abs(np.diff(rows, axis=0)).clip(max=1).mean(axis=1)
    assert jumps[_BESIDE] < 1.5 * np.delete(jumps, _BESIDE).mean() + 0.01
