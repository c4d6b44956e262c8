"""The stage that computes a view's learned descriptors once, for all the solves and for the refinement."""

import functools
from collections.abc import Callable

from tilestereo.runtime.resources import MIB, Resources
from tilestereo.runtime.stage import Stage, Storage
from tilestereo.stereo.descriptor.task import describe_chunk
from tilestereo.stereo.descriptor.windows import DESCRIPTOR_BYTES, folder_of
from tilestereo.stereo.job import Job
from tilestereo.stereo.plan import VIEWS, MatchPlan, View, chunk_grid
from tilestereo.stereo.units import DESCRIPTOR_REACH

_TASK_BYTES = 16  # for each pixel: its grey as it is put in line, and its descriptor as made and as written
_NETWORK_BYTES = 6 * MIB  # the weights, and the rows that the layers hand on


class DescribeStage(Stage[int, None]):
    """Leaves the descriptors of each chunk of one view in scratch."""

    kernels = ("tilestereo.stereo.descriptor.describe",)

    def __init__(self, plan: MatchPlan, view: View) -> None:
        super().__init__(folder_of(view), chunk_grid(plan, view))
        self.title = f"describe {view}"
        self._plan = plan
        self._view = view

    def task(self, storage: Storage) -> Callable[[int], None]:
        """Returns the work on one chunk."""
        return functools.partial(describe_chunk, Job(self._plan, storage.scratch), self._view)

    def resources(self) -> Resources:
        """Returns the memory for one chunk, and the size of the descriptors."""
        window = self.grid.core(0).grown(DESCRIPTOR_REACH, DESCRIPTOR_REACH)
        return Resources(
            task_memory=_TASK_BYTES * window.area + _NETWORK_BYTES,
            scratch_bytes=DESCRIPTOR_BYTES * self.grid.image.area,
            scratch_files=len(self.grid),
        )


def describing_stages(plan: MatchPlan) -> list[DescribeStage]:
    """Returns new stages for both views, or none if the plan's cost is not the learned one."""
    return [DescribeStage(plan, view) for view in VIEWS] if plan.is_learned else []
