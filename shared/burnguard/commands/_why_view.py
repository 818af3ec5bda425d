"""`burn why` in a terminal."""

import os
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

import click

from burnguard import hosts
from burnguard.commands._layout import USUAL_WIDTH, Cell, Style, align, paint, table_lines, terminal_width, wrap
from burnguard.reports.breakdown import Amount, Part, Row
from burnguard.reports.common import money, price_note, whole_usd
from burnguard.reports.why import Explanation, WhyReport
from burnguard.text import count, plain, plural, short_path

if TYPE_CHECKING:
    from burnguard.reports.why_all import WhyAllReport

_COLUMN_WIDTHS = 36, 6, 10, 5
_AGENTS_SHOWN = 5
_SESSIONS_SHOWN = 5
# On a terminal, the parts with less than these shares go on one line. New input repeats the kinds of re-sent history.
_SMALLEST_PART, _SMALLEST_NEW_PART = 0.02, 0.1
_MANY_TOKENS = 0.2  # A part with this share of the tokens is shown even if it has no price.
_BAR_WIDTH = 14
_NARROWEST = 20


class Line(NamedTuple):
    """A line of the breakdown."""

    group: str
    is_part: bool
    label: str
    amount: Amount
    share: float


def show(report: WhyReport) -> None:
    _say(f"{title_of(report.host)} session {report.session}", style="bold")
    _show_costs(report, f" in {short_path(report.project)}" if report.project else "")
    if report.agents:
        headers = ["Sub-agent", "Type", "Turns", "Tokens", "USD"]
        costliest = sorted(report.agents, key=lambda agent: (whole_usd(agent), agent.tokens), reverse=True)
        rows = (
            [each.id[:36], each.type[:16] or "fork" * each.fork, count(each.turns), count(each.tokens), money(each)]
            for each in costliest[:_AGENTS_SHOWN]
        )
        click.echo("\n".join(["", *table_lines(headers, rows, right=(2, 3, 4))]))
        if more := costliest[_AGENTS_SHOWN:]:
            click.echo(f"and {len(more):,} more. --html and --json have the whole tree.")
    _show_steps(report)


def show_all(report: "WhyAllReport") -> None:
    since = f" since {report.since[:10]}" if report.since else ""
    if not report.sessions:
        click.echo(f"No transcript has any usage{since}.")
        return
    _say(f"{plural(len(report.sessions), 'session')} with transcripts{since}", style="bold")
    _show_costs(report, "")
    headers = ["Costliest", "Project", "Last day", "USD", "Best step", "Saves"]
    rows = (
        [
            *(each.id[:13], os.path.basename(each.project)[:14], each.last_at[5:10], money(each)),
            *((each.next_step.summary, money(each.next_step)) if each.next_step else ("", "")),
        ]
        for each in report.sessions[:_SESSIONS_SHOWN]
    )
    click.echo("\n".join(["", *table_lines(headers, rows, right=(3, 5))]))
    _show_steps(report)


def show_method(report: Explanation) -> None:
    for paragraph in report.method.split("\n\n"):
        click.echo()
        _say(paragraph)


def title_of(host: str) -> str:
    return hosts.manifest(host).title if host in hosts.HOSTS else host


def is_by_dollars(report: Explanation) -> bool:
    return whole_usd(report.total) > 0


def lines(report: Explanation, *, in_full: bool) -> Iterator[Line]:
    def share(row: Row) -> float:
        return row.share if row.usd_share is None else row.usd_share

    for group in report.breakdown:
        times = sum(part.times or 0 for part in group.parts)
        yield Line(group.name, False, _with_times(group.label, times), group, share(group))
        least = 0 if in_full else _SMALLEST_NEW_PART if group.name == "new" else _SMALLEST_PART
        small = [part for part in group.parts if share(part) < least and part.share < _MANY_TOKENS]
        if len(small) == len(group.parts):
            continue
        small = small if len(small) > 1 else []
        for part in group.parts:
            if part not in small:
                yield Line(group.name, True, _with_times(part.label, part.times), part, share(part))
        if small:
            yield Line(group.name, True, f"{len(small)} smaller parts", _together(small), sum(map(share, small)))


def percent(share: float) -> str:
    return "<1%" if 0 < share < 0.005 else f"{share:.0%}"


def _show_costs(report: Explanation, where: str) -> None:
    _say(plural(report.turns, "turn") + where)
    if not report.breakdown:
        return
    by_dollars = is_by_dollars(report)
    click.echo("\n" + _columns(("What it went on", "Tokens", "USD", "Share"), "bold"))
    for line in lines(report, in_full=False):
        share = "" if by_dollars and money(line.amount) == "unpriced" else percent(line.share)
        cells = "  " * line.is_part + plain(line.label), count(line.amount.tokens), money(line.amount), share
        bar = "" if line.is_part else "█" * round(line.share * _BAR_WIDTH)
        click.echo(f"{_columns(cells, '')}  {bar}".rstrip())
    click.echo(_columns(("Total", count(report.total.tokens), money(report.total), ""), "bold"))
    if 0 < report.unpriced_tokens < report.total.tokens:
        click.echo(f"{count(report.unpriced_tokens)} tokens have no price.")


def _show_steps(report: Explanation) -> None:
    click.echo()
    if not report.next_steps:
        _say(report.next_step)
    else:
        _say("What would have saved money" + " (the savings overlap)" * (len(report.next_steps) > 1), style="bold")
    for step in report.next_steps:
        figures = f"{money(step):>10} {percent(step.usd_share):>4}  "
        _say(step.action, figures)
        for text in (step.detail, *step.how):
            _say(text, " " * len(figures), style="dim")
    click.echo()
    for note in f"{price_note(report.total)} --method explains the figures.".splitlines():
        _say(note, style="dim")


def _columns(texts: Sequence[str], style: Style) -> str:
    cells: list[Cell] = [(text, style) for text in texts]
    return align(cells, _COLUMN_WIDTHS, right=(1, 2, 3))


def _say(text: str, start: str = "", *, style: Style = "") -> None:
    """Wrap a paragraph. Its first line comes after `start`, and the others are indented as far."""
    width = max(_NARROWEST, min(terminal_width(), USUAL_WIDTH) - len(start))
    for line in wrap(text, width, ""):
        click.echo(start + paint(line, style))
        start = " " * len(start)


def _with_times(label: str, times: int | None) -> str:
    return f"{label} ({times:,}x)" if times else label


def _together(parts: list[Part]) -> Amount:
    known = [part.usd for part in parts if part.usd is not None]
    assumed = sum(part.assumed_usd for part in parts)
    return Amount(sum(part.tokens for part in parts), sum(known) if known else None, assumed)
