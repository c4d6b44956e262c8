"""A batch's figures: plain means of its scores, and Middlebury's and KITTI's means for their pairs."""

import dataclasses
import functools
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from tilestereo.datasets.manifest import Entry, Item, Kind, Manifest, Site, fingerprint
from tilestereo.errors import InputError
from tilestereo.outputs.disparities.benchmarks import MIDDLEBURY_WEIGHTS
from tilestereo.outputs.evaluate import MASKS
from tilestereo.outputs.placement import Placement
from tilestereo.outputs.reader import StoreReader
from tilestereo.outputs.workers import Workers
from tilestereo.storage.paths import Location

# The scores of a surface model that a batch sums up.
HEIGHT_SCORES = ("completeness", "with_height", "median_error", "mean_error", "rms_error", "within_2_sigma")

_KITTI_FRAME = re.compile(r"\d{6}_10\.\w+")  # the file name of a left image

_WIDEST = "widest"  # stands for each pair's first mask, whichever that is
_MASK_DESCRIPTIONS = {**MASKS, _WIDEST: "each pair's widest mask, since no one mask serves all the pairs"}
_GROUPS = ("plain_mean", "middlebury_weighted_mean", "kitti_pooled")


@dataclass
class _WeightedMean:
    """The weighted mean of each score, over the scenes that have that score."""

    scenes: int = 0
    counts: Counter[str] = field(default_factory=Counter)  # of pixels, or of cells
    sums: dict[str, float] = field(default_factory=lambda: defaultdict(float))
    weights: dict[str, float] = field(default_factory=lambda: defaultdict(float))

    def add(self, scores: Mapping[str, Any], weight: float) -> None:
        """Adds one scene's scores. Those that are None are left out."""
        self.scenes += 1
        for name, value in scores.items():
            if name in ("pixels", "cells"):
                self.counts[name] += value
            elif name != "mask" and value is not None:
                self.sums[name] += weight * value
                self.weights[name] += weight

    def figures(self, mask: str) -> dict[str, Any]:
        """Returns the means, after the description of `mask` and the counts of scenes and pixels."""
        means = {name: total / self.weights[name] for name, total in self.sums.items()}
        description = _MASK_DESCRIPTIONS[mask]
        if "cells" in self.counts:
            description = description.replace("pixels", "cells")
        return {"mask": description, "scenes": self.scenes, **self.counts, **means}


class _Contribution(NamedTuple):
    """What one pair adds to one group's mean."""

    group: str  # one of _GROUPS
    scores: Mapping[str, Any]  # those that the group reports
    weight: float


def _contributions(item: Item, scores: Mapping[str, Any]) -> Iterator[_Contribution]:
    """Yields a contribution to the plain mean, and one to each benchmark that the left file's path shows."""
    if isinstance(item, Site):
        yield _Contribution("plain_mean", {name: scores[name] for name in ("cells", *HEIGHT_SCORES)}, 1)
        return
    *folders, file = re.split(r"[/\\]", item.left)
    scene = folders[-1] if folders else ""
    yield _Contribution("plain_mean", scores, 1)
    if scene in MIDDLEBURY_WEIGHTS and file.startswith("im0."):
        without_d1 = {**scores, "D1": None}
        yield _Contribution("middlebury_weighted_mean", without_d1, MIDDLEBURY_WEIGHTS[scene])
    if _KITTI_FRAME.fullmatch(file):
        kitti_scores = {name: scores[name] for name in ("pixels", "D1", "bad-3")}
        yield _Contribution("kitti_pooled", kitti_scores, scores["pixels"])


def _group_figures(means: Mapping[str, _WeightedMean]) -> dict[str, dict[str, Any]]:
    """Returns one group's figures by mask. `widest` is given only if no one mask serves all its scenes."""
    masks = [mask for mask in MASKS if mask in means]
    all_scenes = means[_WIDEST].scenes
    if not any(means[mask].scenes == all_scenes for mask in masks):
        masks.append(_WIDEST)
    return {mask: means[mask].figures(mask) for mask in masks}


def batch_figures(kind: Kind, entries: Iterable[Entry]) -> dict[str, Any]:
    """Returns what `tilestereo evaluate` prints for a batch with these entries.

    That is the counts of pairs or sites, the failed and the pending ones by name, and the figures by mask of
    each group that has any scene. docs/guide/evaluate.md lists the keys.
    """
    statuses = Counter[str]()
    scenes = 0
    failed = {}
    pending = []
    means: dict[str, dict[str, _WeightedMean]] = {group: defaultdict(_WeightedMean) for group in _GROUPS}
    for entry in entries:
        statuses[entry.status] += 1
        if entry.status == "pending":
            pending.append(entry.item.name)
        elif entry.status != "done":
            failed[entry.item.name] = entry.error
        elif entry.scores:
            scenes += 1
            widest_scores = next(iter(entry.scores.values()))
            for mask, scores in {**entry.scores, _WIDEST: widest_scores}.items():
                for contribution in _contributions(entry.item, scores):
                    means[contribution.group][mask].add(contribution.scores, contribution.weight)
    return {
        f"{kind}s": statuses.total(),
        "scenes": scenes,
        "without_truth": statuses["done"] - scenes,
        "failed": failed,
        "pending": pending,
        **{group: _group_figures(by_mask) for group, by_mask in means.items() if by_mask},
    }


def _verified(folder: Location, entry: Entry) -> Entry:
    """Returns `entry`, marked as failed if its store in `folder` is damaged or is not the one it scored."""
    if not entry.matched:
        return entry
    store = entry.item.store(folder)
    try:
        StoreReader(store).verify()
        if fingerprint(store) != entry.run.get("fingerprint"):
            raise InputError(f"{store} has been replaced since the batch")
    except InputError as error:
        return dataclasses.replace(entry, status="failed", error=str(error))
    return entry


def workers_for(manifest: Manifest, placement: Placement, module: str) -> Workers:
    """Returns the workers for a job on all the stores of a batch, whose tasks are in `module`."""
    workers = Workers(placement, sum(entry.pixels for entry in manifest.entries()), [module])
    workers.require([manifest])
    return workers


def verified_entries(manifest: Manifest, workers: Workers) -> list[Entry]:
    """Returns a batch's entries, with those marked as failed whose stores are damaged or replaced."""
    verify = functools.partial(_verified, manifest.folder.absolute())
    return workers.map("checking", verify, list(manifest.entries()))


def evaluate_batch(manifest: Manifest, placement: Placement) -> dict[str, Any]:
    """Returns a batch's figures from its recorded scores, so without the data set."""
    with workers_for(manifest, placement, __name__) as workers:
        return batch_figures(manifest.kind(), verified_entries(manifest, workers))
