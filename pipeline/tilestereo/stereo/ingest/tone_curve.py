"""Chooses the curve that takes a pair's values to the grey levels that the model's settings assume.

Each brightness gets the gain that suits the ground of that brightness. So a cloud takes no contrast from the
land, nor sunlit ground from a shadow. The curve knows no places, so the same ground gets the same gain in
both views, however far the disparity moves it. docs/design/survey.md has the method.

A curve is given by its knots: the input values at which the grey has risen by another KNOT_SPACING levels.
"""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from tilestereo.arrays import Array
from tilestereo.stereo.ingest import exposure, sample, tuning
from tilestereo.stereo.ingest.sample import Sample, percentiles

KNOT_SPACING = 32  # grey levels
MAX_KNOTS = 64  # so that intensities stay below 2**15
_LUMA_STEPS = 256  # the grey of three bands of whole numbers has so many steps in a count
_KNOT_BITS = 12  # kept of the least distance between knots, so that a machine's last bits cannot matter


class _Bands(NamedTuple):
    """A sample's points in groups of like brightness, darkest first. All is in the input's units."""

    points: Array  # how many
    value: Array  # the median
    noise: Array  # the mean roughness away from edges and texture
    contrast: Array  # the mean contrast without the strongest edges


def _low_mean(values: Array, percent: int) -> float:
    """Returns the mean of the lowest `percent` of the values, whatever their order."""
    count = -(-len(values) * percent // 100)
    return float(np.sort(values)[:count].sum()) / count


def _median(values: Array) -> float:
    """Returns what `np.median` does, which takes several times as long as a sort."""
    ordered = np.sort(values)
    return float(ordered[(len(values) - 1) // 2] + ordered[len(values) // 2]) / 2


def _band_starts(points: int) -> Array:
    """Returns the ranks at which bands start. They narrow at both ends, so that a small lamp has its own."""
    count = min(max(points // tuning.LEAST_BAND_POINTS, 1), tuning.MAX_BANDS)
    width = points // count
    halvings = (width // tuning.END_BAND_POINTS).bit_length()
    near_end = width >> np.arange(1, min(halvings, tuning.END_BANDS + 1))
    return np.concatenate([np.arange(count) * points // count, near_end, points - near_end])


def _bands(points: Sample) -> _Bands:
    """Cuts a sample, which is in order of value, into bands."""
    values = points.values
    # Equal values share a band, so the order among them cannot matter.
    starts = sorted(set(np.searchsorted(values, values[_band_starts(len(values))]).tolist()))
    bands = list(map(slice, starts, [*starts[1:], len(values)]))
    return _Bands(
        points=np.diff([*starts, len(values)]),
        value=values[[(band.start + band.stop) // 2 for band in bands]],
        noise=np.array([_low_mean(points.roughness[band], tuning.NOISE_PERCENT) for band in bands]),
        contrast=np.array([_low_mean(points.contrast[band], tuning.CONTRAST_PERCENT) for band in bands]),
    )


def _allowed_noise(bands: _Bands, faint_contrast: float) -> Array:
    """Returns the grey levels that each band's noise may reach: fewer where there is little else.

    There is no limit if what seems to be noise is too strong to come from a sensor, as random dots are.
    """
    if np.sort(bands.noise)[len(bands.noise) // 2] > tuning.FINE_TEXTURE_RATIO * faint_contrast:
        return np.full(len(bands.noise), np.inf)
    clear_contrast = tuning.CLEAR_CONTRAST_RATIO * bands.noise
    share = np.divide(bands.contrast, clear_contrast, np.ones(len(bands.noise)), where=clear_contrast > 0)
    return np.asarray(tuning.MAX_NOISE * share.clip(tuning.LEAST_NOISE_SHARE, 1))


def _gains(points: Sample, bands: _Bands, count: float) -> Array:
    """Returns the gain that each band asks for, in grey levels for each unit of the input.

    That gain brings the band's contrast to the model's, unless it would make texture of what is none.

    Args:
        points: In order of value.
        bands: Of those points.
        count: One count of the sensor in the input's units, or 0 if that is not known.
    """
    # Brightness is counted from black. Something far darker than most of the picture has a black of its own.
    darkest, median = percentiles(points.values, [tuning.BLACK_PERCENTILE, 50]).tolist()
    deepest = max(darkest, median - tuning.BLACK_DEPTH * _low_mean(points.contrast, tuning.CONTRAST_PERCENT))
    black = points.values[np.searchsorted(points.values, deepest)]
    brightness = bands.value - np.where(bands.value >= black, black, darkest)

    units_per_level = np.maximum.reduce(
        [
            bands.contrast / tuning.CONTRAST,
            bands.noise / _allowed_noise(bands, _faint(float(_magnitudes(points, 50)), count)),
            brightness / tuning.MAX_BRIGHTNESS,
            np.full(len(brightness), count / tuning.MAX_COUNT),
        ]
    )
    return np.asarray(1 / units_per_level)


def _polyline(values: Array, gains: Array) -> tuple[Array, Array]:
    """Returns the corners of the curve that has these gains at these rising values.

    Away from its value a gain fades, so that a wide gap between two of them takes few levels.

    Returns:
        The input values and the grey levels, each (gains, corners). A row has its own value in the middle.
    """
    distances, rises = np.array(tuning.FADING, float).T
    half_gaps = np.diff(values) / 2
    below = np.minimum(np.append(np.inf, half_gaps) * gains, distances[-1])
    above = np.minimum(np.append(half_gaps, np.inf) * gains, distances[-1])
    reached = np.clip(np.append(-distances[:0:-1], distances), -below[:, None], above[:, None])
    risen = np.sign(reached) * np.interp(np.abs(reached), distances, rises)
    middles = np.cumsum(np.append(0, risen[:-1, -1]) - risen[:, 0])
    return values[:, None] + reached / gains[:, None], middles[:, None] + risen


def _smoothed(bands: _Bands, gains: Array) -> Array:
    """Returns for each band the interquartile mean of the gains of the bands around it.

    A band weighs by the grey levels that it covers. So a sea, which has many points in few levels, has little
    say. The narrow bands at the ends also weigh less, for their few points.
    """
    order = np.argsort(gains, kind="stable")
    trust = np.minimum(bands.points / tuning.LEAST_BAND_POINTS, 1)
    smoothed = gains
    for _ in range(tuning.SMOOTHING_PASSES):  # each on the levels that the last one gives
        _, corners = _polyline(bands.value, smoothed)
        levels = corners[:, corners.shape[1] // 2]
        widths = np.minimum(corners[:, -1] - corners[:, 0], tuning.MAX_BAND_LEVELS)
        nearness = np.maximum(tuning.SMOOTHING_LEVELS - np.abs(levels - levels[:, None]), 0)
        weights = np.cumsum((nearness * widths * trust)[:, order], axis=1)
        middle_half = np.diff((weights / weights[:, -1:]).clip(0.25, 0.75), prepend=0.25)
        smoothed = 2 * (middle_half * gains[order]).sum(axis=1)
    return smoothed


def _knots(values: Array, gains: Array) -> Array:
    """Returns the knots of the `_polyline`. If they would be too many, all gains are lowered alike."""
    inputs, levels = (corners.ravel() for corners in _polyline(values, gains))
    spacing = max(KNOT_SPACING, levels[-1] / (MAX_KNOTS - 1))
    wanted = spacing * np.arange(min(math.ceil(levels[-1] / spacing) + 1, MAX_KNOTS))
    return np.asarray(np.interp(wanted, np.maximum.accumulate(levels), inputs))


def _rounded(knots: Array) -> list[float]:
    """Rounds knots to a small power of two."""
    distances = np.diff(knots)
    _, exponent = math.frexp(min(distances[distances > 0], default=1))
    step = 2.0 ** (exponent - _KNOT_BITS)
    return list((np.rint(knots / step) * step).tolist())


def _magnitudes(points: Sample, percents: ArrayLike) -> Array:
    """Returns percentiles of the absolute values of a sample that is in order of value."""
    return percentiles(points.values if points.values[0] >= 0 else np.sort(np.abs(points.values)), percents)


def _count(points: Sample) -> float:
    """Returns one count of the sensor in the input's units: 1 for whole numbers, and else 0 for unknown."""
    steps = points.roughness * _LUMA_STEPS
    return float(_magnitudes(points, 50) > tuning.LARGEST_FRACTION and np.array_equal(steps, np.rint(steps)))


def _faint(value: float, count: float) -> float:
    """Returns the contrast that may be the sensor's own at a value, in the input's units."""
    return max(tuning.FAINT_SHARE * value, tuning.MIN_FAINT_COUNTS * count)


def of_views(first: Sample, *others: Sample) -> list[list[float]]:
    """Returns the knots of each view, from their `sample.varied` samples.

    The other views' points are brought to the first's exposure, and one curve is made for all.
    """
    exposures = [exposure.between(first.values, other.values) for other in others]
    exposed = [first]
    counts = [_count(first)]
    for other, (gain, offset) in zip(others, exposures, strict=True):
        values = gain * other.values + offset
        exposed.append(Sample(values, gain * other.roughness, gain * other.contrast, other.extremes))
        counts.append(gain * _count(other))
    points = sample.in_order(sample.joined(exposed))
    bands = _bands(points)
    knots = _knots(bands.value, _smoothed(bands, _gains(points, bands, max(counts))))
    return [_rounded(knots), *(_rounded((knots - offset) / gain) for gain, offset in exposures)]


def faint(points: Sample, knots: list[float]) -> float:
    """Returns the contrast, in grey levels, that may be the sensor's own at an image's median brightness.

    The curve can make that contrast large, although it is no sign of texture.
    """
    median = float(percentiles(points.values, 50))
    above = min(max(int(np.searchsorted(knots, median)), 1), len(knots) - 1)
    span = knots[above] - knots[above - 1]
    contrast = _faint(float(_magnitudes(points, 50)), _count(points))
    return float(f"{contrast * KNOT_SPACING / (span or math.inf):.6g}")


def is_random_dots(points: Sample) -> bool:
    """Returns whether most of an image is white noise that is too strong to come from a sensor."""
    roughness = _median(points.roughness)
    faint_contrast = _faint(float(_magnitudes(points, 50)), _count(points))
    return roughness > tuning.FINE_TEXTURE_RATIO * faint_contrast and roughness > _median(points.contrast)


def dim(points: Sample) -> float:
    """Returns the highest input value that is nearly black, from an image's `sample.varied` sample."""
    median, white = _magnitudes(points, [50, tuning.WHITE_PERCENTILE]).tolist()
    return _faint(min(white, tuning.WHITE_RATIO * median), _count(points))
