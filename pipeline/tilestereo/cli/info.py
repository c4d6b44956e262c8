from pathlib import Path

import click

from tilestereo.cli.common import PATH, json_option, show


@click.command(short_help="Show a store's settings and the record of its run.")
@click.argument("store", type=PATH)
@json_option
def info(store: Path, as_json: bool) -> None:
    """Show whether STORE is complete, its inputs and settings, and the record of its run."""
    from tilestereo.outputs.info import info

    show(info(store), as_json)
