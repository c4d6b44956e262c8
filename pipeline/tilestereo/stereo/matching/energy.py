"""The stereo model: turns windows of the two views into the costs and penalties of a field.

The *own* view is the one that is solved. A pixel of it at column x and disparity d *meets* the other view at
x + sign * d, so `sign` is -1 when the left view is solved and 1 for the right. Grey is uint16, in GREY_LEVEL
steps a level, with NO_DATA where there is none.
"""

import dataclasses
import functools
import math
from typing import NamedTuple

import numpy as np

from tilestereo.arrays import Array
from tilestereo.mrf.field import Field
from tilestereo.runtime.threads import side_by_side
from tilestereo.settings import Cost, Smoothness
from tilestereo.settings.model import BIT_COST, CEILING
from tilestereo.simd.lanes import BAND, LANES, whole_vectors
from tilestereo.stereo.matching import birchfield_tomasi
from tilestereo.stereo.matching.kernels import census, hamming
from tilestereo.stereo.matching.kernels.skew import skew
from tilestereo.stereo.matching.skewed_field import (
    ABOVE,
    BELOW,
    LEFT,
    RIGHT,
    STRIP,
    VIEW_PLANES,
    CostWeights,
    SkewedField,
    parts_inside,
)
from tilestereo.stereo.units import CENSUS_REACH, IMAGE_REACH

_CONTRASTS = 256  # an edge's kind is its contrast in grey levels, as a byte


class Descriptors(NamedTuple):
    """What the learned cost of a rectangle is made from. Both are uint32, with no halo."""

    own: Array  # the rectangle's
    other: Array  # the other view's, in the same rows and in `columns_met`


@functools.cache
def penalty_table(smoothness: Smoothness, divisor: int = 1) -> Array:
    """Returns the penalties for each contrast of an edge: strong on flat ground, and weak across contrast.

    An edge between two pixels without data has none, so no message crosses a region without data.

    Args:
        smoothness: The model.
        divisor: 2 for the model at half its scale.

    Returns:
        int16 (256 contrasts in grey levels, steps + 1), as `Field.penalties`. It is cached: do not change it.
    """
    fading = np.array([math.exp(-contrast / smoothness.edge_contrast) for contrast in range(_CONTRASTS)])
    weights = smoothness.edge + (smoothness.flat - smoothness.edge) * fading
    weights[census.CUT_EDGE] = 0
    # Rounding twice keeps the last bit of this machine's exp() from deciding a tie.
    table: Array = np.rint(np.outer(weights / divisor, smoothness.penalties).round(6))
    return table.astype(np.int16)


def columns_met(left: int, right: int, first: int, labels: int, sign: int) -> tuple[int, int]:
    """Returns the start and the stop of the other view's columns that some columns of the own view meet.

    Args:
        left: The own view's first column.
        right: The column after its last.
        first: The disparity of label 0.
        labels: The number of labels. It is rounded up to whole vectors, since the kernels read that many.
        sign: -1 or 1, as in x + sign * d.
    """
    last = first + whole_vectors(labels) - 1
    if sign > 0:
        return left + first, right + last
    return left - last, right - first


def _softened(grey: Array, blur: int) -> Array:
    """Returns `grey` blurred over rows, with its halo cut from IMAGE_REACH to CENSUS_REACH."""
    spare = IMAGE_REACH - CENSUS_REACH
    grey = np.ascontiguousarray(grey[:, spare:-spare])
    soft = np.empty_like(grey[spare:-spare])
    census.soften(grey, blur, soft)
    return soft


def _inner_shape(soft: Array) -> tuple[int, int]:
    """Returns the height and width of softened grey without its halo."""
    return soft.shape[0] - 2 * CENSUS_REACH, soft.shape[1] - 2 * CENSUS_REACH


def _features(soft: Array, row_step: int = 1) -> Array:
    """Returns the planes of `census.describe` for every `row_step`th row of softened grey."""
    height, width = _inner_shape(soft)
    if width < LANES:  # the kernel needs one whole vector
        widened = np.pad(soft, [(0, 0), (0, LANES)])
        return np.ascontiguousarray(_features(widened, row_step)[:, :, :width])
    features = np.empty((census.FEATURES, -(-height // row_step), width), np.uint8)
    census.describe(soft, row_step, features)
    return features


def features_of(grey: Array, blur: int, row_step: int = 1) -> Array:
    """Returns the census, the x-gradient and the presence of data of each pixel.

    Args:
        grey: (height, width), with a further halo of IMAGE_REACH on each side.
        blur: Sixteenths of each neighbouring row that are first mixed in.
        row_step: Only every so many rows are described, from the first.

    Returns:
        uint8 (census.FEATURES, height / row_step rounded up, width): the planes of `census.describe`.
    """
    return _features(_softened(grey, blur), row_step)


def _edge_kinds(soft: Array) -> tuple[Array, Array]:
    """Returns the contrasts of softened grey, as `Field.edges_across` and `Field.edges_down`."""
    height, width = _inner_shape(soft)
    across = np.empty((height, width + 1), np.uint8)
    down = np.empty((height + 1, width), np.uint8)
    census.contrasts(soft, 1, across)
    census.contrasts(soft, soft.shape[1], down)
    return across, down


def edge_kinds_of(grey: Array, blur: int) -> tuple[Array, Array]:
    """Returns `Field.edges_across` and `Field.edges_down` for grey with a halo of IMAGE_REACH."""
    return _edge_kinds(_softened(grey, blur))


def _cost_weights(cost: Cost) -> CostWeights:
    """Returns the settings of the learned cost or the census in the form that the kernels take."""
    if cost.kind == "learned":
        return CostWeights(BIT_COST, 0, 0, CEILING, cost.unmatched, is_learned=True)
    return CostWeights(
        bit=cost.census_weight,
        gradient=cost.gradient_weight,
        gradient_cut=cost.gradient_cut,
        ceiling=cost.ceiling,
        unmatched=cost.unmatched,
        is_learned=False,
    )


def build_field(
    own: Array,
    other: Array | Descriptors,
    sign: int,
    labels: int,
    cost: Cost,
    smoothness: Smoothness,
    memory: Array,
    directions: int = 1,
) -> Field:
    """Returns the field of a rectangle of the own view, with its costs stored.

    Args:
        own: The rectangle's grey, with a halo of IMAGE_REACH on each side.
        other: The other view's grey in the same rows and in `columns_met`, with the same halo. For the
            learned cost, both views' descriptors take its place.
        sign: -1 or 1, as in x + sign * d.
        labels: The number of labels.
        cost: The matching cost.
        smoothness: The penalties.
        memory: uint8, flat, of at least `Field.bytes_needed`. The field lies in it.
        directions: The messages that an edge holds: 2 for the synchronous schedule, and otherwise 1.
    """
    soft = _softened(own, cost.blur)
    edges_across, edges_down = _edge_kinds(soft)
    field = Field.inside(memory, edges_across, edges_down, penalty_table(smoothness), labels, directions)
    # The other view is mirrored if need be, so that rising labels always lie side by side in memory.
    if isinstance(other, Descriptors):
        planes = hamming.planes_of(other.own), hamming.planes_of(other.other[:, ::sign])
        hamming.fill_costs(*planes, sign, BIT_COST, CEILING, cost.unmatched, field.costs)
    elif cost.kind == "birchfield-tomasi":
        birchfield_tomasi.fill_costs(own, other, sign, cost, field.costs)
    else:
        other_features = np.ascontiguousarray(features_of(other, cost.blur)[:, :, ::sign])
        weights = cost.census_weight, cost.gradient_weight, cost.gradient_cut, cost.ceiling, cost.unmatched
        census.fill_costs(_features(soft), other_features, sign, *weights, field.costs)
    return field


def halved(field: Field, smoothness: Smoothness) -> Field:
    """Returns `field` at half its scale, on which `mrf.reference` gives what the fused kernel does.

    The costs are halved in place and rounded up. `smoothness` must be that with which the field was built.
    """
    np.subtract(field.costs, field.costs // 2, out=field.costs)
    return dataclasses.replace(field, penalties=penalty_table(smoothness, 2), halved=True)


def _census_planes(soft: Array) -> Array:
    """Returns uint8 (VIEW_PLANES, height, width): the census of softened grey, and the plane GRADIENT."""
    features = _features(soft)
    # Flipping the top bit makes the gradient signed, and turns a zero into NO_GRADIENT.
    features[census.GRADIENT] *= features[census.PRESENT]
    features[census.GRADIENT] ^= census.FLAT_GRADIENT
    return features[:VIEW_PLANES]


def _skew_planes(planes: Array, images: Array, way: int, mirrored_way: int) -> None:
    """Fills the first VIEW_PLANES of a view and of any mirror image from `planes`, which it overwrites.

    `images` is a part of `SkewedParts.own` or `SkewedParts.other`. A way is -1 to store the last step first.
    """
    a, b, c, gradient = planes
    height, width = gradient.shape
    # In place, to stay in the cache.
    a_xor_c = np.bitwise_xor(a, c, out=c)
    a_xor_b = np.bitwise_xor(a, b, out=a)
    parity = np.bitwise_xor(a_xor_c, b, out=b)
    for plane, feature in enumerate((a_xor_b, a_xor_c, parity, gradient)):
        for mirrored, bands in zip((False, True), images, strict=False):
            skew(feature, 0, height, width, bands, plane, mirrored_way if mirrored else way, mirrored)


def _skew_edges(soft: Array, images: Array) -> None:
    """Fills the planes that hold the kinds of each pixel's four edges, in a part of `SkewedParts.own`."""
    height, width = _inner_shape(soft)
    across, down = _edge_kinds(soft)
    for mirrored, bands in zip((False, True), images, strict=False):
        left, right = (RIGHT, LEFT) if mirrored else (LEFT, RIGHT)
        skew(across, 0, height, width, bands, left, 1, mirrored)
        skew(across, 1, height, width, bands, right, 1, mirrored)  # from the second column
        skew(down, 0, height, width, bands, ABOVE, 1, mirrored)
        skew(down, width, height, width, bands, BELOW, 1, mirrored)  # from the second row


def build_skewed_field(
    own: Array,
    other: Array | Descriptors,
    sign: int,
    labels: int,
    cost: Cost,
    smoothness: Smoothness,
    memory: Array,
    passes: int,
) -> SkewedField:
    """Returns the field of a rectangle of the own view for the fused kernel, at half the model's scale.

    The model must be one that `settings.model.fits_bytes`. The first six arguments are as for `build_field`.

    Args:
        memory: uint8, flat, of at least `SkewedField.bytes_needed`. The field lies in it.
        passes: The number of passes that will be run, which must be even.
    """
    height = own.shape[0] - 2 * IMAGE_REACH
    width = own.shape[1] - 2 * IMAGE_REACH
    parts = parts_inside(memory, height, width, labels, passes)
    met = other.other if isinstance(other, Descriptors) else other
    bands_at_once = max(1, STRIP // (BAND * met.shape[1]))

    def fill_strip(first: int) -> None:
        bands = slice(first, first + bands_at_once)
        rows = slice(bands.start * BAND, bands.stop * BAND)
        with_halo = slice(rows.start, rows.stop + 2 * IMAGE_REACH)
        soft = _softened(own[with_halo], cost.blur)
        _skew_edges(soft, parts.own[:, bands])
        if isinstance(other, Descriptors):
            _skew_planes(hamming.planes_of(other.own[rows]), parts.own[:, bands], 1, 1)
            other_planes = hamming.planes_of(other.other[rows])
        else:
            _skew_planes(_census_planes(soft), parts.own[:, bands], 1, 1)
            other_planes = _census_planes(_softened(other[with_halo], cost.blur))
        _skew_planes(other_planes, parts.other[:, bands], sign, -sign)

    side_by_side(fill_strip, range(0, parts.own.shape[1], bands_at_once))
    penalties = penalty_table(smoothness, 2).astype(np.uint8)
    return SkewedField(parts, height, width, labels, passes, sign, penalties, _cost_weights(cost))
