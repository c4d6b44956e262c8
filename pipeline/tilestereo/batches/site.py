"""A site in a batch: the raw satellite images for one surface model."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from tilestereo.api.dsm import warnings_of
from tilestereo.api.dsm.pipeline import DsmPipeline
from tilestereo.batches.runner import Opened, Runner
from tilestereo.datasets.manifest import Item, Site
from tilestereo.runtime.pipeline import Record
from tilestereo.satellite.site import open_site, refuse_settings_of_a_match
from tilestereo.settings import Settings, resolve
from tilestereo.storage.heights import HeightFile
from tilestereo.storage.paths import location
from tilestereo.storage.projection import crs_from


def settings_for(site: Site, shared: Settings) -> Settings:
    """Returns a site's settings. What was asked for the whole batch wins over the list."""
    given = shared.dsm.model_dump(exclude_defaults=True)
    return shared.model_copy(update={"dsm": resolve({"dsm": {**site.options, **given}}).dsm})


class SiteRunner(Runner):
    """Makes and scores surface models."""

    def check(self) -> None:
        """Raises InputError for an option of a match, and for a bad CRS, geoid or reference."""
        refuse_settings_of_a_match(self.settings)
        shared = self.settings.dsm
        if shared.crs:
            crs_from(shared.crs)
        for path in filter(None, [shared.geoid, shared.align_to]):
            HeightFile(path)

    def open(self, item: Item, warn: Callable[[str], None]) -> Opened:
        """Opens the images, of which only the parts within the bounds count."""
        assert isinstance(item, Site)
        settings = settings_for(item, self.settings)
        site = open_site([location(image) for image in item.images], settings, warn)
        pipeline = DsmPipeline(site, settings, self.weights)
        areas = [site.images[image].window.area for pair in pipeline.draft().chosen for image in pair]
        return Opened(pipeline, sum(areas) // 2)

    def modules(self, samples: Sequence[Opened]) -> Sequence[str]:
        """Returns those of the samples."""
        names = (name for pipeline, _ in samples for name in pipeline.preload(pipeline.draft()))
        return list(dict.fromkeys(names))

    def _warnings_of(self, record: Record) -> list[str]:
        return warnings_of(record)

    def _own_facts(self, known: Mapping[str, Any]) -> dict[str, Any]:
        cells = known["cells"]
        return {
            "resolution": known["resolution"],
            "crs": known["crs"],
            "heights_above": known["vertical_datum"],
            "pairs": len(known["pairs"]),
            **{flag: 100 * cells[flag] / cells["all"] for flag in ("measured", "filled")},
        }
