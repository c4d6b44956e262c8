"""The parts of Dask that we override or read, and that it does not promise to keep, are still there.

An override of a renamed method, or a setting under an old name, would be ignored in silence.
"""

import inspect

import dask
import distributed
import pytest
from distributed.worker_memory import WorkerMemoryManager

from tilestereo.runtime.dask.setup import CONFIG


def test_a_local_cluster_still_drops_workers_in_the_method_that_we_override():
    source = inspect.getsource(distributed.LocalCluster._update_worker_status)
    assert "lost-worker-timeout" in source
    assert "self._update_worker_status(" in inspect.getsource(distributed.deploy.Cluster)


def test_a_nanny_takes_the_class_of_its_worker_and_passes_arguments_on():
    parameters = inspect.signature(distributed.Nanny).parameters
    assert "worker_class" in parameters
    assert any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values())


def test_a_nanny_still_hears_of_its_workers_end_in_the_method_that_we_override():
    assert "on_exit=self._on_worker_exit_sync" in inspect.getsource(distributed.Nanny.instantiate)


def test_a_worker_knows_its_memory_limit():
    assert "self.memory_manager = WorkerMemoryManager(" in inspect.getsource(distributed.Worker.__init__)
    assert "self.memory_limit =" in inspect.getsource(WorkerMemoryManager.__init__)


@pytest.mark.parametrize("name", CONFIG)
def test_every_setting_that_we_change_exists(name):
    group, _, key = name.rpartition(".")
    table = dask.config.get(group, config=dask.config.merge(*dask.config.defaults))
    assert key in table or group.endswith("pre-spawn-environ")  # which takes any variable
