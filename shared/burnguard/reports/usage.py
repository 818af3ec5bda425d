"""Tokens and dollars over all history, grouped."""

import os
from collections.abc import Callable, Iterator, Mapping
from datetime import date, datetime, timedelta
from functools import cache
from pathlib import Path
from typing import Literal, NamedTuple

from burnguard.events import NANOS_PER_USD, QUARTER
from burnguard.reports.history import Data, gap_warning, has_journal, policy_in_force
from burnguard.usage.ledger import QuarterTotal, open_ledger
from burnguard.usage.scan import Progress

Grouping = Literal["day", "week", "month", "session", "model", "project", "host"]


class UsageRow(Data):
    key: str
    tokens: int = 0
    usd: float | None = 0  # None if none of the tokens has a price.
    input: int = 0
    cache_write: int = 0
    cache_read: int = 0
    output: int = 0
    responses: int = 0
    unpriced_tokens: int = 0
    estimated_tokens: int = 0  # For calls that reported no usage. They are not in `tokens`.


class SessionRow(UsageRow):
    project: str = ""
    host: str = ""
    last_day: str = ""


class UsageReport(Data):
    total: UsageRow
    by: Grouping
    since: date | None
    until: date | None
    rows: list[UsageRow]
    unpriced_models: list[str]
    warnings: list[str]


class Spending(NamedTuple):
    session: str
    host: str
    project: str
    total: QuarterTotal
    estimate: int = 0


_KEYS: dict[Grouping, Callable[[Spending, date], str]] = {
    "day": lambda _, day: day.isoformat(),
    "week": lambda _, day: (day - timedelta(days=day.weekday())).isoformat(),
    "month": lambda _, day: day.isoformat()[:7],
    "session": lambda spent, _: spent.session,
    "model": lambda spent, _: spent.total.model,
    "project": lambda spent, _: spent.project,
    "host": lambda spent, _: spent.host,
}


def usage(
    home: Path,
    by: Grouping = "day",
    since: date | None = None,
    until: date | None = None,
    env: Mapping[str, str] = os.environ,
    progress: Progress | None = None,
) -> UsageReport:
    """Both days are local, and both are included."""
    warnings: list[str] = []
    whole, rows, unpriced = UsageRow("total"), dict[str, UsageRow](), set()
    nanos: dict[str, int] = {}
    day_of = cache(lambda quarter: datetime.fromtimestamp(quarter * QUARTER / 1000).date())
    for spent in _spending(home, env, progress, warnings):
        total, day = spent.total, day_of(spent.total.at // QUARTER)
        if (since and day < since) or (until and day > until):
            continue
        key = _KEYS[by](spent, day) or "unknown"
        row = rows.get(key) or rows.setdefault(key, SessionRow(key) if by == "session" else UsageRow(key))
        if isinstance(row, SessionRow):
            row.project, row.host = row.project or spent.project, row.host or spent.host
            row.last_day = max(row.last_day, day.isoformat())
        tokens = total.input + total.cache_write + total.cache_read + total.output
        if tokens and total.nanos is None:
            unpriced.add(total.model or "unknown")
        nanos[key] = nanos.get(key, 0) + (total.nanos or 0)
        for each in (row, whole):
            each.tokens += tokens
            each.input += total.input
            each.cache_write += total.cache_write
            each.cache_read += total.cache_read
            each.output += total.output
            each.responses += total.responses
            each.estimated_tokens += spent.estimate
            each.unpriced_tokens += tokens if total.nanos is None else 0
    for each, cost in [(whole, sum(nanos.values())), *((rows[key], cost) for key, cost in nanos.items())]:
        used = each.tokens or each.estimated_tokens
        each.usd = None if used and each.tokens == each.unpriced_tokens else cost / NANOS_PER_USD
    ordered = sorted(rows.values(), key=lambda row: row.key)
    if by not in ("day", "week", "month"):
        ordered.sort(key=lambda row: (row.usd or 0, row.tokens), reverse=True)
    return UsageReport(whole, by, since, until, ordered, sorted(unpriced), warnings)


def _spending(home: Path, env: Mapping[str, str], progress: Progress | None, warnings: list[str]) -> Iterator[Spending]:
    policy, warnings[:] = policy_in_force(home)
    with open_ledger(home, policy, env, progress) as ledger:
        entries = list(ledger.sessions())
        gaps = sum(entry.gaps for entry in entries)
        warnings += ledger.warnings + gap_warning(gaps, f"{gaps} session{'s' * (gaps > 1)}")
        yield from (Spending(entry.id, entry.host, entry.project, total) for entry in entries for total in entry.totals)
        if has_journal(home):
            from burnguard.reports.pairing import beyond_transcripts

            yield from (Spending(*each) for each in beyond_transcripts(home, entries, ledger, policy))
