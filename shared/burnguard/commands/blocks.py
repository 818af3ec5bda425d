from collections.abc import Iterator

import click

from burnguard.breaker.limits import LIMITS
from burnguard.commands._common import json_option, print_json
from burnguard.commands._history import progress_bar, warn
from burnguard.commands._layout import Cell, Style, align, column_widths, paint, table_lines, terminal_width, wrap
from burnguard.reports.blocks import Block, SessionBlocks, blocks
from burnguard.reports.common import money, policy_in_force, price_note, short_time
from burnguard.store.home import state_dir
from burnguard.store.journal import Journal
from burnguard.text import count, plain

_OUTCOMES = {"deny": "refused", "hold": "held", "ask": "asked", "warn": "ran", "pause": "paused", "end": "turn ended"}
_GUARD_VERDICTS = {"hold": "HOLD", "ask": "ASK", "warn": "WARN"}
_STYLES: dict[str, Style] = {"WARN": "yellow", "STOP": "red"}
_NARROWEST_MESSAGE = 20


@click.command()
@click.argument("session", default="")
@json_option
def command(session: str, as_json: bool) -> None:
    """Show every STOP, WARN and denial, and what that session's sub-agents cost.

    SESSION is as for `burn why`, or one that `burn status` lists, or `all`.
    """
    home = state_dir()
    policy, warnings = policy_in_force(home)
    with progress_bar("Reading") as progress:
        report = blocks(Journal(home), session, policy, progress)
    report.warnings += warnings
    if as_json:
        print_json(report)
        return
    click.echo("\n\n".join("\n".join(_lines(each)) for each in report.sessions) or "No STOP or WARN is recorded.")
    if spawns := [each.spawns for each in report.sessions if each.spawns and each.spawns.count]:
        click.echo(f"\n{price_note(*spawns)}")
    warn(report.warnings)


def _lines(session: SessionBlocks) -> Iterator[str]:
    spawns = session.spawns
    yield paint(plain(f"Session {session.id}"), "bold")
    if session.blocks:
        yield from _table_of(session.blocks)
    else:
        yield "No STOP or WARN is recorded. For the other sessions: burn blocks all"
    if not (spawns and spawns.count):
        yield "It had no sub-agents." if spawns else "No sub-agent's usage was measured."
        return
    headers = ["Sub-agents", "Count", "Median", "Largest", "Tokens", "USD"]
    rows = (
        [kind, *(count(n or 0) for n in (c.count, c.median_tokens, c.largest_tokens, c.tokens)), money(c)]
        for kind, c in {"Fresh": spawns.fresh, "Forks": spawns.forks, "All": spawns}.items()
        if c and c.count
    )
    yield from ("", *table_lines(headers, rows, right=range(1, len(headers))))


def _table_of(all_blocks: list[Block]) -> Iterator[str]:
    """The last column is wrapped to fit."""
    rows: list[list[Cell]] = [[(text, "bold") for text in ("From", "Verdict", "Outcome", "Times", "Last")]]
    rows += ([(text, _STYLES.get(text, "")) for text in row] for row in _rows_of_runs(all_blocks))
    widths = column_widths([row[:-1] for row in rows])
    indent = sum(widths) + 2 * len(widths)
    for *cells, (message, style) in rows:
        first, *rest = wrap(message, max(_NARROWEST_MESSAGE, terminal_width() - indent), "")
        yield f"{align(cells, widths, right=(3,))}  {paint(first, style)}"
        yield from (" " * indent + line for line in rest)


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
