"""Runs the commands and the code of a guide."""

import re
import shlex

from support.command import call
from support.paths import DOCS


def follow(guide):
    """Runs a guide's commands, and then its blocks of Python, and returns the names that those have set."""
    text = (DOCS / "guide" / f"{guide}.md").read_text()

    def blocks(language):
        return re.findall(rf"(?ms)^```{language}\n(.*?)^```", text)

    for line in "".join(blocks("sh")).splitlines():
        program, command, *arguments = shlex.split(line)
        assert program == "tilestereo"
        call(command, *arguments)
    names = {}
    for code in blocks("python"):
        exec(code, names)
    return names
