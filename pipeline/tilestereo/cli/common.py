"""What the commands share: the types of their paths, some options, and printing."""

import json
from collections.abc import Callable, Mapping
from typing import Any

import click

from tilestereo.storage.paths import local_path, location

_DECIMALS = 3  # of a float in a result that is printed as text

PATH = click.types.FuncParamType(local_path)  # a local path only
LOCATION = click.types.FuncParamType(location)  # a path, or a URL

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
divisor_option = click.option(
    "--divisor",
    type=float,
    metavar="N",
    help="What the truth holds for one pixel. Default: by its own scale, or else 256 for a 16-bit PNG "
    "and 1 for floats.",
)


def scoring_options(command: Callable[..., None]) -> Callable[..., None]:
    """Adds the options that say how a surface model is scored, named as the fields of `Scoring`."""
    options = [
        click.option(
            "--border",
            type=float,
            default=0,
            metavar="M",
            help="Leave out this many metres of the reference's edge.",
        ),
        click.option(
            "--register/--no-register",
            default=True,
            help="Whether to shift a surface model onto the reference first, by up to 20 m. Default: yes.",
        ),
        click.option(
            "--whole-reference",
            is_flag=True,
            help="Count the reference beyond the model's grid too, as holes.",
        ),
    ]
    for option in reversed(options):
        command = option(command)
    return command


def say(message: str) -> None:
    """Prints a line on standard error, which leaves standard output to a command's result."""
    click.echo(message, err=True)


def warn(message: str) -> None:
    """Prints a warning on standard error."""
    say(f"warning: {message}")


def show(values: Mapping[str, Any], as_json: bool) -> None:
    """Prints a command's result on standard output, as JSON or as indented lines of `name: value`."""
    if as_json:
        click.echo(json.dumps(values, indent=2))
    else:
        _show_as_text(values, indent="")


def _show_as_text(values: Mapping[str, Any], indent: str) -> None:
    """Prints a line for each value, with floats rounded, mappings indented, and lists of them numbered."""
    for name, value in values.items():
        if value and isinstance(value, list) and isinstance(value[0], Mapping):
            value = {str(number): item for number, item in enumerate(value, 1)}
        if isinstance(value, Mapping):
            click.echo(f"{indent}{name}:")
            _show_as_text(value, indent + "  ")
        elif isinstance(value, str):
            click.echo(f"{indent}{name}: {value}")
        else:
            rounded = round(value, _DECIMALS) if isinstance(value, float) else value
            click.echo(f"{indent}{name}: {json.dumps(rounded)}")
