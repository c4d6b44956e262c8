"""The surface step: its kernel against the general Gaussian BP and dense algebra, and whole runs."""

import os
import platform
import subprocess
import sys
from typing import NamedTuple

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import scenes
import tilestereo
from support.pairs import plane
from support.runs import jobs, run_stages
from support.stores import assert_same_bits
from tilestereo import graphs
from tilestereo.metrics import Tally
from tilestereo.mrf.units import SUBPIXEL
from tilestereo.settings import Surface
from tilestereo.stereo.flags import Flag
from tilestereo.stereo.refine import surface
from tilestereo.stereo.units import ABSENT

ON = {"surface.enabled": True}
WITH_SIGMA = [ON, ON | {"inference": "sum-product"}, {"inference": "sum-product"}]


class Membrane(NamedTuple):
    """The arrays that `surface.solve` takes."""

    disparity: np.ndarray
    variance: np.ndarray
    across: np.ndarray
    down: np.ndarray


def random_weights(rng, shape):
    """Returns weights between neighbours, a fifth of which are cut."""
    weights = rng.uniform(0.2, 4, shape)
    return np.where(rng.random(shape) > 0.2, weights, 0).astype(np.float32)


def random_membrane(seed, height, width):
    rng = np.random.default_rng(seed)
    across = random_weights(rng, (height, width - 1))
    down = random_weights(rng, (height - 1, width))
    variance = (10 ** rng.uniform(-1, 1.5, (height, width))).astype(np.float32)
    disparity = rng.integers(-200, 200, (height, width), np.int32)
    return Membrane(disparity, variance, across, down)


def edges_of(membrane):
    """Yields each uncut edge's two flat indices, and its block of the precision matrix."""
    width = membrane.disparity.shape[1]
    for weights, step in (membrane.across, 1), (membrane.down, width):
        for y, x in np.argwhere(weights):
            first = y * width + x
            yield [first, first + step], weights[y, x] * np.array([[1.0, -1], [-1, 1]])


def solve_densely(membrane):
    """Returns the exact means and variances, as flat arrays."""
    precision = np.diag(1 / membrane.variance.ravel().astype(float))
    for ends, block in edges_of(membrane):
        precision[np.ix_(ends, ends)] += block
    covariance = np.linalg.inv(precision)
    information = (membrane.disparity / SUBPIXEL / membrane.variance).ravel()
    return covariance @ information, covariance.diagonal()


def solve_by_kernel(membrane, reach=300, colour=0):
    """Returns the kernel's means and variances, as flat arrays."""
    shift, variance = surface.solve(*membrane, reach, colour)
    return (membrane.disparity / SUBPIXEL + shift).ravel(), variance.ravel()


@given(st.integers(0, 2**32), st.integers(1, 9), st.integers(1, 40), st.integers(0, 1))
def test_the_means_are_those_of_dense_algebra_and_loops_only_lower_the_variances(seed, height, width, colour):
    membrane = random_membrane(seed, height, width)
    mean, variance = solve_by_kernel(membrane, 1000, colour)
    true_mean, true_variance = solve_densely(membrane)
    np.testing.assert_allclose(mean, true_mean, atol=1e-4)
    assert (variance <= true_variance * (1 + 1e-4)).all()


@pytest.mark.parametrize("shape", [(1, 1), (1, 37), (37, 1), (8, 11)])
def test_a_tree_is_solved_exactly_once_the_reach_spans_it(shape):
    comb = random_membrane(1, *shape)
    comb.down[:, 1:] = 0
    found = solve_by_kernel(comb, reach=2 * sum(shape))
    np.testing.assert_allclose(found, solve_densely(comb), rtol=1e-4, atol=1e-5)


@pytest.mark.parametrize("seed", range(4))
def test_it_has_the_fixed_point_of_the_general_gaussian_bp(seed):
    membrane = random_membrane(seed, 5, 6 + seed)
    values = membrane.disparity.ravel() / SUBPIXEL
    variances = membrane.variance.ravel().astype(float)
    pixels = range(values.size)
    factors = [graphs.Gaussian.linear([pixel], 1, values[pixel], variances[pixel]) for pixel in pixels]
    factors += [graphs.Gaussian.of(ends, block, [0, 0]) for ends, block in edges_of(membrane)]
    general = graphs.gaussian_bp([1] * values.size, factors)
    assert general.converged
    assert not general.exact
    expected = (np.ravel(general.means), np.ravel(general.variances))
    np.testing.assert_allclose(solve_by_kernel(membrane), expected, rtol=1e-4, atol=1e-4)


@pytest.mark.parametrize("reach", [4, 5])
@pytest.mark.parametrize("colour", [0, 1])
def test_a_measurement_acts_no_further_than_the_reach(reach, colour):
    membrane = random_membrane(2, 15, 15)
    uncut = membrane._replace(across=membrane.across + 1, down=membrane.down + 1)
    before, _ = solve_by_kernel(uncut, reach, colour)
    uncut.disparity[7, 7] += 10**6
    after, _ = solve_by_kernel(uncut, reach, colour)
    changed = np.argwhere((after != before).reshape(15, 15))
    assert reach - 1 <= np.abs(changed - 7).sum(axis=1).max() <= reach


@pytest.mark.parametrize("base", [0, -100_000])
def test_holes_take_their_own_side_of_a_depth_edge_at_any_disparity(base):
    truth = base + np.tile(np.where(np.arange(60) < 30, 10, 20), (40, 1))
    disparity = (truth * SUBPIXEL).astype(np.int32)
    variance = np.full(truth.shape, 0.05, np.float32)
    disparity[18:22, 25:35] += SUBPIXEL
    variance[18:22, 25:35] = 100
    disparity[20, 15] = ABSENT
    grey = np.full(truth.shape, 500, np.uint16)
    expected = np.where(disparity == ABSENT, np.nan, truth)

    fitted = surface.fit(disparity, variance, grey, 0, Surface(reach=12))
    np.testing.assert_allclose(fitted.disparity, expected[12:-12, 12:-12], atol=0.02)
    assert fitted.variance[8, 17] > 2 * fitted.variance[0, 17]
    uncut = surface.fit(disparity, variance, grey, 0, Surface(reach=12, cut=64))
    assert np.nanmax(np.abs(uncut.disparity - fitted.disparity)) > 3


def assert_same_run(one, other):
    assert_same_bits(one, other)
    np.testing.assert_array_equal(one.sigma, other.sigma, strict=True)
    np.testing.assert_array_equal(np.isnan(one.sigma), one.flags == Flag.NO_DATA.value)


@pytest.mark.slow
@settings(max_examples=24)
@given(
    jobs(),
    st.integers(20, 90),
    st.sampled_from([2, 3, 9, 48]),
    st.integers(0, 30),
    st.sampled_from(WITH_SIGMA),
)
def test_neither_chunks_nor_exact_tiles_change_a_bit(job, chunk, reach, fill_reach, with_sigma):
    pair, windows, model, tiling = job
    model = model | with_sigma | {"fill.reach": fill_reach}
    if "surface.enabled" in with_sigma:
        model["surface.reach"] = reach
    model["fill.nearer"] = "smaller"  # the vote samples the real chunks
    cut_up = run_stages(pair, model | tiling | {"rounds": "exact"}, windows, chunk)
    assert_same_run(cut_up, run_stages(pair, model, windows))


def test_chunks_leave_no_seam_in_a_real_scene_with_cloud(motorcycle):
    rng = np.random.default_rng(0)
    pair = [view[100:330, 100:500, 1].copy() for view in (motorcycle.left, motorcycle.right)]
    for view in pair:
        view[60:170, 150:300] = rng.normal(200, 1.5, (110, 150))
    model = {"range": (0, 69), "surface.reach": 8, **ON}
    model["fill.nearer"] = "larger"  # the vote samples the real chunks
    whole = run_stages(pair, model)
    assert_same_run(run_stages(pair, model, chunk=67), whole)
    assert np.median(whole.sigma[60:170, 150:300]) > 2


@pytest.mark.parametrize("name", ["Motorcycle", pytest.param("KITTI", marks=pytest.mark.data)])
def test_it_beats_the_row_fill_and_its_sigma_tells_the_errors(name, motorcycle, request):
    scene = motorcycle
    if name == "KITTI":
        request.getfixturevalue("data")
        scene = scenes.kitti()[1]
    plain = {"cost.kind": "census", "mean.looseness": 0}  # the network or the wide mean would mend the fill
    rows = tilestereo.match(scene.left, scene.right, None, scene.range, settings=plain)
    fitted = tilestereo.match(scene.left, scene.right, None, scene.range, settings=plain | ON)
    np.testing.assert_array_equal(fitted.flags, rows.flags)
    filled = ((rows.flags & Flag.FILLED.value) > 0) & np.isfinite(scene.truth)
    before = Tally().add(rows.disparity, scene.truth, filled).bad(1)
    after = Tally().add(fitted.disparity, scene.truth, filled).bad(1)
    assert after < before - 1
    assert fitted.sigma[filled].min() >= 1
    assert 0.6 < np.mean((np.abs(fitted.disparity - scene.truth) <= fitted.sigma)[filled]) < 0.9
    surer = fitted.sigma < np.median(fitted.sigma[np.isfinite(scene.truth)])
    bad_if_surer = Tally().add(fitted.disparity, scene.truth, surer).bad(3)
    bad_otherwise = Tally().add(fitted.disparity, scene.truth, ~surer).bad(3)
    assert 5 * bad_if_surer < bad_otherwise


@pytest.mark.slow
@pytest.mark.parametrize(
    "processor", ["generic", "haswell"] if platform.machine() == "x86_64" else ["generic"]
)
def test_other_vector_widths_give_the_same_bits(processor, tmp_path):
    membrane = random_membrane(3, 20, 150)
    np.savez(tmp_path / "given.npz", *membrane)
    script = (
        "import numpy as np; from tilestereo.stereo.refine import surface;"
        "np.save('out.npy', surface.solve(*np.load('given.npz').values(), 48, 0))"
    )
    environment = {**os.environ, "NUMBA_CPU_NAME": processor, "NUMBA_CPU_FEATURES": ""}
    subprocess.run([sys.executable, "-c", script], cwd=tmp_path, env=environment, check=True)
    np.testing.assert_array_equal(np.load(tmp_path / "out.npy"), surface.solve(*membrane, 48, 0))


@pytest.mark.slow
def test_the_default_does_not_load_the_kernel(tmp_path):
    np.save(tmp_path / "pair.npy", plane(30, 50, 3))
    script = (
        "import sys, numpy as np, tilestereo; tilestereo.match(*np.load('pair.npy'), None, (0, 7));"
        "print(*sys.modules)"
    )
    loaded = subprocess.check_output([sys.executable, "-c", script], cwd=tmp_path, text=True).split()
    assert "tilestereo.stereo.refine.kernels.fill" in loaded
    assert surface.gaussian_bp.__name__ not in loaded
