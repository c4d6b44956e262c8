"""Coordinate reference systems, and points between them."""

import numpy as np
import pytest
from numpy.testing import assert_allclose

from tilestereo.errors import InputError
from tilestereo.storage.projection import (
    crs_from,
    crs_name,
    metres_per_unit,
    to_geographic,
    to_map,
    utm_zone_at,
)


@pytest.mark.parametrize(
    ("longitude", "latitude", "code"),
    [
        (-81.6, 30.3, 32617),
        (55.7, -21.2, 32740),
        (180.2, 1, 32601),
        (179.9, -1, 32760),
        (278.4, 30, 32617),
        (10, 84.5, 5041),
        (10, -80.5, 5042),
    ],
)
def test_a_point_gets_its_utm_zone_or_ups(longitude, latitude, code):
    crs = utm_zone_at(longitude, latitude)
    assert crs_name(crs).endswith(f"(EPSG:{code})")
    east, north = to_geographic(crs, *to_map(crs, longitude, latitude))
    assert_allclose([east % 360, north], [longitude % 360, latitude])


def test_x_is_the_easting_whatever_the_order_of_the_axes():
    assert_allclose(to_map(crs_from("32617"), -81, 0), [500_000, 0], atol=1e-6)
    assert_allclose(to_map(crs_from("EPSG:4326"), -81, 30), [-81, 30])
    assert_allclose(to_map(crs_from("EPSG:3035"), 10, 52), [4_321_000, 3_210_000], atol=1e-3)


def test_arrays_keep_their_shape_and_a_point_without_a_place_is_nan():
    crs = crs_from("EPSG:32617")
    points = to_map(crs, [[-81], [np.nan]], [0, 95, 10])
    assert points.shape == (2, 2, 3)
    assert np.isfinite(points).all(axis=0).tolist() == [[True, False, True], [False] * 3]
    assert to_geographic(crs, [], []).shape == (2, 0)


@pytest.mark.parametrize(
    ("text", "metres"),
    [
        ("EPSG:32617", 1),
        ("epsg:2236", 1200 / 3937),
        ("+proj=utm +zone=17 +units=ft", 0.3048),
        ("4326", 111_133),
    ],
)
def test_a_unit_has_its_length(text, metres):
    assert metres_per_unit(crs_from(text)) == pytest.approx(metres)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("utm", "no known CRS"),
        ("", "no known CRS"),
        ("EPSG:99999", "no known CRS"),
        ("EPSG:north", "no known CRS"),
        ("EPSG:4978", "not one for a map"),
        ("EPSG:5773", "not one for a map"),
        ("EPSG:4979", "--geoid"),
        ("EPSG:32617+5773", "--geoid"),
        ("+proj=utm +zone=17 +datum=WGS84 +geoidgrids=egm96_15.gtx", "--geoid"),
        ("IAU_2015:49900", "no way from WGS 84"),
    ],
)
def test_a_bad_crs_is_refused_by_its_cause(text, cause, capfd):
    with pytest.raises(InputError, match=cause):
        crs_from(text)
    assert not capfd.readouterr().err
