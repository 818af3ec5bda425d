"""Tokens and dollars over all history, grouped."""

import os
from collections import Counter
from collections.abc import Callable, Iterator, Mapping
from datetime import date, datetime, timedelta
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Literal, NamedTuple

from msgspec.structs import replace

from burnguard.events import NANOS_PER_USD, QUARTER
from burnguard.policy import Policy
from burnguard.report_base import Report
from burnguard.reports.common import has_journal, policy_in_force, whole_usd
from burnguard.usage.ledger import LedgerSession, QuarterTotal, open_ledger, quarter_totals
from burnguard.usage.transcripts import Progress

if TYPE_CHECKING:
    from burnguard.usage.pairing import JournalRow

Grouping = Literal["day", "week", "month", "session", "model", "project", "host"]

_FIGURES = ("nanos", "input", "cache_write", "cache_read", "output", "responses", "assumed")


class UsageRow(Report):
    key: str
    tokens: int = 0
    usd: float | None = 0  # At known prices. None if none of the tokens has one.
    assumed_usd: float = 0
    input: int = 0
    cache_write: int = 0
    cache_read: int = 0
    output: int = 0
    responses: int = 0
    unpriced_tokens: int = 0
    estimated_tokens: int = 0  # For calls that reported no usage. They are not in `tokens`.
    estimated_usd: float = 0  # What those tokens would cost. It is in neither `usd` nor `assumed_usd`.


class SessionRow(UsageRow):
    project: str = ""
    host: str = ""
    last_day: str = ""


class AssumedModel(Report):
    model: str
    provider: str | None


class UsageReport(Report):
    total: UsageRow
    by: Grouping
    since: date | None
    until: date | None
    rows: list[UsageRow]
    unpriced_models: list[str]
    assumed_models: list[AssumedModel]
    warnings: list[str]


class Spending(NamedTuple):
    session: str
    host: str
    project: str
    used: QuarterTotal
    estimate: int = 0
    estimated_nanos: int = 0
    is_assumed: bool = False  # The estimate's price is.


_KEYS: dict[Grouping, Callable[[Spending, date], str]] = {
    "day": lambda _, day: day.isoformat(),
    "week": lambda _, day: (day - timedelta(days=day.weekday())).isoformat(),
    "month": lambda _, day: day.isoformat()[:7],
    "session": lambda spent, _: spent.session,
    "model": lambda spent, _: spent.used.model,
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
    """`since` and `until` are local days, and both are included."""
    everything, warnings = _all_spending(home, env, progress)
    grand_total, rows, unpriced_models = UsageRow("total"), dict[str, UsageRow](), Counter[str]()
    known: dict[str, int] = {}  # Nanodollars, for each row that has any usage at a known price.
    assumed, providers = Counter[str](), dict[str, str]()
    day_of = cache(lambda quarter: datetime.fromtimestamp(quarter * QUARTER / 1000).date())
    for spent in everything:
        used, day = spent.used, day_of(spent.used.at // QUARTER)
        if (since and day < since) or (until and day > until):
            continue
        key = _KEYS[by](spent, day) or "unknown"
        row = rows.get(key) or rows.setdefault(key, SessionRow(key) if by == "session" else UsageRow(key))
        if isinstance(row, SessionRow):
            row.project, row.host = row.project or spent.project, row.host or spent.host
            row.last_day = max(row.last_day, day.isoformat())
        tokens = used.input + used.cache_write + used.cache_read + used.output
        if tokens and used.nanos is None:
            unpriced_models[used.model or "unknown"] += tokens
        if used.assumed:
            assumed[key] += used.assumed
            providers[used.model] = used.provider
        if used.nanos is not None and (used.nanos != used.assumed or (tokens and not used.assumed)):
            known[key] = known.get(key, 0) + used.nanos - used.assumed
        for each in (row, grand_total):
            each.tokens += tokens
            each.input += used.input
            each.cache_write += used.cache_write
            each.cache_read += used.cache_read
            each.output += used.output
            each.responses += used.responses
            each.estimated_tokens += spent.estimate
            each.estimated_usd += spent.estimated_nanos / NANOS_PER_USD
            each.unpriced_tokens += tokens if used.nanos is None else 0
    _set_price(grand_total, sum(known.values()) if known else None, assumed.total())
    for key, row in rows.items():
        _set_price(row, known.get(key), assumed[key])
    ordered = sorted(rows.values(), key=lambda row: row.key)
    if by not in ("day", "week", "month"):
        ordered.sort(key=lambda row: (whole_usd(row), row.tokens), reverse=True)
    assumed_models = [AssumedModel(model, provider or None) for model, provider in sorted(providers.items())]
    return UsageReport(grand_total, by, since, until, ordered, sorted(+unpriced_models), assumed_models, warnings)


def _set_price(row: UsageRow, known: int | None, assumed: int) -> None:
    row.usd = None if known is None and (row.tokens or row.estimated_tokens) else (known or 0) / NANOS_PER_USD
    row.assumed_usd, row.estimated_usd = assumed / NANOS_PER_USD, round(row.estimated_usd, 9)


def _all_spending(home: Path, env: Mapping[str, str], progress: Progress | None) -> tuple[list[Spending], list[str]]:
    """All that is in the ledger, all that is only in the journal, and the warnings."""
    policy, warnings = policy_in_force(home)
    with open_ledger(home, policy, env, progress) as ledger:
        sessions = list(ledger.sessions())
        spending = [Spending(each.id, each.host, each.project, total) for each in sessions for total in each.totals]
        if has_journal(home):
            from burnguard.reports.spend import spend_beyond_ledger

            by_id = {session.id: session for session in sessions}
            rows = spend_beyond_ledger(home, ledger, by_id, policy)
            spending += from_journal(rows, by_id, policy)
        return spending, warnings + ledger.warnings


def from_journal(rows: list["JournalRow"], sessions: Mapping[str, LedgerSession], policy: Policy) -> Iterator[Spending]:
    for row in rows:
        yield (spent := _from_row(row, sessions.get(row.session)))
        if row.in_place_of:
            (used,) = quarter_totals([row.in_place_of], policy)
            figures = {name: -value for name in _FIGURES if (value := getattr(used, name))}
            yield spent._replace(used=replace(used, **figures), estimate=0, estimated_nanos=0)


def _from_row(row: "JournalRow", session: LedgerSession | None) -> Spending:
    tokens = row.tokens
    nanos = row.nanos if tokens.total else 0
    estimated_nanos = 0 if tokens.total else row.nanos or 0
    figures = tokens.input, tokens.cache_write, tokens.cache_read, tokens.output
    used = QuarterTotal(row.at, row.model, nanos, *figures, row.calls)
    if row.basis == "assumed":
        used.assumed, used.provider = nanos or 0, row.provider
    host, project = (session.host, session.project or row.project) if session else (row.host, row.project)
    return Spending(
        row.session,
        host,
        project,
        used,
        row.estimate,
        estimated_nanos,
        bool(estimated_nanos) and row.basis == "assumed",
    )
