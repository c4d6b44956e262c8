"""The plan of a match whose images are rectified first, or whose cameras are known."""

from collections.abc import Hashable
from typing import ClassVar, Self

from pydantic import Field

from tilestereo.cameras.rectification import Rectification
from tilestereo.grid import Shape
from tilestereo.stereo.ingest.image_copy import COPY_UNIT
from tilestereo.stereo.plan import VIEWS, MatchPlan, View
from tilestereo.storage.images.raster import SQUARE_UNIT


class RawPlan(MatchPlan):
    """The shapes and units of a `MatchPlan` are here those of the rectified images, once they are known."""

    settled_late: ClassVar[set[str]] = MatchPlan.settled_late | {
        "shape",
        "shapes",
        "units",
        "rectification",
        "rectifying_ties",
        "warnings",
    }

    raw_shapes: dict[View, Shape] = Field(default_factory=dict)  # empty in a plain match's stored plan
    rectification: Rectification | None = None
    rectifying_ties: int | None = None  # how many it rests on, without a calibration
    warnings: list[str] = Field(default_factory=list)  # about the rectification

    @property
    def is_resampled(self) -> bool:
        """Whether the images that are matched are others than those that were given."""
        return bool(self.rectification and self.rectification.views)

    @property
    def sizes(self) -> Hashable:
        """Those of any match, and whether it has stages that resample."""
        return super().sizes, self.is_resampled

    @property
    def folder(self) -> str:
        """The rectified pair's part of scratch. The raw images' copies lie above it."""
        return self.rectification.folder if self.rectification else ""

    def as_taken(self) -> Self:
        """Returns the plan for the raw images, by which they are read and copied."""
        return self.model_copy(
            update={"shapes": self.raw_shapes or self.shapes, "units": dict.fromkeys(VIEWS, COPY_UNIT)}
        )

    def with_rectification(self, rectification: Rectification) -> Self:
        """Returns the plan for the rectified images."""
        update = {
            "rectification": rectification,
            "shape": self.window.shape if self.window else rectification.shapes["left"],
            "shapes": rectification.shapes,
            "units": dict.fromkeys(VIEWS, SQUARE_UNIT if rectification.views else COPY_UNIT),
        }
        return self.model_copy(update=update)._with_default_tile()

    def identity(self) -> dict[str, object]:
        """Returns every setting, and the sizes of the raw images."""
        return MatchPlan.identity(self.as_taken())
