"""`tilestereo.report`, and the work of the command."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from tilestereo.api import diagnostics, dsm
from tilestereo.api.outputs import call_placement, open_source, optional_location
from tilestereo.datasets.manifest import Manifest, Truth
from tilestereo.errors import InputError
from tilestereo.outputs.evaluate import Evaluation
from tilestereo.outputs.heights.comparison import Scoring
from tilestereo.outputs.report.batch import report_batch
from tilestereo.outputs.report.sites import report_sites
from tilestereo.outputs.report.store import report_store
from tilestereo.outputs.target import check_target
from tilestereo.python_calls import python_call, warn
from tilestereo.runtime.call import StorePath, store_location
from tilestereo.storage.paths import Location

if TYPE_CHECKING:
    from tilestereo.runtime.dask.executor import Client


def report_to(
    source: Any, file: Location, left: Location | None, overwrite: bool, evaluation: Evaluation
) -> None:
    """Writes the page about a result, a store or a batch, and warns of each picture that it lacks."""
    if file.suffix.lower() not in (".html", ".htm"):
        raise InputError(f"cannot write a report to {file}: the suffix must be .html")
    check_target(file, overwrite)
    options = {
        "--truth": evaluation.truth,
        "--mask": evaluation.mask,
        "--divisor": evaluation.divisor,
        "--left": left,
    }
    given = [
        name for name, value in options.items() if value is not None
    ] + evaluation.scoring.given_options()
    opened = open_source(source)
    placement = evaluation.placement
    if isinstance(opened, Manifest):
        if given:
            raise InputError(
                f"{given[0]} is for one store, but {opened.folder} is a batch, which knows its own files"
            )
        omissions = (report_sites if opened.kind() == "site" else report_batch)(opened, file, placement)
    else:
        if not opened.portable:
            raise InputError(
                "a report is made from a store, but this result is in memory: give its run a store"
            )
        truth = None
        if evaluation.truth is not None:
            truth = Truth(str(evaluation.truth), evaluation.mask and str(evaluation.mask), evaluation.divisor)
        elif needing := [name for name in given if name != "--left"]:
            raise InputError(f"{needing[0]} needs --truth")
        warnings_of = dsm.warnings_of if opened.is_surface_model else diagnostics.warnings_of
        omissions = report_store(opened, file, left, truth, warnings_of, evaluation.scoring, placement)
    placement.progress.say(f"wrote {file}")
    for omission in omissions:
        evaluation.warn(omission)


@python_call
def report(
    source: Any,
    file: StorePath,
    truth: StorePath | None = None,
    mask: StorePath | None = None,
    *,
    divisor: float | None = None,
    border: float = 0,
    register: bool = True,
    whole_reference: bool = False,
    left: StorePath | None = None,
    overwrite: bool = False,
    workers: int | None = None,
    settings: Mapping[str, Any] | None = None,
    client: "Client | None" = None,
    progress: bool = False,
) -> None:
    """Writes one self-contained HTML page about a match, a surface model or a batch.

    Args:
        source: a result that has a store, or the path or URL of a store or of a batch's folder.
        file: a path or an s3:// URL that ends in .html.
        truth, mask: files as for `evaluate`, which add the scores and a picture of the error.
        divisor, border, register, whole_reference: as for `evaluate`.
        left: the picture to show for a match, in place of the image that was matched.
        overwrite: whether an existing file may be replaced.
        workers: local worker processes. With one, the default, the calling thread does the work.
        settings: those for workers and clusters, such as "memory".
        client: a running Dask cluster to use instead, whose workers see the store and the files.
        progress: whether to report on stderr.

    Raises:
        InputError: bad input, or a store that is unfinished or damaged; nothing was changed.
        RunError: the file could not be written.
    """
    evaluation = Evaluation(
        optional_location(truth, "truth"),
        optional_location(mask, "mask"),
        divisor,
        Scoring(border, register, whole_reference),
        placement=call_placement(workers, settings, client, progress),
        warn=warn,
    )
    report_to(source, store_location(file, "file"), optional_location(left, "left"), overwrite, evaluation)
