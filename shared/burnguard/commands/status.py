import os
import sys
import time
from contextlib import suppress
from typing import TYPE_CHECKING

import click

from burnguard import hosts
from burnguard.breaker.limits.period_budget import folders_to_track
from burnguard.commands._common import console, json_option, print_json
from burnguard.errors import BurnError
from burnguard.gateway import Gateway
from burnguard.guards.project import checkout
from burnguard.reports.status import Status, status, what_blocks
from burnguard.store.holds import Holds
from burnguard.text import plain

if TYPE_CHECKING:
    from rich.console import RenderableType

REFRESH_SECONDS = 1


@click.command()
@click.argument("session", default="")
@click.option("--all", "everything", is_flag=True, help="Show every session, however old.")
@click.option("--watch", is_flag=True, help="Keep it up to date, until Ctrl-C.")
@click.option("--check", is_flag=True, help="For scripts: exit 1, with the reason, if work here would be refused.")
@json_option
def command(session: str, everything: bool, watch: bool, check: bool, as_json: bool) -> None:
    """Show the mode, the sessions against their limits, and what burn can see of each host.

    SESSION is an id or a unique prefix. It shows that session with every limit. `--check` asks about that session,
    or else about a new one in this folder.
    """
    if check:
        if everything or watch:
            raise click.UsageError("--check goes with neither --all nor --watch")
        raise SystemExit(_check(Gateway(), session, as_json))
    if watch and (as_json or not sys.stdout.isatty()):
        raise BurnError("--watch draws on a terminal; from a program, call `burn status --json` again and again")
    gateway = Gateway()
    if Holds(gateway.home).names():
        from burnguard.gateway import holds  # It loads the guards.

        holds.tidy(gateway)
    _import_history(gateway)
    if watch:
        _watch(gateway, everything, session)
    elif as_json:
        print_json(_status(gateway, True, session, checkout(os.getcwd())))
    else:
        show(gateway, everything, session)


def show(gateway: Gateway, everything: bool = False, only: str = "") -> None:
    console().print(_picture(gateway, everything, only))


def _import_history(gateway: Gateway) -> None:
    """The budgets then show what `burn usage` does."""
    if folders_to_track(gateway.policy(checkout(os.getcwd()))):
        from burnguard.commands._history import progress_bar, warn
        from burnguard.gateway.history import is_recent_and_costly
        from burnguard.history_import import import_history

        if is_recent_and_costly(gateway.home, gateway.policy()):
            return
        with progress_bar() as progress:
            warnings = import_history(gateway, progress=progress)
        warn(warnings)


def _check(gateway: Gateway, session: str, as_json: bool) -> int:
    from burnguard.reports.admission import check

    _import_history(gateway)
    found = check(gateway, session)
    if as_json:
        print_json(found)
    elif found.refused:
        for reason in found.reasons:
            click.echo(f"burn {reason}.", err=True)
        click.echo(plain(f"To go on, run this yourself: {found.resume}"), err=True)
    return int(found.refused)


def _watch(gateway: Gateway, everything: bool, only: str) -> None:
    from rich.console import Group
    from rich.live import Live
    from rich.text import Text

    picture = _picture(gateway, everything, only)  # An error belongs on the ordinary screen.
    with suppress(KeyboardInterrupt), Live(console=console(), screen=True, auto_refresh=False) as live:
        while True:
            live.update(Group(Text(f"{time.strftime('%X')}  Ctrl-C leaves", "dim"), picture), refresh=True)
            time.sleep(REFRESH_SECONDS)
            picture = _picture(gateway, everything, only)


def _picture(gateway: Gateway, everything: bool, only: str) -> "RenderableType":
    from burnguard.commands._status_view import view

    root = checkout(os.getcwd())
    return view(_status(gateway, everything, only, root), what_blocks(gateway.policy(root)), detail=bool(only))


def _status(gateway: Gateway, everything: bool, only: str, root: str) -> Status:
    report = status(gateway, everything, only, root)
    for host in hosts.manifests():
        if host.asks_for_trust and os.path.isdir(host.folder(os.environ)):
            from burnguard.setup import wiring
            from burnguard.setup.wiring.contract import Scope

            report.warnings += wiring.load(host.name).warnings(Scope.here(), gateway.home)
    return report
