"""A host may run the administrator's hook, the user's and the project's.

With no call ids, burn would count each call several times, so only the first of these that is wired handles it.
"""

import os

from burnguard.hook.contract import Request
from burnguard.hook_scripts import IN_PROJECT, IN_SYSTEM, MARK

_MAX_BYTES = 2 << 20


def left_to_another_hook(request: Request, variable: str, user_file: str, *system_files: str) -> bool:
    """Whether another of burn's hooks gets the same call, and is the one to handle it.

    The host sets `variable`. Without it, `burn doctor` or a person is trying this one hook alone.
    """
    if IN_SYSTEM in request.args or variable not in request.env:
        return False
    # The last argument in a command of the administrator's. One pasted there from a user's settings lacks it.
    ending = f" {IN_SYSTEM}; exit" if os.name == "nt" else f' {IN_SYSTEM}"'
    if any(_holds(path, ending) and _is_roots_alone(path) for path in system_files):
        return True
    return IN_PROJECT in request.args and _holds(user_file, MARK)


def _holds(path: str, text: str) -> bool:
    if not os.path.isfile(path):
        return False
    try:
        with open(path, "rb") as file:
            return MARK.encode() in (content := file.read(_MAX_BYTES)) and text.encode() in content
    except OSError:
        return False


def _is_roots_alone(path: str) -> bool:
    """A host may ignore any other."""
    facts = os.stat(path)
    return os.name == "nt" or not (facts.st_uid or facts.st_mode & 0o022)
