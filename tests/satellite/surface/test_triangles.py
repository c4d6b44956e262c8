"""Drawing a lattice of points as triangles."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.spatial import ConvexHull

from tilestereo.satellite.surface.kernels.triangles import WORK_ROWS, draw_triangles

generators = st.integers(0, 2**32).map(np.random.default_rng)
SHAPE = 30, 34
CELLS = np.indices(SHAPE)


def drawn(points, values=None, step=1e9):
    """Returns the heights and their values. Both lie amid guards, which must stay as they were."""
    values = np.ones(points.shape[1:], np.uint8) if values is None else values
    heights, levels = np.full((3, *SHAPE), np.nan, np.float32), np.zeros((3, *SHAPE), np.uint8)
    work = np.empty((WORK_ROWS, values.shape[1]), np.float32), np.empty(values.shape[1], np.int64)
    draw_triangles(points.astype(np.float32), values, np.float32(step), *work, heights[1], levels[1])
    assert np.isnan(heights[::2]).all()
    assert not levels[::2].any()
    return heights[1], levels[1]


def reference(points, values, step):
    """Returns the same, and the cells that lie so near to an edge that rounding decides them."""
    heights, levels = np.full(SHAPE, np.nan), np.zeros(SHAPE, np.uint8)
    on_edge = np.zeros(SHAPE, bool)
    for y, x in np.ndindex(values.shape[0] - 1, values.shape[1] - 1):
        for corner in (y, x), (y + 1, x + 1):
            origin = points[:, *corner]
            sides = np.stack([points[:, y + 1, x], points[:, y, x + 1]], axis=1) - origin[:, None]
            if not (np.abs(sides[2]) <= step).all():
                continue
            shares = np.einsum("ab,byx->ayx", np.linalg.inv(sides[:2]), CELLS - origin[:2, None, None])
            inside = np.minimum(shares.min(axis=0), 1 - shares.sum(axis=0))
            on_edge |= np.abs(inside) < 2e-3
            here = origin[2] + np.tensordot(sides[2], shares, 1)
            wins = (inside > 0) & (
                (values[corner] > levels) | (values[corner] == levels) & ~(heights >= here)
            )
            heights[wins], levels[wins] = here[wins], values[corner]
    return heights, levels, on_edge


@given(generators)
def test_a_folded_surface_with_holes_and_walls(rng):
    heights = rng.normal(0, 1, (6, 7))
    points = np.vstack([np.indices((6, 7)) * 7 - 4 + rng.normal(0, 3, (2, 6, 7)), heights[None]])
    points[:, rng.random((6, 7)) < 0.1] = np.nan
    values = rng.integers(0, 3, (6, 7), np.uint8)
    *expected, on_edge = reference(points, values, 2)
    for found, wanted in zip(drawn(points, values, 2), expected, strict=True):
        np.testing.assert_allclose(found[~on_edge], wanted[~on_edge], atol=1e-3)


@given(generators, st.booleans())
def test_a_steep_plane_has_no_pinholes(rng, is_on_centres):
    """Where the points lie on the cells' centres, every cell is on an edge."""
    turn = np.linalg.qr(rng.normal(size=(2, 2)))[0] * rng.uniform(0.3, 4, 2)
    turn = np.array([[1, 1], [0, 2]]) if is_on_centres else turn
    places = np.einsum("ab,byx->ayx", turn, np.indices((41, 41)) - 20) + 15
    slope = rng.uniform(-5, 5, 2)
    heights, _ = drawn(np.vstack([places, 3000 + np.tensordot(slope, places, 1)[None]]))
    sides = ConvexHull(places[:, ::40, ::40].reshape(2, -1).T).equations
    beyond = (np.tensordot(sides[:, :2], CELLS, 1) + sides[:, 2, None, None]).max(axis=0)
    expected = 3000 + np.tensordot(slope, CELLS, 1)
    np.testing.assert_allclose(heights[beyond < 0], expected[beyond < 0], atol=2e-3, rtol=0)
    assert np.isnan(heights[beyond > 0.02]).all()


@pytest.mark.parametrize("offset", [1e4, -1e4, 1e12, -1e12])
@pytest.mark.parametrize("axis", [0, 1])
def test_points_far_off_draw_nothing(offset, axis):
    points = np.vstack([np.indices((5, 5)) * 3.0, np.zeros((1, 5, 5))])
    points[axis] += offset
    assert np.isnan(drawn(points)[0]).all()


def test_triangles_without_area_draw_nothing_false():
    heights, levels = drawn(np.full((3, 4, 4), 7.0))
    np.testing.assert_array_equal(np.isnan(heights), levels == 0)
    assert (heights[levels > 0] == 7).all()
