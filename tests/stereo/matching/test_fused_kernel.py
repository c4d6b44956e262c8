"""The fused byte kernel against the NumPy reference, and the models that fit it."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from tilestereo.arrays import aligned_empty
from tilestereo.limits import MAX_LABELS
from tilestereo.mrf import reference
from tilestereo.mrf.field import Field
from tilestereo.mrf.schedule import ACROSS, DOWN, Schedule
from tilestereo.settings import Cost, Smoothness
from tilestereo.settings.model import BIT_COST, CEILING, at_strength, fits_bytes
from tilestereo.simd.lanes import BAND
from tilestereo.stereo.matching.energy import (
    Descriptors,
    build_field,
    build_skewed_field,
    columns_met,
    halved,
    penalty_table,
)
from tilestereo.stereo.matching.skewed_field import RUN, SkewedField
from tilestereo.stereo.matching.task import fused_sweep
from tilestereo.stereo.units import IMAGE_REACH, NO_DATA, NO_DESCRIPTOR

LEARNED = Cost(kind="learned"), Smoothness()
MODELS = [
    (Cost(), Smoothness()),
    at_strength(Cost(), Smoothness(), 4),
    (Cost(census_weight=3, gradient_weight=5, ceiling=71, unmatched=45), Smoothness(steps=(33,), cap=156)),
    (
        Cost(census_weight=10, gradient_weight=1, gradient_cut=14, ceiling=255),
        Smoothness(steps=(128,), cap=128, flat=1),
    ),
    (
        Cost(census_weight=0, gradient_weight=1, gradient_cut=2, unmatched=2),
        Smoothness(cap=254, flat=1, edge=1),
    ),
    (Cost(census_weight=1, gradient_weight=1, gradient_cut=127, ceiling=150), Smoothness(cap=160, flat=1)),
    LEARNED,
    at_strength(Cost(kind="learned", unmatched=45), Smoothness(), 4),
]
FENCE = 256  # bytes on each side of a field's memory, which the kernel must leave alone


def random_grey(rng, height, width, darkest, brightest, gaps):
    """Returns noise with a halo, in which the share `gaps` of the pixels has no data."""
    shape = height + 2 * IMAGE_REACH, width + 2 * IMAGE_REACH
    grey = rng.integers(darkest, brightest, shape)
    return np.where(rng.random(shape) > gaps, grey, NO_DATA).astype(np.uint16)


def random_descriptors(rng, grey):
    """Returns descriptors for grey with a halo. They differ from each other by any number of bits."""
    grey = grey[IMAGE_REACH:-IMAGE_REACH, IMAGE_REACH:-IMAGE_REACH]
    bits = rng.random((*grey.shape, 32)) < rng.random((*grey.shape, 1))
    words = np.packbits(bits, axis=-1).view(np.uint32)[..., 0]
    words[words >> 24 == NO_DESCRIPTOR >> 24] |= 1 << 24
    return np.where(grey == NO_DATA, np.uint32(NO_DESCRIPTOR), words)


def results_of_pass(sweep, field, number, passes, schedule):
    """Runs one pass, and returns its decision, its outgoing messages, and the caps where messages entered."""
    decision = sweep(field, number, number == passes - 1, schedule)
    results = list(decision)
    for axis in DOWN, ACROSS:
        (slot,) = schedule.slots_written(number, axis)
        results.append(field.border(schedule.leaves_from_far(number, axis, slot), number)[axis])
        results.append(field.border_caps(schedule.is_backward(number, axis))[axis].astype(int))
    return results


def assert_kernel_and_reference_agree(
    height, width, labels, sign, passes, model, brightest, seed, darkest=0, gaps=0.02
):
    rng = np.random.default_rng(seed)
    schedule = Schedule(subpixel=seed % 4 > 0)
    cost, smoothness = model
    start, stop = columns_met(0, width, 0, labels, sign)
    own = random_grey(rng, height, width, darkest, brightest, gaps)
    other = random_grey(rng, height, stop - start, darkest, brightest, gaps)
    if cost.kind == "learned":
        other = Descriptors(random_descriptors(rng, own), random_descriptors(rng, other))

    size = SkewedField.bytes_needed(height, width, labels, passes)
    memory = aligned_empty((size + 2 * FENCE,), np.uint8)
    dirt = rng.integers(0, 256, memory.size, np.uint8)
    memory[:] = dirt
    skewed = build_skewed_field(own, other, sign, labels, cost, smoothness, memory[FENCE:-FENCE], passes)
    plain_memory = aligned_empty((Field.bytes_needed(height, width, labels),), np.uint8)
    plain = halved(build_field(own, other, sign, labels, cost, smoothness, plain_memory), smoothness)

    cap = int(plain.penalties.max())
    for number in range(passes):
        for axis in DOWN, ACROSS:
            skewed_border = skewed.border(schedule.is_backward(number, axis), number)[axis]
            plain_border = plain.border(schedule.is_backward(number, axis), number)[axis]
            incoming = rng.integers(-cap, 3 * cap, skewed_border.shape).clip(0, cap)
            skewed_border[:] = incoming
            plain_border[:] = incoming
        found = results_of_pass(fused_sweep, skewed, number, passes, schedule)
        wanted = results_of_pass(reference.sweep, plain, number, passes, schedule)
        for found_array, wanted_array in zip(found, wanted, strict=True):
            np.testing.assert_array_equal(found_array, wanted_array, strict=True)
    for outside in slice(FENCE), slice(-FENCE, None):
        np.testing.assert_array_equal(memory[outside], dirt[outside])


@given(
    st.integers(1, 2 * BAND + 2),
    st.integers(1, RUN + 5),
    st.integers(1, 40),
    st.sampled_from([-1, 1]),
    st.sampled_from([2, 4, 6, 8]),
    st.sampled_from(MODELS),
    st.sampled_from([12, 200, 65536]),
    st.integers(0, 2**32),
)
def test_every_outgoing_message_and_decision(height, width, labels, sign, passes, model, brightest, seed):
    assert_kernel_and_reference_agree(height, width, labels, sign, passes, model, brightest, seed)


@pytest.mark.parametrize(
    "size",
    [
        (1, 1, 1),
        (2, 3, MAX_LABELS),
        (9, 9, 257),
        (2 * BAND + 1, 5, 133),
        (3 * BAND, 2 * RUN - BAND + 1, 8),
        (BAND + 1, 3 * RUN, 5),
    ],
)
@pytest.mark.parametrize(("passes", "sign"), [(6, -1), (4, 1)])
def test_at_the_limits(size, passes, sign):
    assert_kernel_and_reference_agree(*size, sign, passes, MODELS[0], 200, 1)


@pytest.mark.slow
@pytest.mark.parametrize("sign", [-1, 1])
@pytest.mark.parametrize("gaps", [0, 2e-4])
def test_runs_with_and_without_missing_data(sign, gaps):
    for seed, model in enumerate(8 * [MODELS[0]] + 3 * [LEARNED]):
        passes = 2 + 2 * (seed % 3)
        # A grey of 0 is no data too, so the darkest is 1.
        assert_kernel_and_reference_agree(
            3 * BAND, 4 * RUN, 37, sign, passes, model, 200, seed, darkest=1, gaps=gaps
        )


@pytest.mark.parametrize("sign", [-1, 1])
def test_the_learned_cost_is_the_truncated_hamming_distance(sign):
    rng = np.random.default_rng(0)
    height, width, labels = 5, 21, 19
    start, stop = columns_met(0, width, 0, labels, sign)
    grey = random_grey(rng, height, width, 1, 200, 0.1)
    own = random_descriptors(rng, grey)
    other = random_descriptors(rng, random_grey(rng, height, stop - start, 1, 200, 0.1))
    memory = aligned_empty((Field.bytes_needed(height, width, labels),), np.uint8)
    field = build_field(grey, Descriptors(own, other), sign, labels, *LEARNED, memory)

    met = other[:, np.arange(width)[:, None] + sign * np.arange(labels) - start]
    bits = np.unpackbits(np.ascontiguousarray(met ^ own[..., None])[..., None].view(np.uint8), axis=-1).sum(
        -1
    )
    is_unmatched = (met == NO_DESCRIPTOR) | (own[..., None] == NO_DESCRIPTOR)
    wanted = np.where(is_unmatched, LEARNED[0].unmatched, np.minimum(BIT_COST * bits, CEILING))
    np.testing.assert_array_equal(field.costs[..., :labels], wanted)


@given(st.sampled_from(MODELS), st.floats(0.25, 4))
def test_no_strength_overflows_a_byte(model, strength):
    cost, smoothness = at_strength(*model, strength)
    table = penalty_table(smoothness, 2)
    assert (cost.highest + 1) // 2 + 2 * table.max() <= 255
    assert (table[:, 0] <= table[:, 1]).all()


def test_which_models_fit_bytes():
    assert fits_bytes(Cost(), Smoothness(cap=218, flat=1))
    assert not fits_bytes(Cost(), Smoothness(cap=219, flat=1))
    assert not fits_bytes(Cost(unmatched=255), Smoothness())
    assert not fits_bytes(Cost(), Smoothness(steps=(16, 32)))
    assert not fits_bytes(Cost(kind="birchfield-tomasi"), Smoothness())


@pytest.mark.parametrize(
    ("strength", "flat"), [(0.5, [11, 164]), (1, [21, 182]), (1.5, [31, 200]), (3, [62, 218])]
)
def test_steps_follow_the_strength_and_the_cap_a_fifth_as_fast(strength, flat):
    _, smoothness = at_strength(Cost(), Smoothness(steps=(16,), cap=140), strength)
    assert penalty_table(smoothness)[0].tolist() == flat
