from collections.abc import Iterator

import click

from burnguard.breaker.limits import LIMITS
from burnguard.commands._common import console, json_option, print_json, table
from burnguard.commands._history import progress_bar, warn
from burnguard.reports.blocks import Block, SessionBlocks, blocks
from burnguard.reports.common import money, policy_in_force, price_note, short_time
from burnguard.store.home import state_dir
from burnguard.store.journal import Journal
from burnguard.text import count, plain

_OUTCOMES = {"deny": "refused", "hold": "held", "ask": "asked", "warn": "ran", "pause": "paused", "end": "turn ended"}
_GUARD_VERDICTS = {"hold": "HOLD", "ask": "ASK", "warn": "WARN"}


@click.command()
@click.argument("session", default="")
@json_option
def command(session: str, as_json: bool) -> None:
    """Show every STOP, WARN and denial, and what that session's sub-agents cost.

    SESSION is as for `burn why`, or one that `burn status` lists, or `all`.
    """
    home = state_dir()
    policy, warnings = policy_in_force(home)
    with progress_bar() as progress:
        report = blocks(Journal(home), session, policy, progress)
    report.warnings += warnings
    if as_json:
        print_json(report)
        return
    for number, each in enumerate(report.sessions):
        click.echo("\n" * bool(number), nl=False)
        _show(each)
    if not report.sessions:
        click.echo("No STOP or WARN is recorded.")
    elif spawns := [each.spawns for each in report.sessions if each.spawns and each.spawns.count]:
        click.echo(f"\n{price_note(*spawns)}")
    warn(report.warnings)


def _show(session: SessionBlocks) -> None:
    out, spawns = console(), session.spawns
    out.print(plain(f"Session {session.id}"), style="bold")
    if session.blocks:
        out.print(
            table(["From", "Verdict", "Outcome", "Times", "Last"], _rows_of_runs(session.blocks), right=["Times"])
        )
    else:
        out.print("No STOP or WARN is recorded. For the other sessions: burn blocks all")
    if not (spawns and spawns.count):
        out.print("It had no sub-agents." if spawns else "No sub-agent's usage was measured.")
        return
    headers = ["Sub-agents", "Count", "Median", "Largest", "Tokens", "USD"]
    rows = (
        [kind, *(count(n or 0) for n in (c.count, c.median_tokens, c.largest_tokens, c.tokens)), money(c)]
        for kind, c in {"Fresh": spawns.fresh, "Forks": spawns.forks, "All": spawns}.items()
        if c and c.count
    )
    out.print("", table(headers, rows, right=headers[1:]))


def _rows_of_runs(all_blocks: list[Block]) -> Iterator[list[str]]:
    """A limit gives its verdict again on every call, so a run of the same verdict becomes one row."""
    runs: list[list[Block]] = []
    open_runs: dict[str, list[Block]] = {}
    for block in all_blocks:
        key = block.limit if block.limit in LIMITS else block.message
        if key not in open_runs or open_runs[key][0].outcome != block.outcome:
            runs.append([])
            open_runs[key] = runs[-1]
        open_runs[key].append(block)
    for run in runs:
        last = run[-1]
        words = last.message + (f" [{last.id}]" if last.outcome in ("deny", "hold", "pause", "end") and last.id else "")
        yield [
            short_time(run[0].at)[5:],
            last.verdict if last.limit in LIMITS else _GUARD_VERDICTS.get(last.outcome, "DENY"),
            _OUTCOMES.get(last.outcome, last.outcome),
            count(len(run)),
            words,
        ]
