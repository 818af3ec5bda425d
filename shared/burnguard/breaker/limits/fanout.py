"""Too many sub-agents in a long window. Those that have left the window count toward the warning only."""

from collections.abc import Iterable

from burnguard.breaker import totals
from burnguard.breaker.context import Attempt, SessionContext
from burnguard.breaker.limits import shared
from burnguard.breaker.limits.schema import (
    IN_NUMBER,
    CalibrationRule,
    Gauge,
    Limit,
)
from burnguard.policy.merging import LONGER_WINS

NAME = "fanout"


def _gauges(context: SessionContext, attempt: Attempt) -> Iterable[Gauge]:
    if context.allowance.spawns is not None:
        return ()
    levels = context.policy.thresholds.fanout
    recent = context.recent(totals.SESSION_SPAWNS, levels.window_active_minutes, NAME)
    ever = context.recent(totals.SESSION_SPAWNS, None, NAME)
    return (Gauge(NAME, recent, levels.warn, levels.stop, attempt.spawns, earlier=max(0, ever - recent)),)


LIMIT = Limit(
    name=NAME,
    title="fan-out",
    unit=IN_NUMBER,
    after_figure="spawns",
    gauges=_gauges,
    stops="spawns",
    blind_spot=shared.needs_spawns,
    reset=shared.reset_session_count(NAME, totals.SESSION_SPAWNS),
    resume_option="--for 30m",
    section="thresholds.fanout",
    keys={**shared.WARN_AND_STOP, "windowActiveMinutes": LONGER_WINS},
    calibration=CalibrationRule(lowest_stop=20),
    warns_again=False,
)
