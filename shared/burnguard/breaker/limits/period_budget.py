"""The user's caps on the whole machine since local midnight, in tokens and in dollars."""

from collections.abc import Iterable

from burnguard import events as e
from burnguard.breaker import series, totals
from burnguard.breaker.context import Attempt, SessionContext
from burnguard.breaker.limits import shared
from burnguard.breaker.limits.schema import (
    IN_DOLLARS,
    IN_TOKENS,
    Gauge,
    Limit,
    budget_gauge,
)
from burnguard.policy import Policy
from burnguard.policy.merging import LOWER_WINS

_TOKENS_NAME, _USD_NAME = "dayTokens", "dayUsd"
_LONGEST_DAY_MS = 25 * e.HOUR


def is_set(policy: Policy) -> bool:
    return bool(policy.budget.day_tokens or policy.budget.day_usd)


def _token_gauges(context: SessionContext, attempt: Attempt) -> Iterable[Gauge]:
    if (cap := context.policy.budget.day_tokens) is None:
        return ()
    return (budget_gauge(_TOKENS_NAME, _today(context, totals.MACHINE_TOKENS, _TOKENS_NAME), cap, attempt.tokens),)


def _dollar_gauges(context: SessionContext, attempt: Attempt) -> Iterable[Gauge]:
    if (cap := IN_DOLLARS.whole(context.policy.budget.day_usd)) is None:
        return ()
    return (budget_gauge(_USD_NAME, _today(context, totals.MACHINE_NANOS, _USD_NAME), cap, attempt.nanos),)


def _today(context: SessionContext, total: str, limit: str) -> int:
    state, midnight = context.state, context.midnight
    today = series.since(state, "", total, midnight - 1, context.machine.floors.get(limit))
    # What lies on a later day was recorded while the clock was ahead.
    if later := series.since(state, "", total, midnight + _LONGEST_DAY_MS):
        return min(today, series.since(state, "", total, midnight - 1) - later)
    return today


TOKENS = Limit(
    name=_TOKENS_NAME,
    title="day budget",
    unit=IN_TOKENS,
    after_figure="tokens today",
    gauges=_token_gauges,
    stops="work",
    opt_in=True,
    blind_spot=shared.needs_usage,
    reset=shared.reset_machine_count(_TOKENS_NAME, totals.MACHINE_TOKENS),
    resume_option="--for 30m",
    section="budget",
    keys={"dayTokens": LOWER_WINS},
)
USD = Limit(
    name=_USD_NAME,
    title="day budget",
    unit=IN_DOLLARS,
    after_figure="at list prices today",
    gauges=_dollar_gauges,
    stops="work",
    opt_in=True,
    blind_spot=shared.needs_prices,
    reset=shared.reset_machine_count(_USD_NAME, totals.MACHINE_NANOS),
    resume_option="--for 30m",
    section="budget",
    keys={"dayUsd": LOWER_WINS},
)
