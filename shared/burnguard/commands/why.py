import gc
from pathlib import Path

import click

from burnguard.commands._common import console, json_option, print_json, table
from burnguard.commands._history import warn
from burnguard.commands._session import load_session
from burnguard.errors import BurnError
from burnguard.reports.common import ASSUMED_PRICES, money, policy_in_force
from burnguard.reports.why import WhyReport, why
from burnguard.store.home import state_dir
from burnguard.text import count, plain
from burnguard.usage import price_table

AGENTS_SHOWN = 15
TOOLS_SHOWN = 5


@click.command()
@click.argument("session", default="")
@click.option("--html", type=click.Path(dir_okay=False, path_type=Path), help="Write a page with a chart to this file.")
@json_option
def command(session: str, html: Path | None, as_json: bool) -> None:
    """Show where a session's tokens went.

    SESSION is an id, a unique prefix or a transcript's path. By default it is the session that runs this
    command, or else the newest. A session that only the proxy saw has the id that `burn status` shows.
    """
    if html and html.suffix == ".jsonl":
        raise BurnError(f"--html would overwrite {html}, which looks like a transcript; name the page's file after it")
    gc.disable()  # Nothing here makes reference cycles, and looking for them would take a tenth of the time.
    home = state_dir()
    with price_table.preparing():
        whole_session, notes = load_session(home, session, steps=True)
    policy, warnings = policy_in_force(home)
    report, turns = why(whole_session, policy, warnings + notes)
    if html:
        from burnguard.commands._why_page import journal_stops, page

        html.write_text(page(report, turns, journal_stops(home, report.session)), encoding="utf-8")
    if as_json:
        print_json(report)
    elif html:
        click.echo(f"Wrote {plain(str(html))}")
    else:
        _show(report)
        warn(report.warnings)


def _show(report: WhyReport) -> None:
    out, total = console(), report.total
    out.print(plain(f"{report.host} session {report.session}"), style="bold")
    where = f" in {report.project}" if report.project else ""
    out.print(plain(f"{report.turns:,} turn{'s' * (report.turns != 1)}{where}") + "\n")
    headers = ["Bucket", "Tokens", "USD", "Session", "Last turn"]
    rows = [[b.label, f"{b.tokens:,}", money(b), f"{b.share:.1%}", f"{b.last_turn_share:.1%}"] for b in report.buckets]
    rows.append(["Total", f"{total.tokens:,}", money(total), "", count(report.last_turn_tokens)])
    grid = table(headers, rows, right=headers[1:])
    grid.rows[-1].style = "bold"
    out.print(grid)
    if 0 < report.unpriced_tokens < total.tokens:
        out.print(f"{count(report.unpriced_tokens)} tokens have no price.")
    if total.assumed_usd:
        out.print(ASSUMED_PRICES)
    if report.agents:
        headers = ["Sub-agent", "Type", "Turns", "Tokens", "USD"]
        rows = [
            [
                "  " * (a.depth - 2) + "└ " * (a.depth > 1) + a.id,
                a.type or "fork" * a.fork,
                count(a.turns),
                count(a.tokens),
                money(a),
            ]
            for a in report.agents[:AGENTS_SHOWN]
        ]
        out.print("", table(headers, rows, right=headers[2:]))
        if len(report.agents) > AGENTS_SHOWN:
            out.print(f"and {len(report.agents) - AGENTS_SHOWN:,} more, in --json and --html")
    if report.tools:
        headers = ["Costliest tools", "Calls", "First sent", "Re-sent", "USD"]
        rows = [
            [t.name, count(t.calls), count(t.tokens - t.resent_tokens), count(t.resent_tokens), money(t)]
            for t in report.tools[:TOOLS_SHOWN]
        ]
        out.print("", table(headers, rows, right=headers[1:]))
    width = min(out.width, 80)
    out.print(f"\nNext step: {plain(report.next_step)}", width=width)
    out.print(f"\nMethod: {report.method}", style="dim", width=width)
