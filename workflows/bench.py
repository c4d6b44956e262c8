"""Runs the named benchmarks and rewrites their sections of docs/benchmarks.md."""

import argparse
import importlib
import re
import sys
import time
import warnings

import scenes
import tilestereo
from benchmarks.report import DOCS, machine

PAGE = DOCS / "benchmarks.md"
# In the page's order. Each is a function in the module of its name.
SECTIONS = (
    *("presets", "accuracy", "confidence", "seams", "speed", "kernel", "survey"),
    *("scale", "driver", "gigapixel", "outputs", "batch", "family", "surface", "inference", "energy"),
)
_ELSEWHERE = {"gigapixel": "scale"}
_NEED_NO_DATA = {"speed", "kernel", "scale", "driver", "gigapixel", "outputs"}


def _rewrite(section: str) -> None:
    preface, *parts = re.split(r"(?m)^(?=## )", PAGE.read_text() + "\n")
    by_name = {part.split()[1].lower(): part for part in [*parts, section]}
    ordered = sorted(by_name, key=[*SECTIONS, *by_name].index)
    PAGE.write_text("".join([preface, *map(by_name.__getitem__, ordered)]).rstrip() + "\n")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("names", nargs="+", choices=SECTIONS)
    names = parser.parse_args().names
    if set(names) - _NEED_NO_DATA and not scenes.DATA.is_dir():
        parser.error(f"the data sets are not in {scenes.DATA}: set TILESTEREO_DATA (see docs/development.md)")
    warnings.simplefilter("ignore", tilestereo.TilestereoWarning)
    modules = {name: importlib.import_module(f"benchmarks.{_ELSEWHERE.get(name, name)}") for name in names}
    for name, module in modules.items():
        started = time.monotonic()
        section = f"## {name.capitalize()}\n\n{getattr(module, name)()}\n\n{machine()}\n\n"
        print(section, flush=True)
        print(f"{name} took {time.monotonic() - started:.0f} s", file=sys.stderr)
        _rewrite(section)


if __name__ == "__main__":
    main()
