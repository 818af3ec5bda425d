"""Sub-agents that start sub-agents. The root is at depth 0."""

from collections.abc import Iterable

from burnguard import events as e
from burnguard.breaker.context import Attempt, SessionContext
from burnguard.breaker.limits import shared
from burnguard.breaker.limits.schema import (
    IN_NUMBER,
    CalibrationRule,
    Gauge,
    Limit,
)

NAME = "depth"


def _gauges(context: SessionContext, attempt: Attempt) -> Iterable[Gauge]:
    levels = context.policy.thresholds.depth
    depth = max(context.session.depths, default=0) if attempt.depth is None else attempt.depth
    return (Gauge(NAME, depth, levels.warn, levels.stop),)


def _standing(context: SessionContext, last: e.Finding | None) -> Iterable[Gauge]:
    """Only a refused spawn counts. That a deep agent once ran says nothing about the next one."""
    return shared.as_last_stopped(last, context.policy.thresholds.depth.stop)


def _blind_spot(context: SessionContext, coverage: e.Coverage) -> str:
    if coverage.depth != "missing":
        return ""
    return shared.needs_spawns(context, coverage) or "the depth of sub-agents is not reported"


LIMIT = Limit(
    name=NAME,
    title="depth",
    unit=IN_NUMBER,
    after_figure="levels of sub-agents",
    gauges=_gauges,
    stops="spawns",
    blind_spot=_blind_spot,
    standing=_standing,
    resume_option="--for 30m",
    section="thresholds.depth",
    keys=shared.WARN_AND_STOP,
    calibration=CalibrationRule(lowest_stop=3, headroom=1),
    warns_again=False,
)
