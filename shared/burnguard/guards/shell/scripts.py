"""Read a shell script on the disk, if nobody may have looked at it yet: it is new, or has changed since HEAD."""

import os
import re

from burnguard.guards import project
from burnguard.guards.placeholders import UNKNOWN
from burnguard.guards.shell.limits import MAX_CHARACTERS
from burnguard.guards.shell.walker import ProgramCall, Reader
from burnguard.guards.shell.words import Scope
from burnguard.guards.workspace import Workspace, read_text, within

_INSTALLED = r"/(?:node_modules|site-packages|\.?venv|\.tox|vendor/bin|\.git)/|/bin/activate$"
_SHELL_LINE = rb"(?:\xef\xbb\xbf)?#![^\n]*\b(?:ba|da|z|k|a)?sh\b"


def run(call: ProgramCall, word: str, scope: Scope, *, by_shell: bool, read: Reader | None = None) -> str:
    """Without `by_shell` the file is run as a program, and may be anything. Without `read` it is Bash."""
    workspace, walker = call.review.workspace, call.walker
    path = workspace.real(call.path(word))
    if path in walker.running_scripts or not _is_users_own(workspace, path) or not _is_script(path, by_shell):
        return UNKNOWN
    text = read_text(path)
    if not text or project.is_committed(path):
        return UNKNOWN
    scope.variables["BASH_SOURCE"] = word
    walker.running_scripts.append(path)
    try:
        return walker.run_leniently(text, scope, call.stdin, read)
    finally:
        walker.running_scripts.pop()


def _is_users_own(workspace: Workspace, path: str) -> bool:
    """Not what a package manager has installed, nor what lies in the system or a hidden folder of the home."""
    if top := workspace.checkout_of(path):
        return not re.search(_INSTALLED, path[len(top) :])
    is_in_home = within(path, workspace.home) and "/." not in path[len(workspace.home) :]
    return (is_in_home or workspace.is_scratch(path)) and not re.search(_INSTALLED, path)


def _is_script(path: str, by_shell: bool) -> bool:
    try:
        if not os.path.isfile(path) or os.path.getsize(path) > MAX_CHARACTERS:
            return False
        with open(path, "rb") as file:
            start = file.read(200)
    except OSError:
        return False
    if start.startswith(b"#!") and not by_shell:
        return re.match(_SHELL_LINE, start) is not None
    return b"\0" not in start
