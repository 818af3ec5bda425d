from datetime import date
from pathlib import Path
from typing import get_args

import click

from burnguard.commands import _usage
from burnguard.commands._common import html_option, json_option
from burnguard.commands._history import day
from burnguard.reports.selection import Selection
from burnguard.reports.usage import Grouping

_GROUPINGS = get_args(Grouping)
_EXAMPLES = """\b
Examples:
  burn usage --by model --since 7d
  burn usage --by branch --project .
  burn usage --by window --since today
  burn usage --since 30d --html usage.html
  burn usage --team --by person
"""


@click.command(epilog=_EXAMPLES)
@click.option(
    "--by",
    type=click.Choice(_GROUPINGS),
    default="day",
    metavar="GROUP",
    help=f"One of {', '.join(_GROUPINGS)}. The default is day. A window is five hours.",
)
@click.option("--since", type=day, metavar="DAY", help="The first day: 2026-09-30, today, yesterday, 7d or 2w.")
@click.option("--until", type=day, metavar="DAY", help="The last day.")
@click.option("--project", "projects", multiple=True, metavar="PATH", help="Only this project, by folder or by name.")
@click.option("--host", "hosts", multiple=True, metavar="NAME", help="Only this coding agent.")
@click.option("--model", "models", multiple=True, metavar="NAME", help="Only this model. A part of its name will do.")
@click.option("--team", is_flag=True, help="Report on all machines of the team, by UTC days. See `burn team`.")
@html_option
@json_option
def command(
    by: Grouping,
    since: date | None,
    until: date | None,
    projects: tuple[str, ...],
    hosts: tuple[str, ...],
    models: tuple[str, ...],
    team: bool,
    html: Path | None,
    as_json: bool,
) -> None:
    """Show tokens and list dollars over all history, in local time.

    It reads the hosts' transcripts and burn's journal, and keeps the counts, so they outlive the transcripts.
    Each filter may be given several times.
    """
    if since and until and since > until:
        raise click.UsageError(f"--since {since} is after --until {until}")
    selection = Selection(since, until, projects, hosts, models)
    if team:
        from burnguard.commands._team_usage import report_on_team

        report_on_team(by, selection, html, as_json)
    elif by in ("person", "machine"):
        raise click.UsageError(f"--by {by} goes with --team")
    else:
        _usage.run(by, selection, html, as_json=as_json)
