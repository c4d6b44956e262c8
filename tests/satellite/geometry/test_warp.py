"""The kernel that applies a map, against NumPy."""

import numpy as np
from hypothesis import given
from hypothesis import strategies as st

from tilestereo.grid import Box
from tilestereo.satellite.geometry import warp
from tilestereo.satellite.geometry.smooth_map import SmoothMap

generators = st.integers(0, 2**32).map(np.random.default_rng)


@given(generators)
def test_every_pixel_of_a_box_gets_the_value_of_the_map(rng):
    points = rng.uniform(0, 1, (3, 300)) * [[40_000], [40_000], [400]]
    y, x, z = points
    smooth_map = SmoothMap.fit(points, np.stack([x + 1e-7 * y * y + 1e-6 * z**3, y - 1e-5 * x * z]), 1e-4)
    corner = rng.integers(0, 39_000, 2)
    box = Box(*corner, *corner + rng.choice([1, 63, 64, 65, 130], 2))
    third = rng.uniform(0, 400, box.shape).astype(np.float32)
    third[rng.random(box.shape) < 0.1] = np.nan
    nodes = smooth_map.on_lattice(*warp.node_lines(box))
    origin = nodes[0, :, :1, :1].copy()
    nodes[0] -= origin
    expected = smooth_map(*np.mgrid[box.slices].reshape(2, -1), third.ravel().astype(float))
    found = warp.at_pixels(nodes, smooth_map, third) + origin
    np.testing.assert_allclose(found.reshape(2, -1), expected, atol=1e-3, rtol=0)
