import os

import click

from burnguard.commands._common import console, json_option, print_json
from burnguard.gateway import Gateway
from burnguard.guards.project import checkout
from burnguard.reports.status import status, what_blocks

SHOWN = 10


@click.command()
@click.argument("session", default="")
@click.option("--all", "everything", is_flag=True, help=f"Show every session, not the latest {SHOWN}.")
@json_option
def command(session: str, everything: bool, as_json: bool) -> None:
    """Show the mode, the sessions against their limits, and what burn can see of each host.

    SESSION is an id or a unique prefix. It shows that session with every limit.
    """
    if as_json:
        print_json(status(Gateway(), only=session, root=checkout(os.getcwd())))
    else:
        show(Gateway(), None if everything else SHOWN, session)


def show(gateway: Gateway, limit: int | None = SHOWN, only: str = "") -> None:
    from burnguard.commands._status_view import view

    root = checkout(os.getcwd())
    console().print(view(status(gateway, limit, only, root), what_blocks(gateway.policy(root)), detail=bool(only)))
