"""The solve of a cost volume, as a pipeline for the runtime."""

from collections.abc import Sequence
from typing import Annotated, Literal

import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from tilestereo.errors import RunError
from tilestereo.limits import MAX_OVERLAP, MAX_PASSES
from tilestereo.mrf.messages import Tolerance
from tilestereo.mrf.schedule import Schedule
from tilestereo.mrf.tiled.stage import SolveStage, record_of
from tilestereo.mrf.tiled.tiling import Tiling, default_tile
from tilestereo.mrf.volume.inputs import COSTS, Source
from tilestereo.mrf.volume.labels import LabelsStage
from tilestereo.mrf.volume.problem import VolumeProblem
from tilestereo.mrf.volume.quantise import Quantisation
from tilestereo.mrf.volume.reading import READING_BYTES, CopyStage, FromSource, Reader, ScanStage
from tilestereo.runtime.pipeline import Pipeline, Record
from tilestereo.runtime.plan import RunPlan
from tilestereo.runtime.scheduler import Scheduler
from tilestereo.runtime.stage import AnyStage, Storage
from tilestereo.storage.probes import VisibilityProbe
from tilestereo.storage.scratch import Scratch

_CHAIN_PASSES = 2  # forward and backward, after which a chain's beliefs are exact


class SolveSettings(BaseModel):
    """Those arguments of `mrf.solve` that, beside the inputs, decide its bits."""

    model_config = ConfigDict(frozen=True)

    tile: Annotated[int, Field(ge=1)] | None
    rounds: Annotated[int, Field(ge=1)] | Literal["exact"] | None
    passes: Annotated[int, Field(ge=1, le=MAX_PASSES)]
    overlap: Annotated[int, Field(ge=0, le=MAX_OVERLAP)]
    subpixel: bool


class VolumePlan(RunPlan):
    """All that decides the bits of `mrf.solve`."""

    kind: str = "mrf.solve"
    settings: SolveSettings
    labels: int
    quantisation: Quantisation  # its scale holds once the inputs have been read
    has_weights: bool
    warning: str | None = None  # that bytes are too coarse for these inputs

    def summary(self) -> str:
        """Returns the size of the volume in words."""
        return f"{super().summary()}, {self.labels} labels"

    def identity(self) -> dict[str, object]:
        """Returns the size, the penalties and the settings."""
        return {
            **self.settings.model_dump(),
            **super().identity(),
            "the number of labels": self.labels,
            "penalties": self.quantisation.penalties,
            "edge_weights": "given" if self.has_weights else None,
        }


class VolumePipeline(Pipeline[VolumePlan]):
    """Reads the inputs through, copies those that are slow to read again, solves, and writes the labels."""

    def __init__(
        self, sources: Sequence[Source], penalties: list[float], settings: SolveSettings, has_workers: bool
    ) -> None:
        """Makes the pipeline.

        Args:
            sources: the costs, and then any edge weights.
            penalties: for a step of 1, 2, ... labels.
            settings: of the solve.
            has_workers: whether tasks run in other processes, which do not see the caller's arrays.
        """
        self._sources = {source.name: source for source in sources}
        self._penalties = penalties
        self._settings = settings
        self._has_workers = has_workers

    def draft(self) -> VolumePlan:
        """Returns the plan from the settings and the volume's shape."""
        height, width, labels = self._sources[COSTS].shape
        return VolumePlan(
            shape=(height, width),
            tile=self._settings.tile or default_tile((height, width), labels),
            given_tile=self._settings.tile,
            settings=self._settings,
            labels=labels,
            quantisation=Quantisation(penalties=self._penalties, scale=1, is_exact=False),
            has_weights=len(self._sources) > 1,
        )

    def identify(self, plan: VolumePlan, scheduler: Scheduler, scratch: Scratch | None = None) -> VolumePlan:
        """Reads the inputs through, for their digests and their scale."""
        scans = {name: ScanStage(source) for name, source in self._sources.items()}
        scheduler.run(list(scans.values()))
        found = {name: scan.statistics() for name, scan in scans.items()}
        digests = {f"the {name}": f"{statistics.digest:016x}" for name, statistics in found.items()}
        costs = found.pop(COSTS)
        weights = list(found.values())
        quantisation = Quantisation.choose(self._penalties, costs, weights)
        warning = quantisation.coarseness_warning(costs, weights)
        return plan.model_copy(update={"digests": digests, "quantisation": quantisation, "warning": warning})

    def prepare(self, plan: VolumePlan, scheduler: Scheduler, storage: Storage) -> VolumePlan:
        """Copies to scratch whatever it lacks of the inputs.

        Raises:
            RunError: an input no longer has the content that the plan knows.
        """
        copies = self._copies(plan)
        scheduler.run(list(copies.values()), storage)
        for name, copy in copies.items():
            if copy.digest() != int(plan.digests[f"the {name}"], 16):
                storage.scratch.remove_folder(copy.name)
                raise RunError(f"the {name} changed while they were being read")
        return plan

    def preparing_stages(self, plan: VolumePlan) -> Sequence[AnyStage]:
        """Returns the scans and the copies."""
        return [*map(ScanStage, self._sources.values()), *self._copies(plan).values()]

    def stages(self, plan: VolumePlan) -> Sequence[AnyStage]:
        """Returns the solve, and the writing of its labels."""
        readers: dict[str, Reader] = {
            name: FromSource(source, plan.quantisation) for name, source in self._sources.items()
        }
        readers |= {name: copy.reader() for name, copy in self._copies(plan).items()}
        reading_bytes = READING_BYTES * max(source.part_values for source in self._sources.values())
        tiling = _tiling(plan)
        shape = (*plan.shape, plan.labels)
        problem = VolumeProblem(shape, readers, plan.quantisation, tiling.schedule, reading_bytes)
        solve = SolveStage("solve", problem, tiling)
        return [solve, LabelsStage(solve, plan.quantisation.scale)]

    def probes(self) -> Sequence[VisibilityProbe]:
        """Returns the probes of the inputs that are Zarr arrays."""
        return [probe for source in self._sources.values() for probe in source.probes()]

    def record(self, plan: VolumePlan, stages: Sequence[AnyStage]) -> Record:
        """Returns the scale and the rounds."""
        solves = record_of([stage for stage in stages if isinstance(stage, SolveStage)])
        return {"scale": plan.quantisation.scale, "scale_warning": plan.warning, **solves}

    def _copies(self, plan: VolumePlan) -> dict[str, CopyStage]:
        """Returns a stage for each input but functions, and NumPy arrays that the tasks can see."""
        copies = {}
        for name, source in self._sources.items():
            is_at_hand = isinstance(source.values, np.ndarray) and not self._has_workers
            if not (source.is_function or is_at_hand):
                copies[name] = CopyStage(source, plan.quantisation)
        return copies


def _tiling(plan: VolumePlan) -> Tiling:
    """Returns the tiles and the schedule. One row or column is solved exactly, by Viterbi's algorithm."""
    settings = plan.settings
    is_chain = 1 in plan.shape
    passes = _CHAIN_PASSES if is_chain else settings.passes
    rounds = settings.rounds or ("exact" if is_chain else None)
    # Labels that are chosen each by itself make speckles where beliefs tie. But backtracking would pull a
    # fraction towards the neighbours' whole labels.
    if is_chain or not settings.subpixel:
        schedule = Schedule(subpixel=settings.subpixel, chain=is_chain, backtrack=passes)
        passes += 1
    else:
        schedule = Schedule(subpixel=True)
    return Tiling.choose(plan.grid, schedule, passes, rounds, settings.overlap, Tolerance())
