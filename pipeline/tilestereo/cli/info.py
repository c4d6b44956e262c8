"""`tilestereo info`: a store's state, inputs and settings, and the record of its run."""

import click

from tilestereo.cli.common import LOCATION, json_option, show
from tilestereo.storage.paths import Location


@click.command(short_help="Show a store's settings and the record of its run.")
@click.argument("store", type=LOCATION)
@json_option
def info(store: Location, as_json: bool) -> None:
    """Show whether STORE is complete, its inputs and settings, and the record of its run.

    For a surface model it also shows the grid, and what the heights are above.
    """
    from tilestereo.outputs.info import info

    values = info(store)
    if not as_json:
        for pair in values.get("pairs", []):
            match = pair.pop("match", {})  # each would fill a screen
            pair |= {name: value for name, value in match.items() if name == "matcher"}
    show(values, as_json)
