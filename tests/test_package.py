"""What the package declares, and what importing and calling it does to a program."""

import ast
import re
import subprocess
import sys
import tomllib
import warnings
from concurrent.futures import ThreadPoolExecutor
from importlib import metadata

import imageio.v3 as iio
import pytest
from packaging.requirements import Requirement
from packaging.utils import canonicalize_name

import tilestereo
from support.command import call
from support.pairs import plane
from support.paths import ROOT
from support.volumes import random_costs

PROJECT = tomllib.loads((ROOT / "pyproject.toml").read_text())["project"]


def imported_packages():
    """Returns the top-level name of everything that the source imports."""
    modules = set()
    for file in (ROOT / "pipeline").rglob("*.py"):
        for node in ast.walk(ast.parse(file.read_bytes())):
            if isinstance(node, ast.Import):
                modules.update(alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                modules.add(node.module)
    return {module.partition(".")[0] for module in modules} - set(sys.stdlib_module_names) - {"tilestereo"}


def test_everything_that_is_imported_is_declared():
    extras = PROJECT["optional-dependencies"]
    requirements = [
        *PROJECT["dependencies"],
        *(
            line
            for name in ("az", "cameras", "gs", "laz", "slurm", "train", "xarray")
            for line in extras[name]
        ),
    ]
    declared = {canonicalize_name(Requirement(text).name) for text in requirements}
    providers = metadata.packages_distributions()
    undeclared = [
        package
        for package in imported_packages()
        if declared.isdisjoint(map(canonicalize_name, providers.get(package, [package])))
    ]
    assert undeclared == []


def test_numba_is_held_to_the_minor_version_that_the_tests_run_on():
    (numba,) = (each for each in map(Requirement, PROJECT["dependencies"]) if each.name == "numba")
    major, minor = map(int, re.findall(r"\d+", metadata.version("numba"))[:2])
    assert f"{major}.{minor}.9" in numba.specifier
    assert f"{major}.{minor + 1}.0" not in numba.specifier


@pytest.mark.slow
def test_a_bare_import_lists_and_has_the_public_names_but_loads_no_library():
    code = """
import sys, tilestereo
assert {"match", "Result", "Flag", "graphs", "mrf", "__version__"} <= set(dir(tilestereo))
assert "numpy" not in sys.modules
print(tilestereo.__version__, tilestereo.graphs.max_sum.__name__, tilestereo.mrf.solve.__name__)
assert all(hasattr(tilestereo, name) for name in dir(tilestereo))
"""
    printed = subprocess.check_output([sys.executable, "-c", code], text=True)
    assert printed.split() == [PROJECT["version"], "max_sum", "solve"]


def test_calls_leave_no_warning_filter_behind_also_side_by_side(tmp_path):
    files = tmp_path / "left.png", tmp_path / "right.png"
    for file, view in zip(files, plane(60, 90, 3), strict=True):
        iio.imwrite(file, view)

    def use(name):
        tilestereo.match(*files, tmp_path / f"{name}.zarr", (0, 7))
        tilestereo.mrf.solve(random_costs((9, 9, 3)), [5], store=tmp_path / f"{name}-labels.zarr")

    # Libraries add filters of their own when they are first imported.
    with warnings.catch_warnings():
        use("first")
        call("export", tmp_path / "first.zarr", tmp_path / "first.tif")
    before = list(warnings.filters)
    with ThreadPoolExecutor() as threads:
        list(threads.map(use, range(4)))
    call("export", tmp_path / "first.zarr", tmp_path / "again.tif")
    assert warnings.filters == before
