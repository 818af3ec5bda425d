import sys
from contextlib import suppress

import click

from burnguard.commands import _status
from burnguard.commands._common import json_option, print_json
from burnguard.errors import BurnError
from burnguard.gateway import Gateway, leases
from burnguard.text import plain


@click.command()
@click.argument("session", default="")
@click.option("--all", "everything", is_flag=True, help="Show every session, however old.")
@click.option("--watch", is_flag=True, help="Keep it up to date, with the pace and your plan, until Ctrl-C.")
@click.option("--check", is_flag=True, help="For scripts: exit 1, with the reason, if work here would be refused.")
@json_option
def command(session: str, everything: bool, watch: bool, check: bool, as_json: bool) -> None:
    """Show what has been spent against each cap, and how each session stands.

    SESSION is an id or a unique prefix. It shows that session with every limit. `--check` asks about that session,
    or else about a new one in this folder.
    """
    if check:
        if everything or watch:
            raise click.UsageError("--check goes with neither --all nor --watch")
        raise SystemExit(_check(Gateway(), session, as_json))
    if not watch:
        _status.run(session, everything=everything, as_json=as_json)
    elif as_json or not sys.stdout.isatty():
        raise BurnError("--watch draws on a terminal; from a program, call `burn status --json` again and again")
    else:
        from burnguard.commands import _status_watch

        _status_watch.watch(Gateway(), everything, session)


def _check(gateway: Gateway, session: str, as_json: bool) -> int:
    from burnguard.reports.admission import check

    _status.count_history(gateway)
    if leases.database_of(gateway.user_policy()[0]):
        from burnguard.team import sync

        with suppress(BurnError):  # An idle machine knows neither what the others have spent nor of a changed cap.
            sync.sync_if_member(gateway, "report")
    found = check(gateway, session)
    if as_json:
        print_json(found)
    elif found.refused:
        for reason in found.reasons:
            click.echo(f"burn {reason}.", err=True)
        if found.resume:
            click.echo(plain(f"To go on, run this yourself: {found.resume}"), err=True)
    return int(found.refused)
