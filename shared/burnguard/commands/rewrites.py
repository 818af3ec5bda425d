import click

from burnguard.commands._common import console, json_option, print_json, table
from burnguard.commands._history import progress_bar, warn
from burnguard.reports.common import gap_warning, money, policy_in_force, price_note, short_time, whole_usd
from burnguard.reports.rewrites import Rewrites, rewrites
from burnguard.store.home import state_dir
from burnguard.text import count, duration, plain
from burnguard.usage.ledger import open_ledger
from burnguard.usage.rewrites import CAUSES, LARGE_WRITE
from burnguard.usage.sessions import find_session, read_session

SHOWN = 15


@click.command()
@click.argument("session", default="")
@json_option
def command(session: str, as_json: bool) -> None:
    """Show the turns that wrote most of a large context into the prompt cache, and why.

    SESSION is as for `burn why`, or `all`.
    """
    home = state_dir()
    policy, warnings = policy_in_force(home)
    with progress_bar() as progress:
        if session == "all":
            with open_ledger(home, policy, progress=progress) as ledger:
                sessions = ((entry.id, ledger.responses(entry)) for entry in ledger.sessions())
                report = rewrites(session, sessions, policy, warnings + ledger.warnings)
        else:
            whole_session = read_session(find_session(session), progress=progress)
            warnings += gap_warning(whole_session.gaps, "this session")
            report = rewrites(whole_session.id, [(whole_session.id, whole_session.responses)], policy, warnings)
    if as_json:
        print_json(report)
    else:
        _show(report)
        warn(report.warnings)


def _show(report: Rewrites) -> None:
    out, total = console(), report.total
    out.print("All sessions" if report.session == "all" else plain(f"Session {report.session}"), style="bold")
    if not total.count:
        out.print(f"No turn wrote over {LARGE_WRITE:,} tokens, and over half its context, to the cache.")
        return
    headers = ["Evidence", "Turns", "Written", "USD"]
    tallies = [*((CAUSES[group.cause], group) for group in report.groups), ("Total", total)]
    grid = table(headers, ([n, count(t.count), count(t.tokens), money(t)] for n, t in tallies), right=headers[1:])
    grid.rows[-1].style = "bold"
    out.print("", grid)
    headers = ["When", "Session", "Evidence", "Written", "Context", "USD"]
    rows = (
        [
            short_time(each.at),
            each.session[:13],
            f"idle {duration(each.idle_seconds * 1000)}" if each.cause == "idle" else CAUSES[each.cause],
            *(count(each.tokens), count(each.context_tokens), money(each)),
        ]
        for each in sorted(report.rewrites, key=lambda each: (whole_usd(each), each.tokens), reverse=True)[:SHOWN]
    )
    out.print("", table(headers, rows, right=headers[3:]))
    if total.count > SHOWN:
        out.print(f"and {total.count - SHOWN:,} cheaper, in --json")
    out.print(f"\nUSD is the price of the write alone. {price_note(total)}")
