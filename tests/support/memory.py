"""Counts what each stage's tasks allocate. The kernels cannot allocate, so Python sees it all."""

import dataclasses
import tracemalloc
from collections import defaultdict
from unittest import mock

from tilestereo.runtime import workspace
from tilestereo.runtime.scheduler import Scheduler


def shares_of_projections(run):
    """Returns, by stage, the most that a task of `run(0)` and `run(1)` allocates, over the projection.

    Only the second run counts, as the first imports modules and loads kernels.
    """
    shares = defaultdict(float)

    def counted(stage, function):
        def call(request):
            held = sum(buffer.nbytes for buffer in workspace._idle)
            before, _ = tracemalloc.get_traced_memory()
            tracemalloc.reset_peak()
            with mock.patch.object(workspace, "release", release):
                result = function(request)
            _, peak = tracemalloc.get_traced_memory()
            share = (peak - before + held) / stage.resources().task_memory
            shares[stage.name] = max(shares[stage.name], share)
            return result

        return call

    def release(usual=workspace.release):
        """Counts afresh in a task that starts by freeing an earlier stage's workspace."""
        usual()
        tracemalloc.reset_peak()

    def counting(stage, phases):
        def counted_phases(storage):
            for phase in phases(storage):
                work = dataclasses.replace(phase.work, function=counted(stage, phase.work.function))
                yield dataclasses.replace(phase, work=work)

        return counted_phases

    def run_stages(scheduler, stages, storage=None, usual=Scheduler.run):
        for stage in stages:
            stage.phases = counting(stage, stage.phases)
        usual(scheduler, stages, storage)

    run(0)
    tracemalloc.start()
    try:
        with mock.patch.object(Scheduler, "run", run_stages):
            run(1)
    finally:
        tracemalloc.stop()
    return shares


def assert_under_projections(run, stages):
    shares = shares_of_projections(run)
    assert set(shares) >= stages, f"only {set(shares)} have run"
    over = {stage: share for stage, share in shares.items() if share > 1}
    assert not over, f"shares of the projections: {over}"
