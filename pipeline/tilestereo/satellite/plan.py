"""The plan of a surface model. Images are counted from 0 here, and from 1 wherever users see them."""

import hashlib
import math
from collections.abc import Sequence
from typing import ClassVar

from pydantic import BaseModel, ConfigDict

from tilestereo.grid import Box
from tilestereo.rpc import Rpc
from tilestereo.runtime.plan import RunPlan
from tilestereo.satellite import tuning
from tilestereo.satellite.geometry.epipolar import EpipolarFrame
from tilestereo.satellite.geometry.map_grid import MapGrid
from tilestereo.satellite.layers import KIND
from tilestereo.satellite.pointing.fit import Pointing
from tilestereo.satellite.views import raw_copy
from tilestereo.settings import Settings
from tilestereo.stereo.ingest.image_copy import ImageCopy
from tilestereo.stereo.plan import ImageStats, MatchPlan

Pair = tuple[int, int]  # the left image and the right one


class _Frozen(BaseModel):
    """A part of the plan."""

    model_config = ConfigDict(frozen=True)


class ImagePlan(_Frozen):
    """The part of a raw image that is used."""

    window: Box  # in the file
    rpc: Rpc  # for the window's pixels
    ground_sample: float  # metres
    date: str | None  # in ISO form. It decides the weights of the image's pairs.
    stats: ImageStats | None = None  # once it has been read


class PairPlan(_Frozen):
    """One pair. Until its tie points are found, `match` is only an estimate of its size."""

    images: Pair
    weight: float  # in the fusion
    match: MatchPlan
    pointing: Pointing | None = None
    frame: EpipolarFrame | None = None

    @property
    def name(self) -> str:
        """The images' numbers, such as "1-2"."""
        return pair_name(self.images)

    @property
    def shift(self) -> float:
        """The pixels by which its pointing was corrected."""
        return math.hypot(*self.pointing.shift) if self.pointing else 0

    @property
    def folder(self) -> str:
        """Its folder in scratch. Another machine may round the frame otherwise before the plan is frozen."""
        geometry = self.frame.model_dump_json() if self.frame else ""
        return f"pair-{self.name}-{hashlib.sha256(geometry.encode()).hexdigest()[:8]}"


class LeftOut(_Frozen):
    """A pair that was chosen, but could not be used."""

    images: Pair
    reason: str


class DsmPlan(RunPlan):
    """All that decides the bits of a surface model. Its `tile` is the side of the store's chunks."""

    settled_late: ClassVar[set[str]] = {"tile", "shape", "pairs", "left_out", "cells"}
    takes_masks: ClassVar[bool] = True

    kind: str = KIND
    settings: Settings
    weights: str | None = None  # the digest of the file that `model.weights` names
    images: list[ImagePlan]
    chosen: list[Pair]  # the best first
    resolution: float  # metres
    parts: int  # into which a cell's side is cut while it is computed, so that every pixel counts
    crs: str
    bounds: tuple[float, float, float, float] | None  # as they were asked for, in the CRS
    geoid: str | None  # the identity of its file
    reference: str | None  # that of the surface to which the model is moved
    pairs: list[PairPlan]
    left_out: Sequence[LeftOut] = ()
    cells: MapGrid

    @property
    def tasks_at_once(self) -> int:
        """The tiles of all pairs."""
        return sum(len(pair.match.grid) for pair in self.pairs)

    def frame_sample(self, images: Pair) -> float:
        """Returns the metres a pixel of a pair's frame: the left image's, unless the right is far coarser."""
        left, right = (self.images[image].ground_sample for image in images)
        return max(left, right / tuning.MOST_ENLARGEMENT)

    def copy_of(self, image: int) -> ImageCopy:
        """Returns the copy of a raw image."""
        own = self.images[image]
        return raw_copy(image + 1, own.window.shape, bool(own.stats and own.stats.colour))

    def summary(self) -> str:
        """Returns the size of the model in words."""
        return f"{self.shape[1]} x {self.shape[0]} cells of {self.resolution:g} m"

    def tiling(self) -> str:
        """Returns the pairs' tiles in words."""
        tiles = self.tasks_at_once
        return f"from {_counted(len(self.pairs), 'pair')} in {_counted(tiles, 'tile')}"

    def identity(self) -> dict[str, object]:
        """Returns every setting, and the images' cameras, sizes and dates."""
        return {
            **self.settings.identity(self.weights),
            "the number of images": len(self.images),
            "the list of pairs": ",".join(map(pair_name, self.chosen)),
            "the resolution": self.resolution,
            "the digest of the CRS": _digest(self.crs),
            "the bounds": self.bounds,
            "the digest of the geoid": self.geoid or "none",
            "the digest of the reference surface": self.reference or "none",
            **{
                f"the digest of image {number}'s RPC and size": _digest(
                    f"{image.rpc.model_dump_json()} {image.window}"
                )
                for number, image in enumerate(self.images, 1)
            },
            **{
                f"the date of image {number}": image.date or "unknown"
                for number, image in enumerate(self.images, 1)
            },
        }


def pair_name(images: Pair) -> str:
    """Returns a pair as users give it, such as "1-2"."""
    return "-".join(str(image + 1) for image in images)


def _digest(text: str) -> str:
    """Returns a short stand-in for a text that is too long for a message."""
    return hashlib.sha256(text.encode()).hexdigest()[:12]


def _counted(count: int, noun: str) -> str:
    """Returns such as "1 pair" or "2 pairs"."""
    return f"{count:,} {noun}{'' if count == 1 else 's'}"
