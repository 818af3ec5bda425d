from datetime import date
from pathlib import Path

import click

from burnguard.commands import _why_view
from burnguard.commands._common import html_option, json_option, print_json
from burnguard.commands._history import day, progress_bar, warn
from burnguard.commands._session import load_session
from burnguard.reports.common import policy_in_force
from burnguard.reports.why import Explanation, why
from burnguard.store.home import state_dir
from burnguard.text import plain
from burnguard.usage import price_table


@click.command()
@click.argument("session", default="")
@click.option("--since", type=day, metavar="DAY", help="With `all`, the first day: 2026-09-30, today, 7d or 2w.")
@html_option
@click.option("--method", is_flag=True, help="Also say how the figures are worked out.")
@json_option
def command(session: str, since: date | None, html: Path | None, method: bool, as_json: bool) -> None:
    """Show where a session's dollars went, and what would have saved some.

    SESSION is an id, a unique prefix or a transcript's path, or `all`. By default it is the session that runs this
    command, or else the newest. A session that only the proxy saw has the id that `burn status` shows.
    """
    if since and session != "all":
        raise click.UsageError("--since goes with `burn why all`")
    on_screen = not (as_json or html)
    report = _all(since, html, on_screen) if session == "all" else _one(session, html, on_screen)
    if as_json:
        print_json(report)
        return
    if html:
        click.echo(f"Wrote {plain(str(html))}")
    if method:
        _why_view.show_method(report)
    warn(report.warnings)


def _one(name: str, html: Path | None, on_screen: bool) -> Explanation:
    home = state_dir()
    with price_table.preparing():
        session, notes = load_session(home, name, steps=True)
    policy, warnings = policy_in_force(home)
    report, turns = why(session, policy, warnings + notes)
    if html:
        from burnguard.commands._why_page import journal_stops, session_page

        html.write_text(session_page(report, turns, journal_stops(home, report.session)), encoding="utf-8")
    if on_screen:
        _why_view.show(report)
    return report


def _all(since: date | None, html: Path | None, on_screen: bool) -> Explanation:
    from burnguard.reports.selection import Selection
    from burnguard.reports.why_all import why_all

    with progress_bar() as progress:
        report = why_all(*policy_in_force(state_dir()), Selection(since).start, progress)
    if html:
        from burnguard.commands._why_page import all_sessions_page

        html.write_text(all_sessions_page(report), encoding="utf-8")
    if on_screen:
        _why_view.show_all(report)
    return report
