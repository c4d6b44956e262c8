"""What this machine lets a run use."""

import pytest

from tilestereo.runtime.machine import usable_cores, usable_memory


def cgroups(folder, membership, files):
    """Writes a process's membership and the files of its cgroups, and returns where both are."""
    for name, text in {"membership": membership, **files}.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_text(text)
    return folder / "membership", folder


@pytest.mark.parametrize(
    ("membership", "files"),
    [
        ("0::/slurm/job/step\n", {"slurm/job/memory.max": "123456789", "slurm/job/step/memory.max": "max"}),
        ("5:cpu:/\n4:memory:/job\n", {"memory/job/memory.limit_in_bytes": "123456789\n"}),
        ("0::/\n", {"memory.max": "123456789\n"}),
    ],
)
def test_cgroup_limits_count(membership, files, tmp_path):
    assert usable_memory(*cgroups(tmp_path, membership, files)) == 123456789


@pytest.mark.parametrize(
    ("membership", "files", "cores"),
    [
        ("0::/job/step\n", {"job/cpu.max": "250000 100000\n", "job/step/cpu.max": "max 100000\n"}, 3),
        (
            "3:cpu,cpuacct:/\n",
            {"cpu,cpuacct/cpu.cfs_quota_us": "500", "cpu,cpuacct/cpu.cfs_period_us": "1000"},
            1,
        ),
        ("3:cpu:/\n", {"cpu/cpu.cfs_quota_us": "-1\n", "cpu/cpu.cfs_period_us": "100000\n"}, 8),
        ("0::/\n", {"cpu.max": "1600000 100000\n"}, 8),
    ],
)
def test_a_quota_limits_the_cores(membership, files, cores, tmp_path, monkeypatch):
    monkeypatch.setattr("os.sched_getaffinity", lambda _: range(8))
    assert usable_cores(*cgroups(tmp_path, membership, files)) == cores
