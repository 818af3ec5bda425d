import click

from burnguard.commands._common import console, json_option, print_json, table
from burnguard.commands._history import progress_bar, warn
from burnguard.commands._session import load_session
from burnguard.reports.breakdown import loss_label
from burnguard.reports.common import gap_warning, money, policy_in_force, price_note, short_time, whole_usd
from burnguard.reports.rewrites import Rewrite, Rewrites, losses_in_ledger, rewrites
from burnguard.store.home import state_dir
from burnguard.text import count, duration, plain
from burnguard.usage.cache_losses import losses_in_session
from burnguard.usage.ledger import open_ledger

SHOWN = 10
_SHORT_CAUSES = {"compaction": "compaction", "subagentStart": "start of a fork", "prefixChange": "context changed"}


@click.command()
@click.argument("session", default="")
@json_option
def command(session: str, as_json: bool) -> None:
    """Show each time that the prompt cache was lost and paid for again, and why.

    SESSION is as for `burn why`, or `all`.
    """
    home = state_dir()
    policy, warnings = policy_in_force(home)
    if session == "all":
        with progress_bar() as progress, open_ledger(home, policy, progress=progress) as ledger:
            report = rewrites(session, losses_in_ledger(ledger), policy, warnings + ledger.warnings)
    else:
        whole, notes = load_session(home, session, steps=False)
        warnings += notes + gap_warning(whole.gaps, "this session")
        report = rewrites(whole.id, ((whole.id, loss) for loss in losses_in_session(whole)), policy, warnings)
    if as_json:
        print_json(report)
    else:
        _show(report)
        warn(report.warnings)


def _show(report: Rewrites) -> None:
    out, total, is_all = console(), report.total, report.session == "all"
    out.print("All sessions" if is_all else plain(f"Session {report.session}"), style="bold")
    if not total.count:
        out.print("No turn paid again for what the prompt cache had held.")
        return
    headers = ["The cache was lost", "Times", "Tokens", "USD", "Avoidable"]
    tallies = [*((loss_label(group.cause), group) for group in report.groups), ("Total", total)]
    rows = ([name, count(t.count), count(t.lost.tokens), money(t.lost), money(t.avoidable)] for name, t in tallies)
    grid = table(headers, rows, right=headers[1:])
    grid.rows[-1].style = "bold"
    out.print("", grid)
    headers = ["When", "Session" if is_all else "Agent", "Cause", "Tokens", "USD"]
    costliest = sorted(report.rewrites, key=lambda each: (whole_usd(each.lost), each.lost.tokens), reverse=True)
    rows = (
        [
            short_time(each.at),
            each.session[:13] if is_all else each.agent[:17] or "main",
            *(_cause(each), count(each.lost.tokens), money(each.lost)),
        ]
        for each in costliest[:SHOWN]
    )
    out.print("", table(headers, rows, right=headers[3:]))
    if total.count > SHOWN:
        out.print(f"and {total.count - SHOWN:,} cheaper, in --json")
    out.print(f"\nAvoidable is what a cache that held would have saved.\n{price_note(total)}")
    out.print(f"For what to change: burn why {'all' if is_all else plain(report.session)}")


def _cause(rewrite: Rewrite) -> str:
    if rewrite.cause == "idle":
        return f"pause of {duration(rewrite.idle_seconds * 1000)}"
    if rewrite.model_changed and rewrite.cause == "prefixChange":
        return "model changed"
    return _SHORT_CAUSES[rewrite.cause]
