"""A session's tokens, estimates included, over its whole life or a window of active time."""

from collections.abc import Iterable

from burnguard.breaker import totals
from burnguard.breaker.context import Attempt, SessionContext
from burnguard.breaker.limits import shared
from burnguard.breaker.limits.schema import (
    IN_TOKENS,
    CalibrationRule,
    Gauge,
    Limit,
    reaches,
)
from burnguard.policy.merging import LONGER_WINS, LOWER_WINS

NAME = "sustained"


def _gauges(context: SessionContext, attempt: Attempt) -> Iterable[Gauge]:
    if context.allowance.tokens is not None:
        return ()
    levels = context.policy.thresholds.sustained
    used = context.recent(totals.SESSION_TOKENS, levels.window_active_minutes, NAME)
    return (Gauge(NAME, used, levels.warn_tokens, levels.stop_tokens, attempt.tokens),)


def _may_fire(context: SessionContext, attempt: Attempt) -> bool:
    """No window holds more than the whole session."""
    levels, session = context.policy.thresholds.sustained, context.session
    return reaches(session.tokens + session.estimated + attempt.tokens, levels.warn_tokens, levels.stop_tokens)


LIMIT = Limit(
    name=NAME,
    title="sustained tokens",
    unit=IN_TOKENS,
    after_figure="tokens",
    gauges=_gauges,
    stops="work",
    may_fire=_may_fire,
    shared_by=shared.by_session,
    blind_spot=shared.needs_usage,
    reset=shared.reset_session_count(NAME, totals.SESSION_TOKENS),
    resume_option="--reset",
    section="thresholds.sustained",
    keys={"warnTokens": LOWER_WINS, "stopTokens": LOWER_WINS, "windowActiveMinutes": LONGER_WINS},
    calibration=CalibrationRule(lowest_stop=500_000_000, warn_key="warnTokens", stop_key="stopTokens"),
)
