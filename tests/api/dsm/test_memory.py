"""No task of a surface model allocates more than its stage projects."""

import pytest

import tilestereo
from rendered import View
from support.memory import assert_under_projections
from support.models import SIDE, write_geoid

pytestmark = pytest.mark.slow

EVERY_MODEL = {"survey", "copy", "tie points", "rectify", "solve-left", "refine", "surface"}


def test_whole_chunks_of_three_pairs_on_a_geoid_and_a_reference(badly_pointed, tmp_path):
    files = {"geoid": write_geoid(tmp_path / "geoid.tif", lambda x, y: 0), "align_to": badly_pointed.truth}

    def run(number):
        resolution = (2, 0.14)[number]
        tilestereo.dsm(badly_pointed.images, tmp_path / str(number), resolution=resolution, **files)

    assert_under_projections(run, EVERY_MODEL | {"align"})


def test_coarse_cells_from_unlike_ground_samples_with_the_accurate_preset(site_of, tmp_path):
    views = View(11, 25, ground_sample=0.7), View(10, 175, ground_sample=0.4)
    images = site_of(side=SIDE, cloud=False, views=views).images

    def run(number):
        tilestereo.dsm(images, tmp_path / str(number), resolution=30, preset="accurate")

    assert_under_projections(run, EVERY_MODEL)
