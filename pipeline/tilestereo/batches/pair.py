"""A rectified pair in a batch."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from tilestereo.api.diagnostics import warnings_of
from tilestereo.api.pipeline import match_pipeline, modules_for
from tilestereo.batches.runner import Opened, Runner
from tilestereo.datasets.manifest import Item, Pair
from tilestereo.errors import InputError
from tilestereo.runtime.pipeline import Record
from tilestereo.settings import Settings, resolve
from tilestereo.stereo.geometry.calibration import read_range
from tilestereo.storage.paths import location


def settings_for(pair: Pair, shared: Settings) -> Settings:
    """Returns a pair's settings, with its own masks and range.

    What was asked for the whole batch wins over the list, and the list over a calibration file.
    """
    own: dict[str, Any] = {
        "left_mask": shared.left_mask or pair.left_mask,
        "right_mask": shared.right_mask or pair.right_mask,
    }
    if shared.range is None:
        known = pair.range
        if known is None and pair.calibration and pair.has_range_in_calibration:
            known = read_range(location(pair.calibration))
        own["range"] = resolve({"range": known}).range if known else None
    return shared.model_copy(update=own)


class PairRunner(Runner):
    """Matches and scores pairs."""

    def check(self) -> None:
        """Raises InputError for an option that only a site has a use for."""
        given = self.settings.dsm.model_dump(exclude_defaults=True)
        options = [f"--{name.replace('_', '-')}" for name in given] + self.scoring.given_options()
        if options:
            raise InputError(
                f"{options[0]} is for surface models, but DATASET holds rectified pairs: "
                "a list of sites has the columns site, image1, image2 and so on"
            )

    def open(self, item: Item, warn: Callable[[str], None]) -> Opened:
        """Opens both views. The larger one counts."""
        assert isinstance(item, Pair)
        settings = settings_for(item, self.settings)
        pipeline = match_pipeline(item.left, item.right, settings, warn, self.weights)
        return Opened(pipeline, max(height * width for height, width in pipeline.draft().shapes.values()))

    def modules(self, samples: Sequence[Opened]) -> Sequence[str]:
        """Returns those for any ordinary pair."""
        return modules_for(self.settings, self.weights)

    def _warnings_of(self, record: Record) -> list[str]:
        return warnings_of(record)

    def _own_facts(self, known: Mapping[str, Any]) -> dict[str, Any]:
        low, high = known["range"]
        return {
            "rounds": known["rounds"],
            "pending_tiles": known["pending_tiles"],
            "range_min": low,
            "range_max": high,
        }
