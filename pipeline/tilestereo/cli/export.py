from pathlib import Path

import click

from tilestereo.cli.common import PATH


@click.command(short_help="Write a store's disparity as a .tif or .pfm file.")
@click.argument("store", type=PATH)
@click.argument("file", type=PATH)
@click.option("--overwrite", is_flag=True, help="Replace an existing file.")
def export(store: Path, file: Path, overwrite: bool) -> None:
    """Write the disparity in STORE to FILE, as float32: .tif (NaN for no data) or .pfm (inf)."""
    from tilestereo.outputs.export import export

    export(store, file, overwrite)
