"""The stereo energy of one view, as a problem for the tiled solver."""

from collections import Counter
from collections.abc import Sequence
from itertools import pairwise, product

from tilestereo.grid import Box
from tilestereo.mrf import sweeps
from tilestereo.mrf.blocks import Block, Layout
from tilestereo.mrf.label_windows import LabelWindows
from tilestereo.mrf.problem import Problem, TileFields, stored_fields_bytes
from tilestereo.mrf.schedule import Schedule
from tilestereo.settings.model import fits_bytes
from tilestereo.simd.lanes import whole_vectors
from tilestereo.stereo.job import Job
from tilestereo.stereo.matching.label_windows import read_windows
from tilestereo.stereo.matching.skewed_field import SkewedField, work_bytes
from tilestereo.stereo.plan import MatchPlan, View
from tilestereo.storage.scratch import Scratch

_KERNELS = "tilestereo.stereo.matching.kernels"
_GREY_BYTES = 4  # for each pixel of the images, as they are read and put in line
_DESCRIPTOR_BYTES = 4  # for each pixel, under the learned cost
_PIECE_BYTES = 2**20  # of the largest piece of descriptors, which is read whole
_FEATURE_BYTES = 24  # for each pixel of a block and of what it meets, while its stored costs are made


class MatchingProblem(Problem):
    """The disparities of one view: matching costs against the other, and penalties that edges weaken.

    Attributes:
        passes: of the solve, a pass that backtracks included.
        is_halved: whether the model is solved at half its scale, so that beliefs fit in bytes.
        is_fused: whether the kernel that stores no costs does that.
    """

    def __init__(self, plan: MatchPlan, view: View, windows: LabelWindows | None = None) -> None:
        """Makes the problem. Without `windows`, cells have those of the plan."""
        settings = plan.settings
        self.plan = plan
        self.view = view
        self.windows = windows or LabelWindows.uniform(*plan.searched)
        self.labels = plan.labels
        self.has_local_windows = plan.has_local_windows
        passes = settings.solver.passes if view == "left" else settings.solver.right_passes
        self.schedule = _schedule(plan, view, passes)
        self.passes = passes if self.schedule.backtrack is None else passes + 1
        has_whole_pairs = self.schedule.is_trws and passes % 2 == 0
        self.is_halved = has_whole_pairs and fits_bytes(plan.cost, settings.smoothness)
        self.is_fused = self.is_halved and settings.solver.backend == "numba"
        self.kernels = (_KERNELS,)
        if len(plan.tiles(view)) > 1:
            self.kernels += (f"{_KERNELS}.ground",)
        if not self.is_fused:
            costs = "hamming" if plan.is_learned else "census"
            self.kernels += (f"{_KERNELS}.{costs}", *sweeps.kernel_modules(self.schedule))

    def label_windows(self, scratch: Scratch, box: Box) -> LabelWindows:
        """Returns the windows for a box: from scratch if they are local."""
        if self.has_local_windows:
            return read_windows(Job(self.plan, scratch), self.view, box)
        return self.windows

    def fields(self, scratch: Scratch, layout: Layout, awake: set[Block]) -> TileFields:
        """Returns the maker of a tile's fields from the copied images."""
        from tilestereo.stereo.matching.task import (
            MatchingFields,  # with Numba, which the driver does without
        )

        job = Job(self.plan, scratch)
        return MatchingFields(job, self.view, self.schedule, self.passes, self.is_halved, layout, awake)

    def tile_bytes(self, ys: Sequence[int], xs: Sequence[int]) -> int:
        """Returns the memory for a tile's fields, for its windows of both images, and for their features."""
        lanes = whole_vectors(self.labels)
        heights = Counter(bottom - top for top, bottom in pairwise(ys))
        widths = Counter(right - left for left, right in pairwise(xs))
        met_columns = whole_vectors(self.windows.widest(self.plan.tiles(self.view).image))
        pixels = (ys[-1] - ys[0]) * (2 * (xs[-1] - xs[0]) + met_columns)
        images = _GREY_BYTES * pixels
        if self.plan.is_learned:
            images += _DESCRIPTOR_BYTES * pixels + _PIECE_BYTES
        if not self.is_fused:
            features = _FEATURE_BYTES * max(heights) * (2 * max(widths) + lanes)
            return stored_fields_bytes(ys, xs, self.labels, self.schedule) + images + features
        fields = sum(
            heights[height] * widths[width] * SkewedField.bytes_needed(height, width, lanes, self.passes)
            for height, width in product(heights, widths)
        )
        return fields + images + work_bytes(max(widths), lanes)


def _schedule(plan: MatchPlan, view: View, passes: int) -> Schedule:
    """Returns the schedule that the settings ask for. On a chain, max-sum backtracks, as Viterbi's does."""
    solver = plan.settings.solver
    is_sum_product = plan.settings.inference == "sum-product"
    is_synchronous = solver.schedule == "synchronous"
    is_chain = 1 in plan.shapes[view]
    backtracks = solver.backtrack or (is_chain and not is_sum_product and not is_synchronous)
    return Schedule(
        synchronous=is_synchronous,
        temperature=solver.temperature if is_sum_product else 0,
        subpixel=solver.subpixel,
        sigma=is_sum_product and view == "left",
        chain=is_chain,
        backtrack=passes if backtracks else None,
    )
