"""The user's caps on one session, in tokens and in dollars."""

from collections.abc import Iterable
from typing import Any

from burnguard.breaker import series, spending, totals, unknown_prices
from burnguard.breaker.context import Attempt, SessionContext
from burnguard.breaker.limits import shared
from burnguard.breaker.limits.schema import (
    IN_DOLLARS,
    IN_TOKENS,
    Gauge,
    Limit,
    budget_gauge,
)
from burnguard.breaker.pieces import (
    Session,
)
from burnguard.breaker.state import State
from burnguard.policy.merging import LOWER_WINS

_OUTPUT_FLOOR = "sessionOutput"  # Stored in `Session.floors`.
_RESET_AT = "sessionUsdAt"  # Likewise: when the count of dollars was last reset.


def tokens_used(state: State, id: str, session: Session) -> int:
    return series.since(state, id, totals.SESSION_TOKENS, None, session.floors.get(TOKENS.name))


def output_used(session: Session) -> int:
    """The part of `tokens_used` that is output."""
    return max(0, session.output - session.floors.get(_OUTPUT_FLOOR, 0))


def nanos_used(session: Session) -> int:
    return max(0, session.nanos - session.floors.get(USD.name, 0))


def _token_gauges(context: SessionContext, attempt: Attempt) -> Iterable[Gauge]:
    budget = context.policy.budget
    cap = _lowest(context, "session_tokens") if budget.projects or budget.hosts else budget.session_tokens
    if cap is None:
        return ()
    return (budget_gauge(TOKENS.name, tokens_used(context.state, context.id, context.session), cap, attempt.tokens),)


def _dollar_gauges(context: SessionContext, attempt: Attempt) -> Iterable[Gauge]:
    budget = context.policy.budget
    usd = _lowest(context, "session_usd") if budget.projects or budget.hosts else budget.session_usd
    if (cap := IN_DOLLARS.whole(usd)) is None:
        return ()
    session = context.session
    assumed = unknown_prices.has_assumed_since(session, session.floors.get(_RESET_AT, 0))
    return (budget_gauge(USD.name, nanos_used(session), cap, attempt.nanos, assumed),)


def _lowest(context: SessionContext, key: str) -> Any:
    """The lowest cap among those for every session, for this session's project, and for its host."""
    budget, session = context.policy.budget, context.session
    projects = (caps for folder, caps in budget.projects.items() if spending.is_within(session.folder, folder))
    hosts = (budget.hosts[host] for host in spending.hosts_of(session) if host in budget.hosts)
    return min(filter(None, (getattr(caps, key) for caps in (budget, *projects, *hosts))), default=None)


def _reset_tokens(state: State, id: str, session: Session, now: int) -> None:
    session.floors[TOKENS.name] = series.since(state, id, totals.SESSION_TOKENS, None)
    session.floors[_OUTPUT_FLOOR] = session.output


def _reset_dollars(state: State, id: str, session: Session, now: int) -> None:
    session.floors[USD.name], session.floors[_RESET_AT] = session.nanos, now


def move_floor(session: Session, at: int, change: int) -> None:
    """A call's price has changed. If it came before a reset, what is counted since stays as it is."""
    if at <= session.floors.get(_RESET_AT, -1):
        session.floors[USD.name] += change


TOKENS: Limit = Limit(
    name="sessionTokens",
    title="session budget",
    unit=IN_TOKENS,
    after_figure="tokens",
    gauges=_token_gauges,
    stops="work",
    is_on=lambda policy: policy.budget.session_tokens or policy.budget.projects or policy.budget.hosts,
    shared_by=shared.by_session,
    opt_in=True,
    blind_spot=shared.needs_usage,
    reset=_reset_tokens,
    resume_option="--reset",
    section="budget",
    keys={"sessionTokens": LOWER_WINS},
)
USD: Limit = Limit(
    name="sessionUsd",
    title="session budget",
    unit=IN_DOLLARS,
    after_figure="at list prices",
    gauges=_dollar_gauges,
    stops="work",
    is_on=lambda policy: policy.budget.session_usd or policy.budget.projects or policy.budget.hosts,
    shared_by=shared.by_session,
    opt_in=True,
    blind_spot=shared.needs_prices,
    reset=_reset_dollars,
    resume_option="--reset",
    section="budget",
    keys={"sessionUsd": LOWER_WINS},
)
