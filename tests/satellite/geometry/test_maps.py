"""Smooth maps, hulls and the grid on the map."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.optimize import linprog
from scipy.spatial import ConvexHull

from tilestereo.grid import Box
from tilestereo.satellite.geometry.hull import Hull, box_around, outline
from tilestereo.satellite.geometry.map_grid import MapGrid, default_resolution
from tilestereo.satellite.geometry.smooth_map import SmoothMap
from tilestereo.storage.store.georeference import applied

generators = st.integers(0, 2**32).map(np.random.default_rng)


def bent(rows, columns, heights):
    """A map like a camera's, with values as large as UTM's."""
    y, x, z = rows / 40_000, columns / 40_000, heights / 3000
    return np.stack(
        [5e6 + 2e4 * np.sin(0.3 * y + 0.1 * x) + 500 * z, 6e5 + 2e4 * x / (1 + 0.05 * y + 0.01 * z)]
    )


def scattered(rng, count):
    return rng.uniform(0, 1, (3, count)) * [[40_000], [40_000], [3000]]


def test_a_smooth_map_holds_between_its_points_and_after_json():
    rng = np.random.default_rng(0)
    points, others = scattered(rng, 2000), scattered(rng, 500)
    fitted = SmoothMap.fit(points, bent(*points), 0.003)
    assert np.abs(fitted(*others) - bent(*others)).max() < 0.01
    restored = SmoothMap.model_validate_json(fitted.model_dump_json())
    np.testing.assert_array_equal(restored(*others), fitted(*others))


def test_a_smooth_map_has_the_lowest_degree_that_is_enough():
    points = scattered(np.random.default_rng(0), 200)[:2]
    assert len(SmoothMap.fit(points, 3 * points + 7, 1e-6).coefficients) == 2
    assert len(SmoothMap.fit(points, points**2, 1e-3).coefficients) == 3


def test_points_in_one_row_make_a_smooth_map():
    points = np.stack([np.full(9, 5.0), np.arange(9.0)])
    np.testing.assert_allclose(SmoothMap.fit(points, points, 1e-6)(*points), points, atol=1e-9)


def test_a_lattice_has_the_values_of_its_points():
    points = scattered(np.random.default_rng(0), 500)
    fitted = SmoothMap.fit(points, bent(*points), 0.003)
    rows, columns = np.array([0, 900, 39_000]), np.array([5, 20_000])
    scaled = (700 - fitted.centre[2]) / fitted.scale[2]
    values = np.polynomial.polynomial.polyval(scaled, fitted.on_lattice(rows, columns))
    expected = fitted(rows.repeat(2), np.tile(columns, 3), 700)
    np.testing.assert_allclose(values.reshape(2, -1), expected, atol=1e-6, rtol=0)


def cloud(rng):
    """Points in a turned rectangle, which may be a hundred times as long as it is wide."""
    angle = rng.uniform(0, np.pi)
    turn = np.array([[np.cos(angle), -np.sin(angle)], [np.sin(angle), np.cos(angle)]])
    return turn @ (rng.random((2, 40)) * 10 ** rng.uniform(0, 2, (2, 1))) + rng.uniform(-20, 20, (2, 1))


def beyond(corners, points):
    """Returns how far the furthest of some points lies outside a convex polygon."""
    equations = ConvexHull(corners.T).equations
    return (equations[:, :2] @ points + equations[:, 2:]).max()


def gap(first, second):
    """Returns the least by which two hulls' sides would have to move out to meet; below 0 if they do."""
    sides = np.vstack([ConvexHull(points.T).equations for points in (first, second)])
    terms = np.column_stack([sides[:, :2], -np.ones(len(sides))])
    return linprog([0, 0, 1], terms, -sides[:, 2], bounds=(None, None)).fun


@given(generators)
def test_a_hull_holds_its_points(rng):
    points = cloud(rng)
    hull = Hull.of(points)
    assert beyond(hull.points, points) < 1e-4 * np.hypot(*np.ptp(points, axis=1))
    assert beyond(hull.points, hull.inner_points()) < 1e-9


@given(generators)
def test_hulls_meet_if_they_overlap_and_not_if_they_are_well_apart(rng):
    hull, other = Hull.of(cloud(rng)), cloud(rng)
    apart = gap(hull.points, other)
    assert hull.meets(other) or apart > 0
    assert not hull.meets(other) or apart < 0.02 * np.ptp(np.hstack([hull.points, other]), axis=1).max()


def test_outlines_and_the_boxes_around_points():
    assert outline(Box(1, 2, 5, 8)).T.tolist() == [[1, 2], [1, 8], [5, 8], [5, 2]]
    assert box_around(np.array([[-0.5, 3.0], [2.0, 4.2]]), 1) == Box(-2, 1, 5, 7)


@given(generators, st.sampled_from(["EPSG:32617", "EPSG:4326", "EPSG:2229"]))
def test_a_grid_is_the_smallest_on_whole_cells_that_holds_its_bounds(rng, crs):
    resolution = rng.choice([0.3, 0.5, 2, 30])
    cell = MapGrid.around(crs, resolution, (0, 0, 1, 1)).cell
    west, south = rng.uniform(-1e6, 1e6, 2) * cell
    east, north = np.array([west, south]) + rng.uniform(1, 500, 2) * cell
    grid = MapGrid.around(crs, resolution, (west, south, east, north))
    height, width = grid.shape
    xs, ys = applied(grid.georeference.transform, np.array([0, width]), np.array([height, 0]))
    spare = np.array([west - xs[0], south - ys[0], xs[1] - east, ys[1] - north]) / cell
    assert ((spare > -1e-5) & (spare < 1)).all()

    rows, columns = rng.integers(0, grid.shape, (5, 2)).T
    y, x = grid.centres(rows, columns)
    np.testing.assert_allclose([x, y], applied(grid.georeference.transform, columns + 0.5, rows + 0.5))
    np.testing.assert_allclose(grid.cells_at(y, x), [rows, columns], atol=1e-6)
    np.testing.assert_allclose(grid.divided(3).cells_at(y, x), [3 * rows + 1, 3 * columns + 1], atol=1e-6)
    assert grid.coarsened(3) == MapGrid.around(crs, 3 * resolution, (west, south, east, north)).model_copy(
        update={"cell": 3 * cell}
    )


def test_bounds_on_the_edges_of_cells_get_no_more():
    assert MapGrid.around("EPSG:32617", 0.3, (435_000.3, 3_357_000.6, 435_003.3, 3_357_006.6)).shape == (
        20,
        10,
    )


def test_a_lattice_runs_from_corner_to_corner():
    grid = MapGrid.around("EPSG:32617", 2, (0, 0, 1000, 600))
    place, box = grid.lattice(Box(10, 20, 110, 400), 32)
    ends = np.array([0.5, box.right - 0.5])
    y, x = grid.centres(np.array([10, 109]), np.array([20, 399]))
    np.testing.assert_allclose(applied(place.transform, ends, ends), [x, y])


@pytest.mark.parametrize(
    ("sample", "cell"), [(0.31, 0.25), (0.35, 0.5), (0.6, 0.5), (0.7, 1), (3, 2.5), (15, 15), (30, 25)]
)
def test_the_default_resolution_is_round(sample, cell):
    assert default_resolution(sample) == cell
