"""The command line, with one module a command.

Each command imports its work only when it runs, so that `--help` is quick. click shows a command's docstring
as its help text.
"""

import os
import signal
import sys
from typing import NoReturn

import click

from tilestereo import cancellation
from tilestereo.cli.batch import batch
from tilestereo.cli.dsm import dsm
from tilestereo.cli.evaluate import evaluate
from tilestereo.cli.export import export
from tilestereo.cli.infer import infer
from tilestereo.cli.info import info
from tilestereo.cli.match import match
from tilestereo.cli.report import report
from tilestereo.cli.train import train
from tilestereo.errors import InputError, RunError
from tilestereo.python_calls import as_command
from tilestereo.runtime import startup
from tilestereo.signed_urls import without_queries

_RESUMING = (match, dsm, batch, train)  # the commands that keep what they have done


@click.group(
    commands=[match, dsm, batch, export, evaluate, info, report, train, infer],
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.version_option(package_name="tilestereo")
def tilestereo() -> None:
    """Dense stereo on images of any size, and surface models from satellite images.

    Exit status: 0 done, 1 the run failed, 2 bad usage or input.
    """


def _fail(message: object, status: int) -> NoReturn:
    """Prints `message` on standard error, and exits with `status`."""
    click.echo(without_queries(f"tilestereo: {message}"), err=True)
    if cancellation.abandoned:  # Python would wait for their threads, perhaps for ever
        os._exit(status)
    sys.exit(status)


def run(command: click.Command, name: str, resumes: bool = False) -> None:
    """Runs `command` as the program `name`, and turns each expected error into one line and an exit status.

    The status is 2 for bad usage or input, and 1 for a run that failed or was interrupted. If the
    command `resumes`, whoever interrupts it is told so.
    """
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that it cleans up as Ctrl-C does
    startup.start_quickly()
    startup.exit_quickly()
    try:
        with startup.without(startup.BOTO3), as_command():
            command(prog_name=name, standalone_mode=False)
    except click.exceptions.NoArgsIsHelpError as error:
        error.show()
        sys.exit(2)
    except click.ClickException as error:
        _fail(error.format_message(), 2)
    except InputError as error:
        _fail(error, 2)
    except (RunError, OSError) as error:
        _fail(error, 1)
    except click.Abort:
        _fail("interrupted; the same command goes on where this one stopped" if resumes else "interrupted", 1)


def main() -> None:
    """Runs the program `tilestereo`."""
    resumes = any(sys.argv[1:2] == [command.name] for command in _RESUMING)
    run(tilestereo, "tilestereo", resumes)
