"""The plan from the headers alone: the pairs, the crops and the limits. No test here reads a pixel."""

import functools
from dataclasses import replace
from datetime import datetime, timedelta
from types import SimpleNamespace

import numpy as np
import pytest
from rasterio.crs import CRS

from rendered import Scene, View, cameras
from support.models import blank_scene, bounds_around, write_geoid
from tilestereo.errors import InputError
from tilestereo.satellite import drafting
from tilestereo.satellite.alignment.task import Reference
from tilestereo.satellite.checks import check_heights
from tilestereo.satellite.plan import pair_name
from tilestereo.satellite.pointing.fit import Pointing
from tilestereo.satellite.site import open_site
from tilestereo.settings import resolve

JUNE = datetime(2024, 6, 21)


def drafted(site, **dsm):
    settings = resolve({"dsm": dsm})
    opened = open_site(site.images, settings, pytest.fail)
    return opened, drafting.draft(opened, settings)


@pytest.fixture(scope="module")
def blank(tmp_path_factory):
    """A function from a scene to its site, whose files have no pixels."""
    return functools.cache(lambda scene: blank_scene(tmp_path_factory.mktemp("blank"), scene))


@pytest.fixture
def plan_of(blank):
    def plan_of(*views, **dsm):
        views = tuple(replace(view, date=view.date or JUNE) for view in views)
        return drafted(blank(Scene(views=views)), **dsm)[1]

    return plan_of


def names(plan):
    return [pair_name(pair) for pair in plan.chosen]


def test_the_best_pair_is_neither_narrow_nor_wide_and_has_the_steeper_image_left(plan_of):
    plan = plan_of(View(12, 0), View(14, 5), View(10, 180), View(40, 180))
    assert names(plan)[0] == "3-1"
    assert "1-2" not in names(plan)
    assert {image for pair in plan.chosen for image in pair} == {0, 1, 2, 3}


def test_the_same_day_is_best_and_then_the_same_season(plan_of):
    later = [View(11, 180, date=JUNE + timedelta(days)) for days in (180, 365, 0)]
    plan = plan_of(View(10, 0), *later)
    assert names(plan) == ["1-4", "1-3", "1-2"]
    assert [pair.weight for pair in plan.pairs] == pytest.approx([1, 1 / 2, 1 / 7], abs=0.01)


def test_images_that_make_no_pair_are_passed_over(plan_of):
    others = View(10, 0.5), View(11, 180, aim=(3000, 0)), View(11, 90, ground_sample=5)
    assert sorted(names(plan_of(View(9, 0), View(11, 180), *others)))[:1] == ["1-2"]
    assert names(plan_of(View(10, 0), View(11, 180), *others[1:])) == ["1-2"]
    with pytest.raises(InputError, match=r"0\.50 and 5\.00 m, which are too unlike"):
        plan_of(View(10, 0), others[2])


def test_given_pairs_keep_their_order_and_count_once(plan_of):
    assert names(plan_of(View(10, 0), View(11, 180), View(12, 90), pairs="3-2,1-2,2-1")) == ["2-3", "1-2"]


@pytest.mark.parametrize("offset", [0, 1465], ids=["in the middle", "in a corner"])
@pytest.mark.parametrize("fine", [0.5, 0.125])
def test_small_bounds_keep_300_px_of_the_coarser_image_for_the_ties(offset, fine, blank):
    views = View(0, 0, scan=180), View(2, 0, scan=180, ground_sample=fine)
    site = blank(Scene(side=6000, longitude=9, views=views))
    _, plan = drafted(site, bounds=bounds_around(site, 10, offset, offset))
    for image in plan.images:
        assert 300 < min(image.window.shape) * image.ground_sample / 0.5 < 800


def test_an_image_that_does_not_show_the_bounds_is_not_used(blank):
    site = blank(Scene(side=2000, views=(View(1, 0, aim=(620, 0)), View(9, 0), View(9, 180))))
    assert names(drafted(site, bounds=bounds_around(site, 10))[1]) in (["2-3"], ["3-2"])
    with pytest.raises(InputError, match=r"the bounds lie outside .*view1"):
        drafted(site, bounds=bounds_around(site, 10), pairs="1-2")


@pytest.mark.parametrize("crs", [None, "EPSG:4326"])
@pytest.mark.parametrize("longitude", [179.999, -179.999])
@pytest.mark.parametrize(
    ("west", "east"), [(179.998, -179.998), (179.998, 180.002), (-180.002, -179.998), (-179.999, -179.995)]
)
def test_bounds_across_the_date_line_and_on_either_side_of_it(west, east, longitude, crs, blank):
    site = blank(Scene(side=4000, longitude=longitude, latitude=0))
    _, plan = drafted(site, bounds=(west, -0.001, east, 0.001), crs=crs)
    assert plan.cells.shape == pytest.approx((443, 890), abs=4)
    y, x = plan.cells.centres(0, 0)
    corner, _ = cameras.reproject(plan.crs, cameras.GEOGRAPHIC, x, y)
    assert (corner - west + 180) % 360 - 180 == pytest.approx(0, abs=1e-5)


@pytest.mark.parametrize("bounds", [(-180, -90, 180, 90), (-30, 30, 100, 70), (0, 0, 1e6, 1e7)])
def test_bounds_far_larger_than_the_images_cut_nothing_off(bounds, blank):
    site = blank(Scene())
    _, plan = drafted(site, bounds=bounds)
    assert [image.window for image in plan.images] == [(0, 0, 400, 400)] * 2
    assert max(plan.cells.shape) < 2000


def test_a_stray_first_image_does_not_choose_the_map(blank):
    site = blank(Scene(longitude=180, latitude=-17))
    stray = blank(Scene(longitude=0, latitude=0)).images[0]
    _, plan = drafted(SimpleNamespace(images=[stray, *site.images]))
    assert CRS.from_wkt(plan.crs) == site.crs


@pytest.mark.parametrize("crs", [None, "EPSG:4326"])
@pytest.mark.parametrize("west", [-180, 0])
@pytest.mark.parametrize("place", [(180, -17), (0, 0), (-81, 86)], ids=str)
def test_a_grid_of_the_whole_earth_covers_any_site(place, west, crs, blank, tmp_path):
    site = blank(Scene(longitude=place[0], latitude=place[1]))
    earth = write_geoid(tmp_path / "earth.tif", lambda x, y: 30, (west, -90, west + 360, 90))
    opened, plan = drafted(site, geoid=earth, align_to=earth, crs=crs)
    for is_draft in True, False:
        check_heights(opened, plan.cells, is_draft)
    assert Reference(opened.reference, None).box_on(plan.cells) == (0, 0, *plan.cells.shape)


def test_sparse_ties_widen_the_heights_by_no_more_than_a_kilometre():
    def limits(spacing):
        return drafting.height_limits(Pointing.model_construct(heights=(800, 900, 1000), spacing=spacing))

    assert np.subtract(limits(100), limits(0)).tolist() == [-100, 100]
    assert np.subtract(limits(2100), limits(0)).tolist() == [-1000, 1000]
