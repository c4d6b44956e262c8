"""Runs the named benchmarks and rewrites their sections of docs/reference/benchmarks.md."""

import argparse
import importlib
import re
import sys
import time
import warnings
from collections.abc import Callable

import scenes
import tilestereo
from benchmarks.report import DOCS, Machine, paragraphs, table, this_machine

PAGE = DOCS / "benchmarks.md"
# In the page's order. Each is a function that returns Markdown, in the module of `benchmarks` of its name,
# with "_" for "-".
SECTIONS = (
    "presets",
    "accuracy",
    "confidence",
    "seams",
    "real-scenes",
    "raw-cameras",
    "speed",
    "whole-processes",
    "start-up",
    "frames",
    "dry-run",
    "interfaces",
    "kernel",
    "survey",
    "scale",
    "empty-ground",
    "cluster",
    "frozen-worker",
    "object-storage",
    "gigapixel",
    "outputs",
    "batch",
    "family",
    "surface",
    "surface-models",
    "large-surface-models",
    "volumes",
    "inference",
    "energy",
)
# For the functions that are not in a module of their own name.
_OTHER_MODULES = {
    "cluster": "cluster.busy",
    "frozen-worker": "cluster.frozen",
    "gigapixel": "scale",
    "whole-processes": "speed",
    "surface-models": "dsm.accuracy",
    "large-surface-models": "dsm.scale",
}
_NEED_NO_DATA = {
    "frames",
    "dry-run",
    "speed",
    "whole-processes",
    "kernel",
    "scale",
    "empty-ground",
    "frozen-worker",
    "cluster",
    "object-storage",
    "gigapixel",
    "outputs",
    "volumes",
    "large-surface-models",
}
_MACHINE = "machine"  # the first section, whose table says what each of the others ran on


def _benchmark(name: str) -> Callable[[], str]:
    """Imports and returns the function that measures a section."""
    identifier = name.replace("-", "_")
    module = importlib.import_module(f"benchmarks.{_OTHER_MODULES.get(name, identifier)}")
    function: Callable[[], str] = getattr(module, identifier)
    return function


def _title(name: str) -> str:
    """Returns a section's title, such as "Real scenes" for "real-scenes"."""
    return name.replace("-", " ").capitalize()


def _name(title: str) -> str:
    """Returns the name of the section that has this title."""
    return title.replace(" ", "-").lower()


def _section_name(section: str) -> str:
    """Returns the name of a section, from its heading."""
    return _name(section.splitlines()[0].removeprefix("## "))


def _section(name: str, body: str) -> str:
    """Returns a section with its heading."""
    return paragraphs(f"## {_title(name)}", body, "")


def _read_machines(section: str) -> dict[str, Machine]:
    """Returns the machine of each benchmark, from what `_machine_section` has written."""
    machines = {}
    rows = re.findall(r"(?m)^\| (.+) \| (.+) \| (.+) \|$", section)[1:]  # without the header
    for processor, software, titles in rows:
        for title in titles.split(", "):
            machines[_name(title)] = Machine(processor, software)
    return machines


def _machine_section(machines: dict[str, Machine]) -> str:
    """Returns the section that lists each machine once, with the benchmarks that ran on it."""
    titles: dict[Machine, list[str]] = {}
    for name, machine in machines.items():
        titles.setdefault(machine, []).append(_title(name))
    rows = [[*machine, ", ".join(on_it)] for machine, on_it in titles.items()]
    return _section(_MACHINE, table(["processor", "software", "sections"], rows))


def _write_section(name: str, section: str, machine: Machine) -> None:
    """Puts a section into the page, in place of any with its name. Sections not in SECTIONS go last."""
    preface, *old_sections = re.split(r"(?m)^(?=## )", PAGE.read_text() + "\n")
    sections = {_section_name(old): old for old in old_sections}
    machines = _read_machines(sections.pop(_MACHINE, ""))
    sections[name] = section
    machines[name] = machine
    order = [listed for listed in SECTIONS if listed in sections]
    order += [other for other in sections if other not in SECTIONS]
    machine_section = _machine_section({key: machines[key] for key in order if key in machines})
    page = "".join([preface, machine_section, *(sections[key] for key in order)])
    PAGE.write_text(page.rstrip() + "\n")


def main() -> None:
    """Runs the benchmarks that the command line names, and prints and writes each section when it is done."""
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="+", choices=SECTIONS)
    names = parser.parse_args().names
    needs_data = any(name not in _NEED_NO_DATA for name in names)
    if needs_data and not scenes.DATA.is_dir():
        parser.error(
            f"the data sets are not in {scenes.DATA}: set TILESTEREO_DATA (see docs/design/development.md)"
        )
    warnings.simplefilter("ignore", tilestereo.TilestereoWarning)
    # All are imported first, so that a missing package shows before any time is spent.
    benchmarks = {name: _benchmark(name) for name in names}
    for name, benchmark in benchmarks.items():
        started = time.monotonic()
        section = _section(name, benchmark())
        print(section, flush=True)
        print(f"{name} took {time.monotonic() - started:.0f} s", file=sys.stderr)
        _write_section(name, section, this_machine())


if __name__ == "__main__":
    main()
