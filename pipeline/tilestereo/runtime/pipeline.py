"""The interface between what a run computes and the runtime that carries it out."""

import functools
from abc import ABC, abstractmethod
from collections.abc import Hashable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Generic, NamedTuple

from tilestereo.runtime import kernels, sizing
from tilestereo.runtime.resources import Budget, Projection
from tilestereo.runtime.scheduler import Scheduler
from tilestereo.runtime.sizing import P
from tilestereo.runtime.stage import AnyStage, Storage
from tilestereo.storage.probes import VisibilityProbe
from tilestereo.storage.scratch import Scratch
from tilestereo.storage.store.georeference import Georeference
from tilestereo.storage.store.store import Store

Attributes = Mapping[str, Any]  # of a store
Record = dict[str, Any]  # of a finished run, as JSON holds it


class _Needs(NamedTuple):
    """What the stages of a plan need."""

    kernels: Sequence[str]
    likely_kernels: Sequence[str]
    projection: Projection


@dataclass(frozen=True)
class Sample(Generic[P]):
    """A small job like a large one, on which a dry run measures the time."""

    pipeline: "Pipeline[P]"
    reading_seconds: Sequence[float] = ()  # for each input of the large job, unless the small one reads too
    sequential_seconds: Sequence[float] = ()  # for those of them that workers cannot share


class Pipeline(ABC, Generic[P]):
    """The inputs of one run, and how to make its plan and its stages.

    A run calls `draft`, `identify` and `prepare` in turn, freezes the plan in the store, and then runs
    `stages`. Only `draft` and `stages` have no default.
    """

    @abstractmethod
    def draft(self) -> P:
        """Returns the plan as far as it is known before the inputs are read."""

    @abstractmethod
    def stages(self, plan: P) -> Sequence[AnyStage]:
        """Returns new stages for all that follows the freezing of the plan."""

    def identify(self, plan: P, scheduler: Scheduler, scratch: Scratch | None = None) -> P:
        """Reads the inputs through, and returns the plan with their digests.

        It may leave in `scratch` what spares `prepare` a second reading. There is none if the store has a
        plan already, since `prepare` then seldom has anything to do.
        """
        return plan

    def prepare(self, plan: P, scheduler: Scheduler, storage: Storage) -> P:
        """Runs the stages that complete the plan or fill scratch, and returns the complete plan.

        It may still refuse the inputs with an InputError. A resumed run calls it with the frozen plan.
        """
        return plan

    def preparing_stages(self, plan: P) -> Sequence[AnyStage]:
        """Returns the stages that `identify` and `prepare` may run, for their resources and kernels."""
        return ()

    def outcomes(self, plan: P) -> Sequence[P]:
        """Returns a plan for each list of stages among which `prepare` has yet to choose: by default one."""
        return [plan]

    @functools.cached_property
    def _known_needs(self) -> dict[Hashable, _Needs]:
        """Those of each plan so far, by its sizes. A run asks for them at every step."""
        return {}

    def _needs(self, plan: P) -> _Needs:
        """Returns what all the stages of the run need, whichever its outcome."""
        sizes = plan.sizes
        if sizes not in self._known_needs:
            preparing = self.preparing_stages(plan)
            possible = [[*preparing, *self.stages(outcome)] for outcome in self.outcomes(plan)]
            modules = kernels.modules_of([stage for stages in possible for stage in stages])
            likely = kernels.modules_of([*preparing, *self.stages(plan)]) if len(possible) > 1 else modules
            self._known_needs[sizes] = _Needs(modules, likely, sizing.project_any(possible))
        return self._known_needs[sizes]

    def probes(self) -> Sequence[VisibilityProbe]:
        """Returns what a worker must see in order to read the inputs."""
        return ()

    def kernels(self, plan: P) -> Sequence[str]:
        """Returns the modules whose kernels the run may need."""
        return self._needs(plan).kernels

    def likely_kernels(self, plan: P) -> Sequence[str]:
        """Returns those that it needs if `prepare` finds nothing that calls for other stages."""
        return self._needs(plan).likely_kernels

    def preload(self, plan: P) -> Sequence[str]:
        """Returns the modules that a local worker imports while it starts."""
        return self.kernels(plan)

    def project(self, plan: P) -> Projection:
        """Returns the peaks of the run's memory and disk, whatever its outcome."""
        return self._needs(plan).projection

    def fit(self, plan: P, budget: Budget) -> tuple[P, Projection]:
        """Returns the plan with a tile that fits the budget, and what it needs then.

        Raises:
            InputError: the job cannot fit.
        """
        return sizing.fit_tile(plan, self.project, budget)

    def sample(self, plan: P) -> Sample[P]:
        """Returns a job of about a megapixel with the same stages, given the draft: by default this one."""
        return Sample(self)

    def like_sample(self, plan: P, found: P) -> P:
        """Returns the draft as `prepare` may complete it, given the complete plan of a smaller `sample`."""
        return plan

    def remarks(self, plan: P) -> Sequence[str]:
        """Returns lines of progress about the complete plan."""
        return ()

    def attributes(self, plan: P) -> Attributes:
        """Returns what the store says of itself, beside the attributes that every store has."""
        return {}

    def georeference(self, plan: P) -> Georeference | None:
        """Returns where the layers lie on the map, if that is known."""
        return None

    def annotate(self, store: Store, plan: P) -> None:
        """Writes those small arrays that the store lacks. It is called on a complete store too."""

    def record(self, plan: P, stages: Sequence[AnyStage]) -> Record:
        """Returns the run's record, from the stages once they have ended."""
        return {}
