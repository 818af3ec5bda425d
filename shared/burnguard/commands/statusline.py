import os
import sys

import click

from burnguard.commands._common import json_option, print_json
from burnguard.hook.contract import Request
from burnguard.hook.statusline import figures
from burnguard.reports.statusline import line


@click.command()
@click.argument("session", default="")
@json_option
def command(session: str, as_json: bool) -> None:
    """Print one line: pace, context, today's rewrites, the nearest limit and any forecast.

    It reads a host's status JSON on stdin; `burn init --statusline` wires that. With a SESSION, as for `burn why`, it
    is a line for a host that has none of its own, to be shown in a tmux bar for example.
    """
    payload = b"" if session or sys.stdin.isatty() else sys.stdin.buffer.read()
    found = figures(Request.of(payload, os.environ, os.getcwd()), session)
    print_json(found) if as_json else click.echo(line(found, colour=not os.environ.get("NO_COLOR")))
