"""A host may run both the user's hook and the project's. With no call ids, burn would count each call twice."""

import os

from burnguard.hook.contract import Request
from burnguard.hook_scripts import IN_PROJECT, MARK

_MAX_BYTES = 2 << 20


def left_to_user_hook(request: Request, variable: str, user_file: str) -> bool:
    """Whether this is the project's hook, and the user's own gets the same call.

    The host sets `variable`. Without it, `burn doctor` or a person is trying this one hook alone.
    """
    if IN_PROJECT not in request.args or variable not in request.env or not os.path.isfile(user_file):
        return False
    try:
        with open(user_file, "rb") as file:
            return MARK.encode() in file.read(_MAX_BYTES)
    except OSError:
        return False
