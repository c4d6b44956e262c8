"""`tilestereo report`: one HTML page about a store or a batch."""

from pathlib import Path
from typing import Any

import click

from tilestereo.cli.common import LOCATION, PATH, divisor_option, say, scoring_options
from tilestereo.errors import InputError
from tilestereo.storage.paths import Location


@click.command(short_help="Write one HTML page about a store or a batch.")
@click.argument("store", type=LOCATION)
@click.argument("file", type=PATH, metavar="FILE.html")
@click.option("--truth", type=LOCATION, metavar="FILE", help="Ground truth, for scores and the error.")
@click.option("--mask", type=LOCATION, metavar="FILE", help="Score only where this image is white.")
@divisor_option
@scoring_options
@click.option(
    "--left", type=LOCATION, metavar="IMAGE", help="The picture to show. Default: the matched image."
)
@click.option("--overwrite", is_flag=True, help="Replace an existing file.")
def report(
    store: Location,
    file: Path,
    truth: Location | None,
    mask: Location | None,
    divisor: float | None,
    left: Location | None,
    overwrite: bool,
    **how_to_score: Any,
) -> None:
    """Write a self-contained page about STORE, which may also be the folder of a batch.

    Of a match it shows the left image, disparity, confidence and flags, and the pending tiles by round. Of a
    surface model it shows a hillshade, every layer, and the pairs. With truth it adds the error and scores.
    """
    from tilestereo.api import diagnostics, dsm
    from tilestereo.batches.report import report_batch
    from tilestereo.batches.site_report import report_sites
    from tilestereo.datasets.manifest import Manifest, Truth
    from tilestereo.outputs.evaluate import check_divisor
    from tilestereo.outputs.heights.comparison import Scoring
    from tilestereo.outputs.reader import is_surface_model
    from tilestereo.outputs.report.store import report_store
    from tilestereo.outputs.target import check_target

    if file.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"cannot write a report to {file}: the suffix must be .html")
    check_target(file, overwrite)
    options = {"--truth": truth, "--mask": mask, "--divisor": divisor, "--left": left}
    given = [name for name, value in options.items() if value is not None]
    scoring = Scoring(**how_to_score)
    given += scoring.given_options()
    manifest = Manifest(store)
    if manifest.header() is not None:
        if given:
            raise InputError(
                f"{given[0]} is for one store, but {store} is a batch, which knows its own files"
            )
        omissions = (report_sites if manifest.kind() == "site" else report_batch)(manifest, file)
    else:
        for name in ("--mask", "--divisor", *scoring.given_options()):
            if name in given and truth is None:
                raise InputError(f"{name} needs --truth")
        check_divisor(divisor)
        mask_file = None if mask is None else str(mask)
        ground_truth = None if truth is None else Truth(str(truth), mask_file, divisor)
        warnings_of = dsm.warnings_of if is_surface_model(store) else diagnostics.warnings_of
        omissions = report_store(store, file, left, ground_truth, warnings_of, scoring)
    say(f"wrote {file}")
    for omission in omissions:
        say(f"warning: {omission}")
