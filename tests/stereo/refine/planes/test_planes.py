"""The plane step of `accurate`: its parts against slow references, and what it does for a pair."""

import numpy as np
import pytest

import scenes
import tilestereo
from support.command import call
from support.marks import allow_few_consistent, allow_range_end, allow_same_image, allow_warning
from support.pairs import plane, texture
from support.seams import assert_no_seam, in_small_chunks
from support.stores import assert_same_bits, stored
from tilestereo.simd.lanes import LANES
from tilestereo.stereo.flags import Flag
from tilestereo.stereo.refine import photo_check
from tilestereo.stereo.refine.planes import fit
from tilestereo.stereo.refine.planes.kernels import slic
from tilestereo.stereo.refine.planes.superpixels import Segments, segment


def match(left, right, searched, preset="accurate", **settings):
    """Matches a pair in memory."""
    return tilestereo.match(left, right, None, searched, preset, settings=settings)


def floor(rise=1.3, shape=(60, 240)):
    """Returns a scene whose disparity rises by `rise` px in each row, and the mask of the pixels to score."""
    scene = scenes.slope(shape, rise * shape[0], across=0)
    well_inside_right = np.arange(shape[1]) > scene.truth + 4
    return scene, scene.visible & well_inside_right


def test_segments_follow_colour_and_their_borders_are_weak_across_it():
    colour = np.zeros((48, 48, 3), np.int16)
    is_red = np.add.outer(np.arange(48), 2 * np.arange(48)) > 70
    colour[is_red, 1] = 2000
    has_data = np.ones((48, 48), bool)
    has_data[:12, :15] = False
    labels, centres, borders = segment(colour, has_data)

    np.testing.assert_array_equal(labels == slic.NO_SEGMENT, ~has_data)
    segment_is_red = centres[:, slic.COLOUR + 1] > 1000
    np.testing.assert_array_equal(segment_is_red[labels][has_data], is_red[has_data])

    offsets = [4 * down + across for down, across in slic.LATER_NEIGHBOURS]
    neighbours = np.arange(16)[:, None] + offsets
    crosses = segment_is_red.take(neighbours, mode="clip") != segment_is_red[:, None]
    long = borders[..., slic.LENGTH] > 8
    weights = borders[..., slic.AFFINITY]
    assert 10 * weights[long & crosses].max() < np.median(weights[long & ~crosses])


@pytest.mark.parametrize("seed", range(4))
def test_on_a_chain_of_segments_the_choice_is_the_best_of_all(seed):
    rng = np.random.default_rng(seed)
    stiffness = 3
    costs = rng.uniform(0, 60, (3, LANES))
    particles = (rng.normal(size=(3, 3, LANES)) * [[6], [0.1], [0.1]]).astype(np.float32)
    centres = np.zeros((3, slic.CENTRE_FIELDS), np.float32)
    centres[:, [slic.ROW, slic.COLUMN]] = [(5, 6), (7, 18), (6, 30)]
    borders = np.zeros((3, len(slic.LATER_NEIGHBOURS), slic.BORDER_FIELDS), np.float32)
    borders[:2, 0] = [(6, 12, 12, 2), (5, 24, 12, 3)]  # row, column, length and weight

    def at_point(cell, y, x):
        """Returns the disparities of a segment's particles at a point, and their weighted slopes."""
        value, across, down = particles[cell]
        disparity = value + across * (x - centres[cell, slic.COLUMN]) + down * (y - centres[cell, slic.ROW])
        return np.stack([disparity, 11 * across, 11 * down])

    def penalties(cell):
        """Returns the smoothness term between each particle of a segment and each of the next segment."""
        y, x, _, weight = borders[cell, 0]
        gap = np.abs(at_point(cell, y, x)[:, :, None] - at_point(cell + 1, y, x)[:, None]).sum(axis=0)
        return stiffness * weight * np.minimum(np.minimum(gap, 1 + 0.35 * gap), 10)

    data_term = costs[0, :, None, None] + costs[1, :, None] + costs[2]
    energy = data_term + penalties(0)[:, :, None] + penalties(1)
    segments = Segments(np.zeros((12, 36), np.int32), centres, borders)
    best = fit.best_planes(costs, particles, segments, stiffness)
    assert energy[*best] == pytest.approx(energy.min())
    assert tuple(best) != tuple(costs.argmin(axis=1))


@allow_few_consistent
def test_a_steep_floor_that_the_solver_loses_is_found():
    scene, scored = floor()
    wrong = {}
    for preset in "balanced", "accurate":
        result = match(scene.left, scene.right, scene.range, preset, **{"geometry.refuse": False})
        wrong[preset] = np.mean(np.abs(result.disparity - scene.truth)[scored] > 1)
    assert wrong["balanced"] > 0.3
    assert wrong["accurate"] < 0.05


@pytest.mark.parametrize("disparity", [-700, 0, 9, 700])
def test_a_slanted_plane_is_exact_to_a_tenth_of_a_pixel_at_any_disparity(disparity):
    scene = scenes.slope((72, 200), 10)
    padding = ((0, 0), (0, abs(disparity)))
    left_start = max(disparity, 0)
    right_start = max(-disparity, 0)
    left = np.roll(np.pad(scene.left, padding), left_start, 1)
    right = np.roll(np.pad(scene.right, padding), right_start, 1)
    result = match(left, right, (disparity - 4, disparity + 14))
    errors = result.disparity[:, left_start : left_start + 200] - disparity - scene.truth
    assert np.percentile(np.abs(errors[:, 20:-4]), 90) < 0.1


def test_colour_places_an_edge_that_grey_does_not_show():
    square_in_left = np.s_[24:72, 60:100]
    square_in_right = np.s_[24:72, 48:88]
    square = np.dstack([texture(48, 40, 1)] * 3)
    tint = np.array([59, -30, 0]).astype(np.uint8)  # wraps around, and leaves the grey as it is

    def with_square(wall, place):
        """Returns a faint colour image of the wall, with the tinted square before it."""
        view = np.dstack([wall] * 3)
        view[place] = square
        view[:] = 128 + (view.astype(int) - 128) // 8
        view[place] += tint
        return view

    left_wall, right_wall = plane(96, 160, 4)
    left = with_square(left_wall, square_in_left)
    right = with_square(right_wall, square_in_right)
    truth = np.full((96, 160), 4)
    truth[square_in_left] = 12

    def count_wrong(**settings):
        errors = np.abs(match(left, right, (0, 15), **settings).disparity - truth)
        return np.count_nonzero(errors[:, 16:] > 1)

    assert count_wrong() < count_wrong(**{"planes.colour": False}) / 2


def test_what_the_planes_move_is_flagged_and_no_data_stays_empty(motorcycle, monkeypatch):
    # That check judges the final disparities, so its flags follow the planes.
    monkeypatch.setattr(photo_check, "flag_differences", lambda *_: None)
    window = np.s_[200:330, 300:560]
    left = motorcycle.left[window].astype(np.float32)
    right = motorcycle.right[window].astype(np.float32)
    left[40:70, 100:130] = np.nan
    right[:5] = np.nan
    before = match(left, right, motorcycle.range, "balanced", **{"cost.kind": "census"})
    after = match(left, right, motorcycle.range, "accurate", **{"cost.kind": "census"})
    np.testing.assert_array_equal(np.isnan(after.disparity), np.isnan(left[..., 0]))
    np.testing.assert_array_equal(after.flags | Flag.FILLED, before.flags | Flag.FILLED)
    moved = np.abs(after.disparity - before.disparity) > 1 + 1.25  # the check's and the mean's tolerance
    assert moved.any()
    assert np.all(after.flags[moved] & Flag.FILLED)
    assert np.all(after.confidence[np.isnan(after.disparity)] == 0)
    low, high = motorcycle.range
    assert low <= np.nanmin(after.disparity) <= np.nanmax(after.disparity) <= high

    unfilled = match(left, right, motorcycle.range, **{"fill.enabled": False})
    occluded = (unfilled.flags & Flag.OCCLUDED) != 0
    assert not np.any(unfilled.flags[occluded] & Flag.FILLED)


def test_swapping_the_views_mirrors_the_occlusions(motorcycle):
    window = np.s_[150:330, 250:600]
    left = motorcycle.left[window]
    right = motorcycle.right[window]
    truth = motorcycle.truth[window]

    def share_wrong(disparity):
        return np.mean((np.abs(disparity - truth) > 2)[np.isfinite(truth)])

    plain = match(left, right, (0, 69), **{"fill.nearer": "larger"})
    mirrored = match(left[:, ::-1], right[:, ::-1], (-69, 0), **{"fill.nearer": "smaller"})
    mirrored_back = -mirrored.disparity[:, ::-1]
    assert abs(share_wrong(plain.disparity) - share_wrong(mirrored_back)) < 0.02


@pytest.mark.slow
@pytest.mark.cluster
def test_tiles_workers_and_a_store_change_no_bit(pair, tmp_path):
    options = "--preset", "accurate", "--range", 0, 69, "--set", "planes.rounds=2"
    call("match", *pair, tmp_path / "out", *options, "--tile", 200, "--workers", 2)
    assert_same_bits(stored(tmp_path / "out"), match(*pair, (0, 69), **{"planes.rounds": 2}))


@pytest.mark.slow
@allow_warning("the range 0..31 is too narrow")
@allow_few_consistent
def test_chunks_leave_no_seam_even_in_noise():
    left, right = plane(256, 256, 6)
    left[24:-24, 24:-24] = texture(208, 208, seed=1) // 8 + 112
    right[24:-24, 24:-24] = texture(208, 208, seed=2) // 8 + 112
    with in_small_chunks():
        disparity = match(left, right, (0, 31), **{"geometry.refuse": False}).disparity
    assert np.std(disparity[32:-32, 32:-32]) > 0.5, "the noise should mislead the planes"
    for view in disparity, disparity.T:
        assert_no_seam([view])


@allow_few_consistent
def test_a_blank_square_keeps_the_plane_around_it():
    scene = scenes.blank_square(32)
    result = match(scene.left, scene.right, scene.range, tile=32)
    assert np.nanmax(np.abs(result.disparity - scene.truth)) <= 1


@allow_few_consistent
@allow_same_image
@allow_range_end
@pytest.mark.parametrize(
    ("shape", "settings"),
    [
        ((1, 1), {}),
        ((1, 70), {}),
        ((70, 1), {}),
        ((13, 25), {}),
        ((40, 90), {"solver.right_passes": 0}),
        ((40, 90), {"surface.enabled": True, "inference": "sum-product"}),
    ],
)
def test_any_shape_and_any_other_step(shape, settings):
    result = match(*plane(*shape, 0), (0, 7), **settings)
    assert np.abs(result.disparity).max() <= 0.5
    assert 0 < result.confidence.min() <= result.confidence.max() <= 1
