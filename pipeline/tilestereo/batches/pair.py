"""A pair in a batch."""

import contextlib
from collections.abc import Callable, Mapping, Sequence
from typing import Any

from tilestereo.api.diagnostics import warnings_of
from tilestereo.api.pipeline import match_pipeline, modules_for
from tilestereo.api.raw import frames_of
from tilestereo.batches.runner import Opened, Runner
from tilestereo.cameras.files.readings import CalibrationFiles
from tilestereo.cameras.opencv import opencv
from tilestereo.cameras.plan import RawPlan
from tilestereo.datasets.manifest import Item, Pair
from tilestereo.errors import InputError
from tilestereo.runtime.pipeline import Record
from tilestereo.settings import Settings, resolve
from tilestereo.stereo.geometry.calibration import read_range
from tilestereo.stereo.geometry.entries import RAW_CAMERA, read_entries
from tilestereo.stereo.rectify.stage import SAMPLING_KERNELS
from tilestereo.storage.images.opening import open_pair
from tilestereo.storage.paths import location


def settings_for(pair: Pair, shared: Settings) -> Settings:
    """Returns a pair's settings, with its own masks, cameras and range.

    What was asked for the whole batch wins over the list, and the list over a calibration file.
    """
    own: dict[str, Any] = {
        "left_mask": shared.left_mask or pair.left_mask,
        "right_mask": shared.right_mask or pair.right_mask,
    }
    if not (shared.calibration or shared.rectify):
        own["calibration"] = tuple(pair.cameras) or _listed_cameras(pair, shared)
    if shared.range is None:
        known = pair.range
        if known is None and pair.calibration and pair.has_range_in_calibration and not shared.rectify:
            known = read_range(location(pair.calibration))
        own["range"] = resolve({"range": known}).range if known else None
    return shared.model_copy(update=own)


def _listed_cameras(pair: Pair, settings: Settings) -> tuple[str, ...]:
    """Returns a pair's calibration file if its frames may be raw. Any other is judged only by an export."""
    if not (pair.calibration and pair.has_range_in_calibration):  # KITTI's benchmarks are rectified
        return ()
    try:
        files = CalibrationFiles(pair.calibration)
    except InputError:
        with contextlib.suppress(InputError):
            if RAW_CAMERA in read_entries(location(pair.calibration)):
                return (pair.calibration,)  # for the match to refuse
        return ()
    if not files.tells_of_raw_cameras:
        return ()
    unmasked = settings.model_copy(update={"left_mask": None, "right_mask": None})
    images = open_pair(pair.left, pair.right, unmasked, lambda _: None)
    return () if files.is_of_rectified_pair(frames_of(images, settings)) else (pair.calibration,)


class PairRunner(Runner):
    """Matches and scores pairs."""

    def check(self) -> None:
        """Raises InputError for an option that only a site has a use for, or a bad calibration."""
        given = self.settings.dsm.model_dump(exclude_defaults=True)
        options = [f"--{name.replace('_', '-')}" for name in given] + self.scoring.given_options()
        if options:
            raise InputError(
                f"{options[0]} is for surface models, but DATASET holds rectified pairs: "
                "a list of sites has the columns site, image1, image2 and so on"
            )
        if self.settings.calibration:
            CalibrationFiles(self.settings.calibration)
        if self.settings.rectify:
            opencv()

    def open(self, item: Item, warn: Callable[[str], None]) -> Opened:
        """Opens both views. The larger one counts."""
        assert isinstance(item, Pair)
        settings = settings_for(item, self.settings)
        pipeline = match_pipeline(item.left, item.right, settings, warn, self.weights)
        return Opened(pipeline, max(height * width for height, width in pipeline.draft().shapes.values()))

    def modules(self, samples: Sequence[Opened]) -> Sequence[str]:
        """Returns those for any ordinary pair, and for resampling if the samples are raw."""
        ordinary = modules_for(self.settings, self.weights)
        is_raw = any(isinstance(pipeline.draft(), RawPlan) for pipeline, _ in samples)
        return [*ordinary, SAMPLING_KERNELS] if is_raw else ordinary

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
