"""What an interrupted command says."""

from unittest import mock

import pytest

from support.command import call
from tilestereo import cli


@pytest.mark.parametrize("name", cli.tilestereo.commands)
def test_only_a_command_that_resumes_promises_to(name):
    with mock.patch.object(cli.tilestereo.commands[name], "make_context", side_effect=KeyboardInterrupt):
        said = call(name, status=1).stderr
    assert "tilestereo: interrupted" in said
    assert ("goes on" in said) == (name in ("match", "dsm", "batch", "train"))
