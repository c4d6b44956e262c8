"""The order in which the scheduler runs the tasks of any stages."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from tilestereo import RunError
from tilestereo.grid import Grid
from tilestereo.runtime.executor import SerialExecutor, Work
from tilestereo.runtime.progress import Progress
from tilestereo.runtime.resources import Resources
from tilestereo.runtime.scheduler import Scheduler
from tilestereo.runtime.stage import Need, Phase, Stage

SHAPE = 20, 30


class Logged(Stage):
    """Notes each of its tasks in a log. A tile needs its core and a halo of the stage `source`."""

    def __init__(self, name, log, side=10, source=None, halo=0, after=()):
        super().__init__(name, Grid(SHAPE, (side, side)), after)
        self.log = log
        self.source = source
        self.halo = halo

    def task(self, storage):
        return lambda tile: self.log.append((self.name, tile))

    def needs(self, tile):
        return [Need(self.source, self.grid.window(tile, (self.halo, self.halo)))] if self.source else []

    def resources(self):
        return Resources(0)


class Repeated(Logged):
    """Runs all its tiles twice."""

    def phases(self, storage):
        for _ in range(2):
            yield Phase(Work(self.task(storage), self.request, self.describe), self.tiles())


class NewestFirst(SerialExecutor):
    """Runs a task as soon as it is ready, which shows any that was queued too early."""

    def run(self, ready):
        while ready:
            task = ready.pop()
            yield task, task.work.function(task.work.request(task.number))


def run(*stages, executor=NewestFirst):
    Scheduler(executor(), Progress(False)).run(stages)


@given(st.lists(st.tuples(st.integers(3, 30), st.integers(0, 12)), min_size=2, max_size=4), st.randoms())
def test_every_task_runs_once_and_after_the_tiles_that_it_needs(sides_and_halos, random):
    log = []
    stages = []
    for number, (side, halo) in enumerate(sides_and_halos):
        source = random.choice(stages) if stages else None
        stages.append(Logged(str(number), log, side, source, halo))
    run(*random.sample(stages, len(stages)))
    assert sorted(log) == [(stage.name, tile) for stage in stages for tile in stage.tiles()]
    for stage in stages[1:]:
        for tile in stage.tiles():
            ((source, box),) = stage.needs(tile)
            needed = {(source.name, other) for other in source.grid.touching(box)}
            assert needed <= set(log[: log.index((stage.name, tile))])


def test_needs_are_no_barrier_but_after_is():
    log = []
    first = Logged("first", log)
    run(first, Logged("needs", log, source=first), Logged("after", log, after=[first]))
    names = [name for name, _ in log]
    assert names[:4] == ["first", "needs", "first", "needs"]
    assert "first" not in names[names.index("after") :]


def test_a_stage_with_several_phases_is_needed_only_once_it_has_ended():
    log = []
    repeated = Repeated("repeated", log)
    run(Logged("later", log, source=repeated), repeated)
    assert [name for name, _ in log] == 12 * ["repeated"] + 6 * ["later"]


def test_a_tile_may_need_others_of_its_own_stage():
    log = []
    stage = Logged("wavefront", log)
    stage.needs = lambda tile: [Need(stage, stage.grid.core(tile - 1))] if tile else []
    run(stage)
    assert [tile for _, tile in log] == list(range(6))


def test_a_result_may_add_tasks_to_its_phase():
    class Growing(Logged):
        def phases(self, storage):
            work = Work(self.task(storage), self.request, self.describe)
            yield Phase(work, [0], "growing", lambda tile, _: [tile + 2] if tile < 4 else [])

    log = []
    growing = Growing("growing", log)
    run(growing, Logged("after", log, side=30, after=[growing]))
    assert log == [("growing", 0), ("growing", 2), ("growing", 4), ("after", 0)]


def test_a_clean_up_is_run_but_holds_no_stage_back():
    class Tidy(Logged):
        def phases(self, storage):
            yield from super().phases(storage)
            remove = Work(lambda _: self.log.append("removed"), self.request, self.describe)
            yield Phase(remove, [0], is_clean_up=True)

    log = []
    tidy = Tidy("tidy", log, side=30)
    run(tidy, Logged("after", log, side=30, after=[tidy]), executor=SerialExecutor)
    assert log == [("tidy", 0), ("after", 0), "removed"]


def test_stages_that_can_never_run_are_an_error():
    one = Logged("one", [])
    other = Logged("other", [], source=one)
    with pytest.raises(ValueError, match="the stage one is needed, but is not in the list"):
        run(other)
    one.source = other
    with pytest.raises(ValueError, match="wait in a circle: one, other"):
        run(one, other)


def test_a_failure_names_its_stage_and_its_tile():
    stage = Logged("dividing", [])
    stage.task = lambda storage: lambda tile: 1 / (tile - 4)
    with pytest.raises(RunError, match=r"dividing, tile \(1, 1\) at rows 10-19, .* failed: ZeroDivision"):
        run(stage, executor=SerialExecutor)
