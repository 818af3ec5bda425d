"""Pipelines that read a secret file and show none of its values, as `grep KEY .env | cut -d= -f1` does."""

import re
from collections.abc import Sequence

from burnguard.guards.shell import syntax

# These only choose lines, and pass them on.
_FILTERS = ("cat", "grep", "egrep", "rg", "sort", "uniq", "head", "tail")
# Steps, without their quotes. The first kind hides values only in a file of assignments.
_SHOWS_NAMES = (
    r"cut (?:-d ?= -f ?1|-f ?1 -d ?=)|awk -F ?= \{ ?print \$1 ?\}|sed (?:-E |-e )?s(.)=\.[*+]\$?\1[^&\\;]*\1g?"
)
_SHOWS_NO_TEXT = r"grep -[iEFvw]*[qc][iEFvw]* \S+|(?:wc|md5sum|shasum|sha\d+sum)(?: -\w+)?"


def hides_values(pipeline: Sequence[syntax.Command], path: str) -> bool:
    """`pipeline` begins with the command that reads the file."""
    hiding = rf"{_SHOWS_NAMES}|{_SHOWS_NO_TEXT}" if "env" in path.rpartition("/")[2] else _SHOWS_NO_TEXT
    for place, command in enumerate(pipeline):
        words = [re.sub(r"""['"]""", "", word.text) for word in command.words]
        if place and re.fullmatch(hiding, " ".join(words)[:200]):
            return True
        is_redirected = any(not operator.startswith("2") for operator, _ in command.redirections)
        if command.block or is_redirected or "".join(words[:1]) not in _FILTERS or {"-o", "--output"} & {*words}:
            return False
    return False
