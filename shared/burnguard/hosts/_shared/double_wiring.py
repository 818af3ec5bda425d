"""A host with no call ids runs both the user's hook and the project's, and nothing shows that they got one call."""

import os
from pathlib import Path

from burnguard.hook.contract import Request

IN_PROJECT = "project"  # An argument of the project's hook.


def left_to_user_hook(request: Request, variable: str, user_file: str) -> bool:
    """The host sets `variable`. Without it, `burn doctor` or a person is trying this one hook alone."""
    if IN_PROJECT not in request.args or variable not in request.env:
        return False
    from burnguard.setup.wiring import command, reading

    return command.MARK in reading.glance(Path(os.path.expanduser(user_file)))
