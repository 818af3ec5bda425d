"""A burst of sub-agents: how many a session has started in the last few active minutes."""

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

NAME = "spawnRate"


def _gauges(context: SessionContext, attempt: Attempt) -> Iterable[Gauge]:
    if context.allowance.spawns is not None:
        return ()
    levels = context.policy.thresholds.spawn_rate
    recent = context.recent(totals.SESSION_SPAWNS, levels.window_active_minutes, NAME)
    return (Gauge(NAME, recent, levels.warn, levels.stop, attempt.spawns),)


LIMIT = Limit(
    name=NAME,
    title="spawn rate",
    unit=IN_NUMBER,
    after_figure="spawns in the recent window",
    gauges=_gauges,
    stops="spawns",
    blind_spot=shared.needs_spawns,
    reset=shared.reset_session_count(NAME, totals.SESSION_SPAWNS),
    resume_option="--for 30m",
    section="thresholds.spawnRate",
    keys={**shared.WARN_AND_STOP, "windowActiveMinutes": LONGER_WINS},
    calibration=CalibrationRule(lowest_stop=10),
)
