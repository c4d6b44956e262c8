"""Rendered satellite scenes, each made once in a session."""

import pytest

import rendered


@pytest.fixture(scope="session")
def site_of(tmp_path_factory):
    """A function from the options of a `rendered.Scene` to its `rendered.Site`. Do not change its files."""
    sites = {}

    def site_of(scene=None, **options):
        scene = scene or rendered.Scene(**options)
        if repr(scene) not in sites:
            sites[repr(scene)] = rendered.render(tmp_path_factory.mktemp("site"), scene)
        return sites[repr(scene)]

    return site_of


@pytest.fixture(scope="session")
def site(site_of):
    """The default scene: a 400 px pair over mountains, with buildings, a lake and a cloud."""
    return site_of()
